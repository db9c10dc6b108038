//! Keys with fields that serde skips.

use std::collections::HashMap;

use cache_core::{Secret, cache_evict, cache_put, cacheable, declare_cache};
use serde::Serialize;

use crate::stage::{run, stage};

#[derive(Debug, Serialize)]
struct Search {
    text: &'static str,
    #[serde(skip)]
    tenant: Option<u8>,
}

fn by(tenant: u8) -> Search {
    Search {
        text: "tea",
        tenant: (tenant > 0).then_some(tenant),
    }
}

/// Asserts that a function with this argument and key tells `$make(0)`, `$make(1)` and `$make(2)` apart.
macro_rules! assert_told_apart {
    ($make:expr, $name:ident: $type:ty $(, key = $key:expr)?) => {{
        #[cacheable(cache = "searches" $(, key = $key)?)]
        async fn search($name: $type) -> u64 {
            run()
        }
        stage(async |_| {
            for (tenant, expected) in [(0, 1), (0, 1), (1, 2), (1, 2), (2, 3), (0, 4)] {
                assert_eq!(search($make(tenant)).await, expected);
            }
        });
    }};
}

#[test]
fn two_callers_never_share_an_entry() {
    #[derive(Hash, Serialize)]
    struct OnlyHash {
        #[serde(skip)]
        tenant: u8,
    }
    #[derive(Debug, Serialize)]
    struct Pair(
        u8,
        #[serde(skip)]
        #[expect(dead_code, reason = "only `Debug` reads it")]
        u8,
    );
    #[derive(Debug, Serialize)]
    struct Flat {
        #[serde(flatten)]
        search: Search,
    }

    assert_told_apart!(by, search: Search);
    assert_told_apart!(by, search: Search, key = ("a", (&search, 1)));
    assert_told_apart!(by, search: Search, key = Secret(search));
    assert_told_apart!(|it| vec![Some(by(it))], searches: Vec<Option<Search>>);
    assert_told_apart!(|it| HashMap::from([(1, by(it)), (2, by(it))]), all: HashMap<u8, Search>);
    assert_told_apart!(|tenant| OnlyHash { tenant }, key: OnlyHash);
    assert_told_apart!(|tenant| Pair(1, tenant), key: Pair);
    assert_told_apart!(|it| Flat { search: by(it) }, key: Flat);
}

#[test]
fn a_put_is_for_its_own_caller_and_an_evict_for_all() {
    #[declare_cache(name = "declared searches")]
    const SEARCHES: fn(search: &Search) -> u64;
    #[cacheable(cache = SEARCHES)]
    async fn search(search: &Search) -> u64 {
        run() + u64::from(search.tenant.unwrap_or(0)) * 10
    }
    #[cache_put(cache = "declared searches")]
    async fn save(search: Search) -> u64 {
        99
    }
    #[cache_evict(cache = SEARCHES)]
    async fn forget(search: &Search) {}

    stage(async |caches| {
        save(by(1)).await;
        assert_eq!(search(&by(1)).await, 99);
        assert_eq!(caches.declared(SEARCHES).get(&by(1)).await, Some(99));
        assert_eq!(caches.declared(SEARCHES).get(&by(2)).await, None);
        assert_eq!(search(&by(2)).await, 21);
        forget(&by(1)).await;
        assert_eq!(search(&by(2)).await, 22);
    });
}

#[test]
fn a_struct_that_hides_nothing_shares_its_entry_with_a_handle() {
    #[derive(Debug, Hash, Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Page {
        page_size: u8,
        #[serde(skip_serializing_if = "Option::is_none")]
        after: Option<u8>,
        words: Vec<&'static str>,
        none: Vec<u8>,
        range: std::ops::Range<u8>,
    }
    #[cacheable(cache = "pages")]
    async fn list(page: &Page) -> u64 {
        run()
    }

    stage(async |caches| {
        for after in [None, Some(1)] {
            let page = Page {
                page_size: 20,
                after,
                words: vec!["a, b", "c"],
                none: Vec::new(),
                range: 1..2,
            };
            caches.cache("pages").put(&page, 99_u64).await;
            assert_eq!((list(&page).await, list(&page).await), (99, 99));
        }
    });
}
