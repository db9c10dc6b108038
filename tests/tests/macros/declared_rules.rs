//! Closures in `#[declare_cache]`, and `#[declare_tag]`.

use std::collections::HashMap;

use cache_core::{
    Secret, cache_evict, cache_put, cacheable, declare_cache, declare_tag, with_info,
};
use cache_tests::rig::seconds;
use serde::{Deserialize, Serialize};

use crate::stage::{pass, run, stage};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Book {
    shelf: u32,
    version: u64,
}

#[declare_tag(name = "shelf")]
const SHELF: fn(tenant: &str, shelf: u32);

#[declare_cache(
    name = "books",
    tags = |book| [("tenant", tenant), SHELF(tenant, book.shelf)],
    ttl = |book| seconds(book.shelf.into()),
    unless = |book| book.shelf == 99 || *id == 404,
    row_version = |book| book.version,
)]
const BOOKS: fn(tenant: &str, id: u64) -> Book;

fn new(shelf: u32) -> Book {
    let version = run();
    Book { shelf, version }
}

#[cacheable(cache = BOOKS, key = (tenant, id))]
async fn book(tenant: String, id: u64, shelf: u32) -> Book {
    drop(tenant);
    new(shelf)
}

#[cacheable(cache = BOOKS, for id in ids, key = ("acme", id))]
async fn books(ids: Vec<u64>, shelf: u32) -> HashMap<u64, Book> {
    ids.into_iter().map(|id| (id, new(shelf))).collect()
}

#[cacheable(cache = BOOKS, key = ("acme", id), background)]
async fn in_background(id: u64, shelf: u32) -> Book {
    new(shelf)
}

#[cache_put(cache = BOOKS, key = ("acme", id))]
async fn save(id: u64, book: Book) -> Book {
    book
}

#[cache_put(cache = BOOKS, key = |_| ("acme", id))]
async fn create(id: u64, shelf: u32) -> Book {
    new(shelf)
}

const WAYS: u64 = 8;

/// Has a book stored at `id` in one of the [`WAYS`].
async fn store(caches: &cache_core::CacheManager, way: u64, id: u64, shelf: u32) {
    let (handle, key) = (caches.declared(BOOKS), ("acme", id));
    match way {
        0 => _ = book("acme".into(), id, shelf).await,
        1 => _ = books(vec![id], shelf).await,
        2 => _ = in_background(id, shelf).await,
        3 => _ = save(id, new(shelf)).await,
        4 => _ = create(id, shelf).await,
        5 => _ = handle.put(&key, new(shelf)).await,
        6 => _ = handle.put_with(&key, async { new(shelf) }).await,
        _ => _ = handle.get_or_load(&key, async || new(shelf)).await,
    }
}

#[test]
fn every_reader_put_and_handle_follows_the_declared_rules() {
    stage(async |caches| {
        let handle = caches.declared(BOOKS);
        for way in 0..WAYS {
            let key = ("acme", way);
            store(&caches, way, way, 20).await;
            let (found, info) = with_info(handle.get(&key)).await;
            let found = found.unwrap_or_else(|| panic!("way {way} stores nothing"));
            assert_eq!(info.unwrap().fresh_for(), seconds(20), "way {way}");

            save(
                way,
                Book {
                    version: 0,
                    ..found.clone()
                },
            )
            .await;
            assert_eq!(handle.get(&key).await, Some(found), "way {way}");

            caches.invalidate().tag(&("shelf", "acme", 20)).await;
            assert_eq!(handle.get(&key).await, None, "way {way}");

            for (id, shelf) in [(100 + way, 99), (404, 20)] {
                store(&caches, way, id, shelf).await;
                assert_eq!(handle.get(&("acme", id)).await, None, "way {way}");
            }
        }
    });
}

#[test]
fn an_entry_that_was_stored_without_the_declaration_is_a_miss() {
    stage(async |caches| {
        let undeclared = caches.cache("books").with_tag(&("tenant", "acme"));
        undeclared.put(&("acme", 1), new(20)).await;
        assert_eq!(book("acme".into(), 1, 20).await.version, 2);
        assert_eq!(book("acme".into(), 1, 20).await.version, 2);
    });
}

#[test]
fn an_attribute_adds_its_own_rules_to_the_declared_ones() {
    #[cacheable(cache = BOOKS, key = ("acme", 1), tags = |it| [it.version], ttl = |_| seconds(5))]
    async fn brief() -> Book {
        new(20)
    }

    stage(async |caches| {
        assert_eq!((brief().await.version, brief().await.version), (1, 1));
        caches.invalidate().tag(&1).await;
        assert_eq!(brief().await.version, 2);
        caches.invalidate().tag(&SHELF("acme", 20)).await;
        assert_eq!(brief().await.version, 3);
        pass(5).await;
        assert_eq!(brief().await.version, 4);
    });
}

#[test]
fn a_declared_tag_is_stored_as_its_tuple() {
    #[declare_tag(name = "all")]
    const ALL: fn();

    #[declare_tag(name = "session")]
    const SESSION: fn(token: Secret<&str>, Option<&str>, Vec<u8>);

    #[cacheable(cache = "declared", tags = [ALL(), SESSION(&token, None, &[1][..]), ..(0..2).map(|it| SHELF(&token, it))])]
    async fn declared(token: String) -> u64 {
        run()
    }

    #[cacheable(
        cache = "tuples",
        tags = ["all", ("session", Secret(token), None::<u8>, vec![1]), ("shelf", token, 0), ("shelf", token, 1)],
    )]
    async fn tuples(token: &str) -> u64 {
        run()
    }

    #[cache_evict(tags = [SHELF(&tenant, shelf)])]
    async fn restock(tenant: String, shelf: &u32) {}

    stage(async |caches| {
        _ = (declared("a".into()).await, tuples("a").await);
        let tags = async |cache| {
            let found = caches.explain(cache, "a").await.unwrap();
            found
                .l2()
                .unwrap()
                .tags()
                .map(str::to_owned)
                .collect::<Vec<_>>()
        };
        assert_eq!(tags("declared").await, tags("tuples").await);
        restock("a".into(), &1).await;
        assert_eq!((declared("a".into()).await, tuples("a").await), (3, 4));
    });
}
