//! The signatures and arguments that a function which is not async can have.

use std::rc::Rc;

use cache_core::{CacheManager, MemoryStore, cache_evict, cache_put, cacheable, declare_cache};

use crate::stage::{run, runs};

fn stage(test: impl FnOnce()) {
    let builder = CacheManager::builder().store(MemoryStore::new());
    let config = cache_core::Config::default().store_timeout(cache_tests::rig::seconds(20));
    builder
        .config(config)
        .build_blocking()
        .unwrap()
        .scope_blocking(test);
}

#[derive(Debug, PartialEq)]
enum Error {
    Missing(u64),
    Parse,
}

#[test]
fn return_and_the_question_mark_leave_only_the_body() {
    #[cacheable(cache = "parsed", not_found = Error::Missing(0), unless = |it| *it > 99)]
    fn parse(text: &str) -> Result<u64, Error> {
        run();
        if text.is_empty() {
            return Err(Error::Missing(0));
        }
        Ok(text.parse::<u32>().map_err(|_| Error::Parse)?.into())
    }

    stage(|| {
        let before = runs();
        for _ in 0..2 {
            let parsed = ["7", "", "x", "100"].map(parse);
            assert_eq!(
                parsed,
                [Ok(7), Err(Error::Missing(0)), Err(Error::Parse), Ok(100)]
            );
        }
        assert_eq!(runs() - before, 6);
    });
}

#[test]
fn a_method_may_borrow_mutate_and_hold_what_is_not_send() {
    #[declare_cache(name = "names")]
    const NAMES: fn(id: usize) -> String;

    trait Names {
        fn name(&self, id: usize) -> Option<String>;
    }

    struct Table(Vec<String>, Rc<()>);

    impl Names for Table {
        #[cacheable(cache = NAMES, key = id)]
        fn name(&self, id: usize) -> Option<String> {
            let _shared = Rc::clone(&self.1);
            self.0.get(id).cloned()
        }
    }

    impl Table {
        #[cache_evict(cache = NAMES, key = id)]
        fn rename(&mut self, id: usize, name: impl Into<String>) -> &mut String {
            self.0[id] = name.into();
            &mut self.0[id]
        }

        #[cache_put(cache = NAMES, key = id)]
        #[cache_evict(tags = ["lists"])]
        fn close(mut self, id: usize) -> String {
            self.0.remove(id) + "!"
        }
    }

    stage(|| {
        let mut table = Table(vec!["a".into()], Rc::new(()));
        assert_eq!(table.name(0).unwrap(), "a");
        assert_eq!(table.rename(0, "b"), "b");
        assert_eq!(table.name(0).unwrap(), "b");
        table.close(0);
        assert_eq!(Table(Vec::new(), Rc::new(())).name(0).unwrap(), "b!");
    });
}

#[test]
fn a_function_may_call_itself() {
    #[cacheable(cache = "fibonacci")]
    fn fibonacci(n: u64) -> u64 {
        run();
        if n < 2 {
            n
        } else {
            fibonacci(n - 1) + fibonacci(n - 2)
        }
    }

    stage(|| {
        let before = runs();
        assert_eq!((fibonacci(20), runs() - before), (6765, 21));
    });
}

#[test]
fn a_hit_skips_the_writes_of_its_function() {
    #[cacheable(cache = "totals")]
    fn total() -> u64 {
        run()
    }

    #[cacheable(cache = "rows")]
    #[cache_evict(cache = "totals", all)]
    fn create(id: u64) -> u64 {
        id
    }

    stage(|| {
        let first = total();
        assert_eq!((create(1), total()), (1, first + 1));
        assert_eq!((create(1), total()), (1, first + 1));
    });
}
