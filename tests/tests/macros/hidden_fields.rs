//! Keys with fields that serde skips.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::time::Duration;

use cache_core::{MemoryStore, Secret, cache_evict, cache_put, cacheable, declare_cache};
use serde::{Deserialize, Serialize};

use crate::stage::{manager, run, stage, stage_with, unscoped};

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
        max_rows: u8,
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
                max_rows: 20,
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

#[test]
fn nor_do_callers_that_only_debug_or_hash_tells_apart() {
    #[derive(Debug, Hash, Serialize)]
    #[serde(transparent)]
    struct Transparent {
        id: Id,
        #[serde(skip)]
        tenant: u8,
    }
    #[derive(Debug, Hash, Serialize)]
    enum Who {
        User(#[serde(skip)] u8),
    }
    #[derive(Debug, Hash, Serialize)]
    struct Timed(Duration, #[serde(skip)] u8);
    #[derive(Hash, Serialize)]
    struct Redacted {
        #[serde(skip)]
        token: u8,
    }
    impl fmt::Debug for Redacted {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("Redacted")
        }
    }
    #[derive(Debug, Serialize)]
    #[serde(untagged)]
    enum Untagged {
        User(Id),
        Team(Id),
        Org(Id),
    }
    #[derive(Debug, Serialize)]
    struct Masked(#[serde(serialize_with = "mask")] u8);
    fn mask<T, S: serde::Serializer>(_: &T, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str("***")
    }

    assert_told_apart!(|tenant| Transparent { id: Id(1), tenant }, key: Transparent);
    assert_told_apart!(Who::User, key: Who);
    assert_told_apart!(|it| Timed(Duration::ZERO, it), key: Timed);
    assert_told_apart!(|token| Redacted { token }, key: Redacted);
    assert_told_apart!(|it: usize| [Untagged::User, Untagged::Team, Untagged::Org][it](Id(1)), key: Untagged);
    assert_told_apart!(Masked, key: Masked, key = (1, "a", key));
}

#[derive(Debug, Hash, Serialize)]
struct Id(u8);

#[test]
fn one_callers_data_does_not_hide_the_field_of_another() {
    #[derive(Debug, Hash, Serialize)]
    struct Query {
        filters: BTreeMap<&'static str, u8>,
        within: Duration,
        #[serde(skip)]
        tenant: u8,
    }
    #[cacheable(cache = "queries")]
    async fn tenant_of(query: &Query) -> u8 {
        query.tenant
    }

    stage(async |caches| {
        for (filter, tenant) in [("tenant", 1), ("tenant", 2), ("colour", 3), ("colour", 4)] {
            let query = Query {
                filters: [(filter, 0)].into(),
                within: Duration::ZERO,
                tenant,
            };
            assert_eq!(tenant_of(&query).await, tenant);
            assert_eq!(caches.cache::<u8>("queries").get(&query).await, None);
        }
    });
}

#[test]
fn a_newtype_shares_its_entry_with_its_inside_on_any_instance() {
    #[derive(Debug, Serialize)]
    struct Filter {
        colours: HashSet<u8>,
    }
    #[derive(Debug, Serialize)]
    struct Saved(Filter);
    #[cacheable(cache = "filtered")]
    async fn list(filter: &Filter, id: Id) -> u64 {
        run()
    }
    #[cache_put(cache = "filtered")]
    async fn save(saved: Saved, number: u8) -> u64 {
        99
    }

    unscoped(async {
        let (store, filter) = (MemoryStore::new(), || Filter {
            colours: (0..20).collect(),
        });
        let (here, there) = (manager("", &store).await, manager("", &store).await);
        here.scope(save(Saved(filter()), 1)).await;
        assert_eq!(there.scope(list(&filter(), Id(1))).await, 99);
        assert_eq!(
            there.cache("filtered").get(&(filter(), 1)).await,
            Some(99_u64)
        );
    });
}

#[test]
fn a_pending_write_never_reaches_another_tenant() {
    #[derive(Clone, Debug, Serialize, Deserialize)]
    struct Draft {
        id: u8,
        #[serde(skip)]
        tenant: u8,
    }
    #[derive(Clone, Debug, Hash, Serialize, Deserialize)]
    enum Author {
        Guest,
        User(#[serde(skip)] u8),
    }
    #[declare_cache(name = "drafts")]
    const DRAFTS: fn(draft: &Draft) -> u8;
    #[declare_cache(name = "authors")]
    const AUTHORS: fn(author: &Author) -> u8;
    #[cacheable(cache = "drafts")]
    async fn read(draft: &Draft) -> u8 {
        draft.tenant
    }

    let config = "[caches.drafts]\nwrite_behind = true\n[caches.authors]\nwrite_behind = true";
    stage_with(config, async |caches| {
        let of = |tenant| Draft { id: 1, tenant };
        let undeclared = caches.cache::<u8>("drafts").write_behind().unwrap();
        undeclared.set(&of(1), &99).await.unwrap();
        assert_eq!(read(&of(2)).await, 2);

        let drafts = caches.declared(DRAFTS).write_behind::<Draft>().unwrap();
        let authors = caches.declared(AUTHORS).write_behind::<Author>().unwrap();
        authors.set(&Author::Guest, &99).await.unwrap();
        for refused in [
            drafts.set(&of(1), &99).await,
            authors.set(&Author::User(1), &99).await,
        ] {
            let error = refused.unwrap_err().to_string();
            assert!(error.contains("a part of its own"), "{error}");
        }
    });
}
