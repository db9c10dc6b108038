//! A function keeps its signature, and its body means what it meant.

use std::cell::Cell;
use std::fmt::Display;
use std::num::ParseIntError;
use std::rc::Rc;
use std::str::FromStr;
use std::sync::Arc;

use cache_core::{Value, cache_evict, cache_put, cacheable};
use tokio::task::yield_now;

use crate::stage::{run, runs, stage};

#[test]
fn arguments_may_be_borrowed_owned_or_mut() {
    #[cacheable(cache = "words")]
    async fn words(first: &str, mut text: String, mut count: u8, more: &mut Vec<u8>) -> String {
        count += 1;
        text.push_str(first);
        more.push(count);
        format!("{text} {more:?} {}", run())
    }

    stage(async |_| {
        for _ in 0..2 {
            assert_eq!(words("b", "a".into(), 1, &mut vec![0]).await, "ab [0, 2] 1");
        }
        assert_eq!(words("b", "a".into(), 1, &mut vec![]).await, "ab [2] 2");
    });
}

#[test]
fn every_variable_of_a_pattern_is_in_the_implicit_key() {
    struct Path<T>(T);
    struct Page {
        size: u8,
    }

    #[cacheable(cache = "patterns")]
    async fn read(Path((a, mut b)): Path<(u8, u8)>, &Page { size }: &Page, _: Rc<()>) -> u64 {
        b += a + size;
        u64::from(b) * 100 + run()
    }

    stage(async |_| {
        let read =
            |a, b, size| async move { read(Path((a, b)), &Page { size }, Rc::new(())).await };
        assert_eq!(read(1, 1, 1).await, 301);
        assert_eq!(read(2, 1, 1).await, 402);
        assert_eq!(read(1, 2, 1).await, 403);
        assert_eq!(read(1, 1, 2).await, 404);
        assert_eq!(read(1, 1, 1).await, 301);
    });
}

#[test]
fn an_early_return_is_cached_and_a_question_mark_converts() {
    #[cacheable(cache = "numbers")]
    async fn parse(text: &str) -> Result<u64, Box<dyn std::error::Error>> {
        let number = run();
        if text.is_empty() {
            return Ok(number);
        }
        if text == "-" {
            return Err(Box::new(std::fmt::Error));
        }
        Ok(text.parse::<u64>()?)
    }

    stage(async |_| {
        for _ in 0..2 {
            assert_eq!(parse("").await.unwrap(), 1);
            assert!(parse("x").await.unwrap_err().is::<ParseIntError>());
            assert!(parse("-").await.unwrap_err().is::<std::fmt::Error>());
        }
        assert_eq!(runs(), 5);
    });
}

#[test]
fn methods_take_any_receiver() {
    #[derive(Clone)]
    struct Shop(String);

    impl Shop {
        #[cacheable(cache = "shops", key = self.0)]
        async fn shared(&self) -> String {
            format!("{} {}", self.0, run())
        }

        #[cache_put(cache = "shops", key = self.0)]
        async fn exclusive(&mut self) -> String {
            std::mem::replace(&mut self.0, Self::NEXT.to_owned())
        }

        #[cacheable(cache = "shops", key = self.0)]
        async fn counted(self: Arc<Self>) -> String {
            format!("{} {}", self.0, run())
        }

        #[cache_evict(cache = "shops", key = self.0)]
        async fn consumed(mut self) -> Self {
            self.0.clear();
            self
        }

        const NEXT: &str = "bolt";
    }

    stage(async |_| {
        let acme = Shop("acme".into());
        assert_eq!(acme.shared().await, "acme 1");
        assert_eq!(Arc::new(acme.clone()).counted().await, "acme 1");
        let mut renamed = acme.clone();
        renamed.exclusive().await;
        assert_eq!(acme.shared().await, "acme");
        assert_eq!(renamed.shared().await, "bolt 2");
        acme.clone().consumed().await;
        assert_eq!(acme.shared().await, "acme 3");
    });
}

#[test]
fn instantiations_of_a_generic_function_never_get_each_others_values() {
    #[cacheable(cache = "parsed", key = (text.to_string(), N))]
    async fn parse<T, const N: usize>(text: impl Display) -> Result<Vec<T>, T::Err>
    where
        T: FromStr + Value,
    {
        run();
        Ok(vec![text.to_string().parse()?; N])
    }

    stage(async |_| {
        assert_eq!(parse::<u8, 1>("7").await, Ok(vec![7]));
        assert_eq!(parse::<u8, 1>(7).await, Ok(vec![7]));
        assert_eq!(runs(), 1);
        assert_eq!(parse::<u8, 2>(7).await, Ok(vec![7, 7]));
        assert_eq!(parse::<String, 1>(7).await, Ok(vec!["7".to_owned()]));
    });
}

