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
