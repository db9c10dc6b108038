//! Stated and implicit keys.

use cache_core::{MemoryStore, Secret, cache_evict, cacheable};
use cache_tests::rig::Logs;

use crate::stage::{manager, run, stage, unscoped};

#[test]
fn equal_values_are_one_key_whatever_their_types() {
    #[cacheable(cache = "keys")]
    async fn implicit(tenant: &str, id: u8) -> u64 {
        run()
    }

    #[cacheable(cache = "keys", key = (&tenant, id))]
    async fn stated(id: i64, tenant: String) -> u64 {
        drop(tenant);
        run()
    }

    #[cache_evict(cache = "keys")]
    async fn evict(tenant: Box<str>, id: u128) {}

    stage(async |caches| {
        assert_eq!(implicit("acme", 7).await, 1);
        assert_eq!(stated(7, "acme".into()).await, 1);
        assert_eq!(caches.cache("keys").get(&("acme", 7)).await, Some(1_u64));
        evict("acme".into(), 7).await;
        assert_eq!(implicit("acme", 7).await, 2);
    });
}

#[test]
fn a_write_with_more_arguments_than_the_reads_leaves_nothing_stale() {
    #[cacheable(cache = "titles")]
    async fn title(id: u8) -> u64 {
        run()
    }
    #[cache_evict(cache = "titles")]
    async fn forget(id: u8) {}
    #[cache_evict(cache = "titles")]
    async fn rename(id: u8, title: &str) {}
    #[cache_core::cache_put(cache = "titles")]
    async fn save(id: u8, title: u64) -> u64 {
        title
    }

    let logs = Logs::capture();
    unscoped(async {
        let store = MemoryStore::new();
        let new = async || manager("", &store).await;
        let both = async || (title(1).await, title(2).await);
        assert_eq!(new().await.scope(both()).await, (1, 2));
        new().await.scope(forget(1)).await;
        assert_eq!(new().await.scope(both()).await, (3, 2));
        assert_eq!(logs.count("clears the whole cache"), 0);
        new().await.scope(rename(1, "new")).await;
        assert_eq!(new().await.scope(title(1)).await, 4);
        assert_eq!(logs.count("clears the whole cache"), 1);
        new().await.scope(save(1, 99)).await;
        assert_eq!(new().await.scope(title(1)).await, 5);
    });
}

#[test]
fn a_parameter_that_cfg_attr_compiles_out_is_no_part_of_the_key() {
    #[cache_core::cache_put(cache = "stock levels")]
    async fn restock(
        #[cfg_attr(test, allow(unused), cfg_attr(test, cfg(not(test))))] audit: &str,
        #[cfg_attr(not(test), cfg(not(test)))] shop: u8,
        #[cfg_attr(test, allow(unused))] id: u64,
    ) -> u32 {
        5
    }

    stage(async |caches| {
        restock(1, 7).await;
        assert_eq!(caches.cache("stock levels").get(&(1, 7)).await, Some(5_u32));
    });
}

#[test]
fn parts_do_not_run_together() {
    #[cacheable(cache = "pairs")]
    async fn pair(first: &str, second: &str) -> u64 {
        run()
    }

    stage(async |_| {
        assert_eq!((pair("a:b", "c").await, pair("a", "b:c").await), (1, 2));
        assert_eq!((pair("ab", "").await, pair("", "ab").await), (3, 4));
    });
}

#[test]
fn a_key_is_any_expression_and_is_computed_once() {
    #[cacheable(cache = "mail", key = { run(); address.trim().to_lowercase() })]
    async fn user(address: &str) -> String {
        address.to_owned()
    }

    stage(async |_| {
        assert_eq!(user(" Ann@x").await, " Ann@x");
        assert_eq!(user("ann@X").await, " Ann@x");
        assert_eq!(run(), 3);
    });
}

#[test]
fn a_secret_borrows_its_part_and_is_not_the_plain_key() {
    #[cacheable(cache = "sessions", key = ("web", Secret(token)))]
    async fn stated(token: String) -> u64 {
        drop(token);
        run()
    }

    #[cacheable(cache = "sessions")]
    async fn implicit(kind: &str, token: Secret<&str>) -> u64 {
        run()
    }

    stage(async |caches| {
        assert_eq!((stated("a".into()).await, stated("b".into()).await), (1, 2));
        assert_eq!(implicit("web", Secret("a")).await, 1);
        let sessions = caches.cache::<u64>("sessions");
        assert_eq!(sessions.get(&("web", Secret("a"))).await, Some(1));
        assert_eq!(sessions.get(&("web", "a")).await, None);
    });
}

#[cacheable(cache = "counts")]
async fn orders(id: u8) -> u64 {
    run()
}

#[cacheable(cache = "counts")]
async fn refunds(id: u8) -> u64 {
    run()
}

#[test]
fn two_implicit_keys_in_one_cache_are_reported_and_never_mixed() {
    let logs = Logs::capture();
    stage(async |_| {
        assert_eq!((orders(1).await, refunds(1).await), (1, 2));
        assert_eq!((orders(1).await, refunds(1).await), (1, 3));
    });
    assert_eq!(logs.count("both leave `key` implicit"), 1);
    assert_eq!(
        (logs.count("keys::orders"), logs.count("keys::refunds")),
        (1, 1)
    );
}

#[test]
fn two_implicit_keys_are_not_mixed_through_the_store_either() {
    unscoped(async {
        let store = MemoryStore::new();
        let (first, second) = (manager("", &store).await, manager("", &store).await);
        assert_eq!(first.scope(orders(1)).await, 1);
        assert_eq!(second.scope(refunds(1)).await, 2);
    });
}

#[test]
fn functions_of_one_name_are_not_mixed_through_the_store() {
    mod invoices {
        #[cache_core::cacheable(cache = "totals")]
        pub(super) async fn total(id: u8) -> u64 {
            1
        }
    }

    mod payments {
        #[cache_core::cacheable(cache = "totals")]
        pub(super) async fn total(id: u8) -> u64 {
            2
        }
    }

    unscoped(async {
        let store = MemoryStore::new();
        let (first, second) = (manager("", &store).await, manager("", &store).await);
        assert_eq!(first.scope(invoices::total(1)).await, 1);
        assert_eq!(second.scope(payments::total(1)).await, 2);
    });
}