#[test]
fn an_error_may_borrow_from_an_argument() {
    #[cacheable(cache = "lifetimes")]
    async fn pick<'a>(first: &'a str, second: &'a str) -> Result<u64, &'a str> {
        first.is_empty().then(run).ok_or(second)
    }

    #[cache_evict(cache = "lifetimes", all)]
    async fn letters(text: &str) -> impl Iterator<Item = char> {
        text.chars()
    }

    stage(async |_| {
        assert_eq!(pick("a", "b").await, Err("b"));
        assert_eq!((pick("", "b").await, pick("", "b").await), (Ok(1), Ok(1)));
        assert_eq!(letters("abc").await.count(), 3);
        assert_eq!(pick("", "b").await, Ok(2));
    });
}

#[test]
fn a_body_need_not_be_send() {
    #[cacheable(cache = "local", key = cell.get())]
    async fn read(cell: Rc<Cell<u8>>) -> Result<u64, Rc<str>> {
        yield_now().await;
        Ok(u64::from(cell.get()) + run())
    }

    #[cache_put(cache = "local", key = cell.get())]
    #[cache_evict(tags = ["other"])]
    async fn write(cell: &Cell<u8>) -> u64 {
        yield_now().await;
        cell.get().into()
    }

    stage(async |_| {
        let cell = Rc::new(Cell::new(10));
        assert_eq!(read(cell.clone()).await, Ok(11));
        assert_eq!(read(cell.clone()).await, Ok(11));
        write(&cell).await;
        assert_eq!(read(cell).await, Ok(10));
    });
}

#[test]
fn a_send_function_stays_send_though_its_key_and_error_are_not_sync() {
    #[cacheable(
        cache = "send", key = (name, cell, Rc::new(1)), tags = |value| [name, *value],
        not_found = Cell::new(0), unless = |value| *value == 0, condition = !Rc::new(false).as_ref(),
    )]
    #[cache_put(cache = "copies", key = |value| (name, value), tags = [Rc::new(2)])]
    #[cache_evict(cache = "others", key = Rc::new(name))]
    async fn read(name: &str, cell: Cell<u8>) -> Result<u64, Cell<u8>> {
        yield_now().await;
        Ok(run() + u64::from(cell.get()))
    }

    stage(async |caches| {
        for _ in 0..2 {
            let task = tokio::spawn(caches.scope(read("a", Cell::new(0))));
            assert_eq!(task.await.unwrap(), Ok(1));
        }
    });
}

#[test]
fn a_function_may_call_itself() {
    #[cacheable(cache = "fibonacci")]
    async fn fibonacci(n: u64) -> u64 {
        run();
        if n < 2 {
            return n;
        }
        Box::pin(fibonacci(n - 1)).await + Box::pin(fibonacci(n - 2)).await
    }

    stage(async |_| assert_eq!((fibonacci(12).await, runs()), (144, 13)));
}

#[test]
fn an_argument_that_the_body_ignores_lives_until_it_has_ended() {
    #[cacheable(cache = "guards", key = ())]
    async fn read(_guard: Rc<()>, other: &Rc<()>) -> usize {
        yield_now().await;
        Rc::strong_count(other)
    }

    stage(async |_| {
        let guard = Rc::new(());
        assert_eq!(read(guard.clone(), &guard).await, 2);
    });
}

#[test]
fn the_future_holds_its_arguments_and_a_pointer_but_not_the_body() {
    async fn work(tenant: &str, id: u64) -> u64 {
        let buffer = [id; 512];
        yield_now().await;
        buffer[tenant.len()]
    }

    #[cacheable(cache = "sizes", key = (tenant, id), tags = [tenant])]
    async fn read(tenant: &str, id: u64) -> u64 {
        work(tenant, id).await
    }

    #[cache_put(cache = "sizes", key = (tenant, id))]
    #[cache_evict(tags = [tenant])]
    async fn write(tenant: &str, id: u64) -> u64 {
        work(tenant, id).await
    }

    assert!(size_of_val(&work("a", 1)) > 4096);
    for size in [size_of_val(&read("a", 1)), size_of_val(&write("a", 1))] {
        assert!(size <= 96, "the future takes {size} bytes");
    }
}

#[test]
fn a_parameter_counts_only_if_it_is_compiled_in() {
    #[cacheable(cache = "greetings", background)]
    async fn greeting(
        #[cfg(not(test))] region: &str,
        id: u64,
        #[cfg(test)] language: &str,
        #[cfg(test)]
        #[cfg(any())]
        never: &NoSuchType,
    ) -> String {
        format!("{id} {language} {}", run())
    }

    #[cache_evict(cache = "greetings")]
    async fn forget(id: u64, #[cfg(not(test))] region: &str, language: &str) {}

    stage(async |_| {
        assert_eq!(greeting(7, "en").await, "7 en 1");
        assert_eq!(greeting(7, "fr").await, "7 fr 2");
        forget(7, "fr").await;
        assert_eq!(greeting(7, "en").await, "7 en 1");
        assert_eq!(greeting(7, "fr").await, "7 fr 3");
    });
}
