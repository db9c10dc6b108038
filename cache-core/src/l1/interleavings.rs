//! The thread cache once more, over loom's atomics, which try every order of their operations.

use std::sync::Arc;

use loom::sync::Mutex;
use loom::sync::atomic::{AtomicBool, Ordering};

mod atomic {
    pub(super) type Generation = loom::sync::atomic::AtomicU32;
}

#[expect(clippy::duplicate_mod, reason = "it takes `atomic` from its parent")]
#[expect(dead_code, reason = "the audit's part of it uses no atomics")]
#[path = "thread_cache.rs"]
mod thread_cache;

use self::thread_cache::{CachedHit, Generations, ThreadCache};
use crate::runtime::CoarseTime;

const HASH: u32 = 7;

/// Stands for moka, with one key.
struct Shared {
    kept: Mutex<Option<Arc<u8>>>,
    generations: Generations,
    has_returned: AtomicBool,
}

impl Shared {
    fn read(&self, cache: &mut ThreadCache<Arc<u8>>) -> Option<u8> {
        if let Some(item) = cache.get(&self.generations, HASH, 0, || CoarseTime(0)) {
            return Some(**item);
        }
        let generation = self.generations.generation(HASH);
        let item = self.kept.lock().unwrap().clone()?;
        let value = *item;
        cache.insert(CachedHit::new(generation, 0, CoarseTime(1), item));
        Some(value)
    }
}

/// Runs `write` against two readers of the value 1.
fn explore(write: fn(&Shared), expected: Option<u8>) {
    loom::model(move || {
        let old = Arc::new(1);
        let shared = Arc::new(Shared {
            kept: Mutex::new(Some(Arc::clone(&old))),
            generations: Generations::new(1),
            has_returned: AtomicBool::new(false),
        });
        let readers = [1, 2].map(|reads| {
            let shared = Arc::clone(&shared);
            loom::thread::spawn(move || {
                let mut cache = ThreadCache::default();
                for _ in 0..reads {
                    let after_write = shared.has_returned.load(Ordering::Acquire);
                    let read = shared.read(&mut cache);
                    assert!(!after_write || read == expected);
                }
                cache
            })
        });
        write(&shared);
        shared.has_returned.store(true, Ordering::Release);

        let mut caches = readers.map(|reader| reader.join().unwrap());
        for cache in &mut caches {
            cache.sweep(&shared.generations, CoarseTime(0));
            assert_eq!(shared.read(cache), expected);
        }
        assert_eq!(
            Arc::strong_count(&old),
            1,
            "a thread cache keeps the old value"
        );
    });
}

#[test]
fn no_thread_sees_or_keeps_a_value_once_its_removal_has_returned() {
    let remove = |it: &Shared| {
        it.generations
            .advance(HASH, || *it.kept.lock().unwrap() = None);
    };
    explore(remove, None);
}

#[test]
fn nor_a_value_that_was_replaced_with_all_others() {
    let replace = |it: &Shared| {
        *it.kept.lock().unwrap() = Some(Arc::new(2));
        it.generations.advance_all();
    };
    explore(replace, Some(2));
}
