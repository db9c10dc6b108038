//! A reader takes no entry that lacks the tags or the TTL that it would take from the value.

use std::collections::HashMap;
use std::time::Duration;

use cache_core::{CacheManager, MemoryStore, cache_put, cacheable, transaction};
use cache_tests::rig::seconds;
use tokio::time::Instant;

use crate::stage::{manager, pass, run, runs, stage, unscoped};

/// An author, and the run that loaded it.
type Book = (u64, u64);

#[cacheable(cache = "books", key = id, tags = |book| [(tenant, book.0)])]
async fn book(tenant: String, id: u64) -> Book {
    drop(tenant);
    (3, run())
}

#[cacheable(cache = "books", key = id, tags = |book| [(tenant, book.0)], background)]
async fn book_in_background(tenant: &str, id: u64) -> Book {
    (3, run())
}

#[cacheable(cache = "books", for id in ids, key = id, tags = |book| [(tenant, book.0)])]
async fn books(tenant: &str, ids: &[u64]) -> HashMap<u64, Book> {
    ids.iter().map(|&id| (id, (3, run()))).collect()
}

const READERS: usize = 5;

/// The run that a reader of each kind is given.
async fn read(caches: &CacheManager, reader: usize) -> Option<u64> {
    let handle = caches.cache::<Book>("books");
    let handle = handle.with_tags_from(|book, tags| tags.add(&("acme", book.0)));
    let book = match reader {
        0 => caches.scope(book("acme".into(), 1)).await,
        1 => caches.scope(book_in_background("acme", 1)).await,
        2 => caches.scope(books("acme", &[1])).await[&1],
        3 => handle.get_or_load(&1, async || (3, run())).await,
        _ => handle.get(&1).await?,
    };
    Some(book.1)
}

#[test]
fn an_entry_without_the_tags_of_its_value_is_a_miss_in_either_level() {
    for (reader, in_l1) in (0..READERS).flat_map(|it| [(it, true), (it, false)]) {
        unscoped(async {
            let store = MemoryStore::new();
            let (here, there) = (manager("", &store).await, manager("", &store).await);
            here.cache::<Book>("books").put(&1, (3, 0)).await;
            here.invalidate().tag(&("acme", 3)).await;
            let found = read(if in_l1 { &here } else { &there }, reader).await;
            assert_ne!(found, Some(0), "reader {reader}");
        });
    }
}

#[test]
fn an_entry_with_them_is_a_hit_for_every_reader() {
    unscoped(async {
        let store = MemoryStore::new();
        let here = manager("", &store).await;
        let tagged = here.cache::<Book>("books").with_tag(&("acme", 3));
        tagged.put(&1, (3, 0)).await;
        for reader in (0..READERS).chain(0..READERS) {
            assert_eq!(read(&here, reader).await, Some(0));
            assert_eq!(read(&manager("", &store).await, reader).await, Some(0));
        }
    });
}

#[test]
fn a_hit_of_a_reader_without_tags_is_not_repeated_for_one_with_them() {
    stage(async |caches| {
        let plain = caches.cache::<Book>("books");
        plain.put(&1, (3, 0)).await;
        assert_eq!(plain.get(&1).await, Some((3, 0)));
        assert_eq!(read(&caches, 0).await, Some(1));
    });
}

#[test]
fn a_follower_takes_the_leaders_value_only_with_the_tags() {
    for (tag, expected) in [(3, 0), (4, 1)] {
        stage(async |caches| {
            let leader = caches
                .cache::<Book>("books")
                .with_tags_from(move |_, tags| tags.add(&("acme", tag)));
            let slow = leader.get_or_load(&1, async || {
                pass(1).await;
                (3, 0)
            });
            assert_eq!(
                tokio::join!(biased; slow, read(&caches, 0)).1,
                Some(expected)
            );
        });
    }
}

#[test]
fn nor_is_an_entry_without_them_a_fallback_or_a_transactions_own_write() {
    #[cacheable(cache = "books", key = id, stale_if_error = "1h", tags = |book| [book.0])]
    async fn failing(id: u64) -> Result<Book, ()> {
        Err(())
    }

    #[cache_put(cache = "books", key = id, stale_if_error = "1h")]
    async fn save(id: u64) -> Book {
        (3, 0)
    }

    stage(async |_| {
        save(1).await;
        pass(400).await;
        assert_eq!(failing(1).await, Err(()));
        transaction(async |effects| {
            save(1).await;
            assert_eq!(failing(1).await, Err(()));
            effects.rollback();
        })
        .await;
    });
}

#[test]
fn an_entry_that_outlives_the_ttl_of_its_value_is_a_miss_at_any_age() {
    #[cacheable(cache = "tokens", key = id, ttl = |life| seconds(*life))]
    async fn token(id: u64) -> u64 {
        run();
        10
    }

    for age in [0, 20, 295] {
        stage(async |caches| {
            caches.cache::<u64>("tokens").put(&1, 10).await;
            pass(age).await;
            _ = (token(1).await, token(1).await);
            assert_eq!(runs(), 1, "at the age of {age} s");
        });
    }
}

#[test]
fn a_ttl_that_counts_down_is_a_hit_to_its_end_and_is_not_asked_after_it() {
    #[cacheable(
        cache = "tokens",
        key = (),
        stale_if_error = "1h",
        ttl = |expiry| expiry.checked_sub(began.elapsed()).unwrap(),
    )]
    async fn token(began: Instant) -> Duration {
        run();
        began.elapsed() + seconds(100)
    }

    unscoped(async {
        let (store, began) = (MemoryStore::new(), Instant::now());
        for (wait, loads) in [(0, 1), (60, 1), (35, 1), (10, 2)] {
            pass(wait).await;
            manager("", &store).await.scope(token(began)).await;
            assert_eq!(runs(), loads);
        }
    });
}

#[test]
fn rules_that_name_more_than_the_key_are_applied_in_each_call() {
    stage(async |caches| {
        let handle = |tenant: &'static str| {
            let books = caches.cache::<Book>("books");
            books.with_tags_from(move |book, tags| tags.add(&(tenant, book.0)))
        };
        let read = async |reader: u64, tenant: &'static str| match reader {
            0 => book(tenant.into(), 0).await.1,
            1 => books(tenant, &[1]).await[&1].1,
            _ => handle(tenant).get_or_load(&2, async || (3, run())).await.1,
        };
        for reader in 0..3 {
            let first = read(reader, "acme").await;
            assert_eq!(read(reader, "acme").await, first);
            read(reader, "zeta").await;
            caches.invalidate().tag(&("zeta", 3)).await;
            assert_eq!(read(reader, "zeta").await, first + 2, "reader {reader}");
        }
    });
}

#[test]
fn a_ttl_closure_that_panics_on_a_stored_value_makes_it_a_miss() {
    #[cacheable(cache = "leases", key = id, ttl = |ends| seconds(ends.checked_sub(10).unwrap()))]
    async fn lease(id: u64) -> u64 {
        100
    }
    stage(async |caches| {
        caches.cache::<u64>("leases").put(&1, 5).await;
        assert_eq!(lease(1).await, 100);
    });
}
