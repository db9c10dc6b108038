//! Callers whose keys read the same, and who must not get each other's values.

use std::any::type_name;
use std::collections::{BTreeMap, HashMap};
use std::marker::PhantomData;

use cache_core::{MemoryStore, Secret, cache_evict, cache_put, cacheable};
use cache_tests::rig::Logs;
use indexmap::IndexMap;

use crate::stage::{manager, run, stage, unscoped};

struct Table<T>(PhantomData<T>);

impl<T> Table<T> {
    #[cacheable(cache = "names")]
    async fn name(id: u64) -> String {
        format!("{} {id}", type_name::<T>())
    }
}

struct View;

impl View {
    #[cacheable(cache = "names")]
    async fn name(id: u64) -> String {
        format!("view {id}")
    }
}

#[test]
fn functions_of_one_name_do_not_answer_for_each_other_across_instances() {
    unscoped(async {
        let store = MemoryStore::new();
        let new = async || manager("", &store).await;
        assert_eq!(new().await.scope(Table::<u8>::name(1)).await, "u8 1");
        assert_eq!(new().await.scope(Table::<i8>::name(1)).await, "i8 1");
        assert_eq!(new().await.scope(View::name(1)).await, "view 1");

        let same = new().await;
        assert_eq!(same.scope(View::name(1)).await, "view 1");
        assert_eq!(same.stats().cache("names").unwrap().l2_hits, 1);
    });
}

#[test]
fn nor_do_functions_of_one_path_in_two_blocks() {
    stage(async |_| {
        {
            #[cacheable(cache = "numbers")]
            async fn number() -> u8 {
                1
            }
            assert_eq!(number().await, 1);
        }
        {
            #[cacheable(cache = "numbers")]
            async fn number() -> u8 {
                2
            }
            assert_eq!(number().await, 2);
        }
    });
}

type Order = IndexMap<char, bool>;

fn order(columns: &str) -> Order {
    columns.chars().map(|column| (column, true)).collect()
}

#[cacheable(cache = "sorted")]
async fn sorted(by: &Order) -> String {
    format!("{}{}", by.keys().collect::<String>(), run())
}

#[test]
fn each_order_of_a_map_gets_its_own_value() {
    let logs = Logs::capture();
    unscoped(async {
        let store = MemoryStore::new();
        let (here, there) = (manager("", &store).await, manager("", &store).await);
        assert_eq!(here.scope(sorted(&order("ab"))).await, "ab1");
        assert_eq!(there.scope(sorted(&order("ab"))).await, "ab1");
        assert_eq!(logs.count("the order of a map"), 0);
        for expected in ["ba2", "ba2", "ab3"] {
            assert_eq!(there.scope(sorted(&order(&expected[..2]))).await, expected);
        }
    });
    assert_eq!(logs.count("the order of a map"), 1);
}

#[test]
fn a_put_is_for_its_own_order_and_an_evict_for_every_order() {
    #[cache_put(cache = "sorted", key = by)]
    async fn save(by: &Order) -> String {
        "saved".to_owned()
    }

    #[cache_evict(cache = "sorted")]
    async fn forget(by: &Order) {}

    stage(async |_| {
        save(&order("ab")).await;
        assert_eq!(sorted(&order("ab")).await, "saved");
        assert_eq!(sorted(&order("ba")).await, "ba1");
        forget(&order("ab")).await;
        assert_eq!(sorted(&order("ba")).await, "ba2");
    });
}

#[test]
fn the_order_counts_wherever_the_map_is_in_the_key() {
    async fn shares<K: serde::Serialize>(
        caches: &cache_core::CacheManager,
        key: impl Fn(Order) -> K,
    ) -> bool {
        let cache = caches.cache::<u8>("nested");
        cache.put(&key(order("ab")), 1).await;
        assert_eq!(cache.get(&key(order("ab"))).await, Some(1));
        cache.get(&key(order("ba"))).await.is_some()
    }

    #[derive(serde::Serialize)]
    struct Flattened {
        #[serde(flatten)]
        order: Order,
    }

    stage(async |caches| {
        assert!(!shares(&caches, Secret).await);
        assert!(!shares(&caches, |it| BTreeMap::from([(1, it)])).await);
        assert!(!shares(&caches, |it| ("x".repeat(300), Some(vec![it]))).await);
        assert!(!shares(&caches, |order| Flattened { order }).await);
        assert!(shares(&caches, HashMap::<_, _>::from_iter).await);
        assert!(shares(&caches, BTreeMap::from_iter).await);
    });
}

#[test]
fn a_write_behind_key_that_would_lose_its_order_is_refused() {
    let logs = Logs::capture();
    unscoped(async {
        let caches = manager("[caches.sorted]\nwrite_behind = true", &MemoryStore::new()).await;
        let writes = caches
            .cache::<u8>("sorted")
            .write_behind::<Order>()
            .unwrap();
        for columns in ["ab", "ba"] {
            let error = writes.set(&order(columns), &1).await.unwrap_err();
            assert_eq!(error.kind(), cache_core::behind::ErrorKind::Unstorable);
        }
    });
    assert_eq!(logs.count("use a `BTreeMap`"), 1);
}

/// Two releases of one function. Those in two blocks have one path, as these would.
#[test]
fn a_deploy_that_swaps_the_arguments_is_a_miss() {
    unscoped(async {
        let store = MemoryStore::new();
        let new = async || manager("", &store).await;
        {
            #[cacheable(cache = "rates")]
            async fn rate(from: &str, to: &str) -> String {
                format!("{from}>{to} {}", run())
            }
            assert_eq!(new().await.scope(rate("eur", "usd")).await, "eur>usd 1");
        }
        {
            #[cacheable(cache = "rates")]
            async fn rate(from: &str, to: &str) -> String {
                unreachable!("the same release has stored it")
            }
            assert_eq!(new().await.scope(rate("eur", "usd")).await, "eur>usd 1");
        }
        {
            #[cacheable(cache = "rates")]
            async fn rate(to: &str, from: &str) -> String {
                format!("{from}>{to} {}", run())
            }
            assert_eq!(new().await.scope(rate("eur", "usd")).await, "usd>eur 2");
        }
    });
}

#[test]
fn a_put_with_swapped_arguments_is_a_miss_and_one_with_other_names_a_hit() {
    #[cacheable(cache = "rates")]
    async fn rate(to: &str, from: &str) -> String {
        format!("{from}>{to}")
    }
    #[cache_put(cache = "rates")]
    async fn swapped(from: &str, to: &str) -> String {
        format!("{from}>{to}")
    }
    #[cache_put(cache = "rates")]
    async fn alike(to: &str, from: &str) -> String {
        "alike".to_owned()
    }
    #[cache_put(cache = "rates")]
    async fn renamed(quote: &str, base: &str) -> String {
        "renamed".to_owned()
    }

    unscoped(async {
        let store = MemoryStore::new();
        let new = async || manager("", &store).await;
        new().await.scope(swapped("eur", "usd")).await;
        assert_eq!(new().await.scope(rate("eur", "usd")).await, "usd>eur");
        new().await.scope(alike("eur", "usd")).await;
        assert_eq!(new().await.scope(rate("eur", "usd")).await, "alike");
        new().await.scope(renamed("eur", "usd")).await;
        assert_eq!(new().await.scope(rate("eur", "usd")).await, "renamed");
    });
}
