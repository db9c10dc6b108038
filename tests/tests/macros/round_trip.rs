//! A value that would come back from L2 as another one stays out of it.

use std::collections::{HashMap, HashSet};

use cache_core::behind::ErrorKind;
use cache_core::{CacheManager, MemoryStore, cache_put, cacheable, declare_cache};
use cache_tests::rig::Logs;
use serde::{Deserialize, Serialize, Serializer};

use crate::stage::{manager, run, runs, unscoped};

fn on_two_instances(test: impl AsyncFnOnce(CacheManager, CacheManager)) {
    unscoped(async {
        let (store, config) = (MemoryStore::new(), "[caches.pending]\nwrite_behind = true");
        test(manager(config, &store).await, manager(config, &store).await).await;
    });
}

/// Each test has a type of its own, since what a macro has seen of a type holds for the process.
macro_rules! account {
    ($($derive:ident),*) => {
        #[derive(Clone, Serialize, Deserialize, $($derive),*)]
        struct Account {
            id: u8,
            #[serde(skip)]
            #[allow(dead_code, reason = "some tests read it only through `Debug`")]
            is_locked: bool,
        }

        fn load(id: u8) -> Account {
            run();
            Account { id, is_locked: id == 7 }
        }
    };
}

#[test]
fn a_skipped_field_keeps_a_value_in_l1_unless_it_is_at_its_default() {
    account!(Debug);
    #[cacheable(cache = "accounts", key = id)]
    async fn account(id: u8) -> Result<Option<Account>, ()> {
        Ok(Some(load(id)))
    }

    let logs = Logs::capture();
    on_two_instances(async |here, there| {
        let is_locked =
            async |on: &CacheManager, id| on.scope(account(id)).await.unwrap().unwrap().is_locked;
        assert!(!is_locked(&here, 1).await && !is_locked(&there, 1).await);
        assert_eq!((runs(), logs.count("stays out of L2")), (1, 0));
        for on in [&here, &there, &here, &there] {
            assert!(is_locked(on, 7).await);
        }
        assert_eq!((runs(), logs.count("stays out of L2")), (3, 2));
        assert_eq!(here.stats().cache("accounts").unwrap().unstorable, 1);

        here.invalidate().key("accounts", &7).await;
        crate::stage::pass(1).await;
        is_locked(&there, 7).await;
        assert_eq!(runs(), 4);
    });
}

#[test]
fn partial_eq_alone_shows_it_in_a_batch_and_then_to_a_handle() {
    account!(PartialEq);
    #[cacheable(cache = "accounts", for id in ids, key = id)]
    async fn accounts(ids: &[u8]) -> HashMap<u8, Account> {
        ids.iter().map(|&id| (id, load(id))).collect()
    }

    on_two_instances(async |here, there| {
        for on in [&here, &there] {
            assert!(on.scope(accounts(&[1, 7])).await[&7].is_locked);
        }
        assert_eq!(runs(), 3);
        here.cache("accounts").put(&8, load(7)).await;
        assert!(there.cache::<Account>("accounts").get(&8).await.is_none());
    });
}

#[test]
fn debug_shows_what_an_equality_of_ids_does_not() {
    account!(Debug);
    impl PartialEq for Account {
        fn eq(&self, other: &Self) -> bool {
            self.id == other.id
        }
    }
    #[cache_put(cache = "saved accounts", key = 0)]
    async fn save(id: u8) -> Account {
        load(id)
    }

    on_two_instances(async |here, there| {
        for (id, is_shared) in [(1, true), (7, false)] {
            here.scope(save(id)).await;
            crate::stage::pass(1).await;
            let found = there.cache::<Account>("saved accounts").get(&0).await;
            assert_eq!(found.is_some(), is_shared);
        }
    });
}

#[test]
fn a_declaration_shows_it_to_write_behind() {
    account!(Debug);
    #[declare_cache(name = "pending")]
    const PENDING: fn(id: u8) -> Account;

    on_two_instances(async |here, _| {
        let writes = here.declared(PENDING).write_behind::<u8>().unwrap();
        writes.set(&1, &load(1)).await.unwrap();
        let error = writes.set(&7, &load(7)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unstorable);
    });
}

#[test]
fn a_masked_field_does_not_come_back_masked() {
    fn mask<S: Serializer>(_: &str, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str("****")
    }
    #[derive(Clone, Debug, Serialize, Deserialize)]
    struct Card(#[serde(serialize_with = "mask")] String);
    #[cacheable(cache = "cards")]
    async fn card() -> Card {
        Card("4242".into())
    }

    on_two_instances(async |here, there| {
        for on in [here, there] {
            assert_eq!(on.scope(card()).await.0, "4242");
        }
    });
}

#[test]
fn a_nan_and_the_order_of_maps_and_sets_cost_no_value_its_place() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Report {
        mean: f64,
        rows: HashMap<String, (HashSet<u8>, Vec<u8>)>,
    }
    #[cacheable(cache = "reports")]
    async fn report(mean: f64) -> Report {
        run();
        let row = |id| (format!("a, {{\"{id}"), ((0..20).collect(), vec![id, 1]));
        Report {
            mean,
            rows: (0..20).map(row).collect(),
        }
    }

    on_two_instances(async |here, there| {
        for mean in [1.0, f64::NAN] {
            here.scope(report(mean)).await;
            there.scope(report(mean)).await;
        }
        assert_eq!(runs(), 2);
    });
}
