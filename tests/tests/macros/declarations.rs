//! `#[declare_cache]`.

use std::collections::HashMap;
use std::sync::Arc;

use cache_core::{Secret, cache_evict, cache_put, cacheable, declare_cache, with_info};
use cache_tests::rig::seconds;

use crate::stage::{run, stage};

mod caches {
    /// The rows of all tenants.
    #[cache_core::declare_cache(name = "rows", tags = [("tenant", tenant)], ttl = "20s")]
    pub(super) const ROWS: fn(tenant: &str, id: u64) -> u64;
}

use caches::ROWS;

#[cacheable(cache = ROWS)]
async fn read(tenant: &str, id: u64) -> Option<u64> {
    Some(run())
}

#[cache_put(cache = caches::ROWS, key = (tenant, id))]
async fn put(tenant: String, id: &u64) -> Result<u64, String> {
    Ok(70)
}

#[test]
fn every_form_shares_the_declared_entries() {
    #[cache_put(cache = ROWS, key = |id| (tenant, id))]
    async fn create(tenant: Arc<str>) -> u64 {
        8
    }

    #[cache_evict(cache = ROWS, key = key)]
    async fn evict(key: &(String, u64)) {}

    #[cacheable(cache = ROWS, for id in ids, key = (tenant, id))]
    async fn many(tenant: &str, ids: &[u64]) -> HashMap<u64, u64> {
        ids.iter().map(|id| (*id, run())).collect()
    }

    stage(async |caches| {
        _ = (put("acme".into(), &7).await, create("acme".into()).await);
        assert_eq!(
            (read("acme", 7).await, read("acme", 8).await),
            (Some(70), Some(8))
        );
        assert_eq!(caches.declared(ROWS).get(&("acme", 7)).await, Some(70));
        assert_eq!(caches.cache("rows").get(&("acme", 7)).await, Some(70_u64));
        evict(&("acme".into(), 7)).await;
        assert_eq!(many("acme", &[7, 8]).await, [(7, 1), (8, 8)].into());
    });
}

#[test]
fn reads_and_puts_carry_the_declared_tags() {
    stage(async |caches| {
        _ = (
            read("acme", 1).await,
            read("bolt", 1).await,
            put("acme".into(), &2).await,
        );
        caches.invalidate().tag(&("tenant", "acme")).await;
        assert_eq!(read("bolt", 1).await, Some(2));
        assert_eq!(
            (read("acme", 1).await, read("acme", 2).await),
            (Some(3), Some(4))
        );
    });
}

#[test]
fn an_attribute_overrides_the_declared_ttl() {
    #[cacheable(cache = ROWS, key = ("acme", 2), ttl = "5s")]
    async fn brief() -> u64 {
        run()
    }

    stage(async |_| {
        assert_eq!(
            with_info(read("acme", 1)).await.1.unwrap().fresh_for(),
            seconds(20)
        );
        assert_eq!(with_info(brief()).await.1.unwrap().fresh_for(), seconds(5));
    });
}

#[test]
fn a_declared_secret_is_hashed_for_every_caller() {
    #[declare_cache(name = "sessions")]
    const WEB_SESSIONS: fn(token: Secret<&str>) -> u64;

    #[cacheable(cache = WEB_SESSIONS)]
    async fn session(token: String) -> u64 {
        run()
    }

    stage(async |caches| {
        assert_eq!(session("a".into()).await, 1);
        let plain = caches.cache::<u64>("sessions");
        assert_eq!(
            (plain.get(&Secret("a")).await, plain.get("a").await),
            (Some(1), None)
        );
    });
}

#[test]
fn a_key_may_have_no_part_or_parts_that_borrow() {
    #[declare_cache(name = "total")]
    const TOTAL: fn() -> u64;

    #[declare_cache(name = "searches", tags = [..ids])]
    const SEARCHES: fn(text: Option<&str>, ids: Vec<u8>) -> u64;

    #[cacheable(cache = TOTAL)]
    async fn total() -> u64 {
        run()
    }

    #[cacheable(cache = SEARCHES)]
    async fn search(text: Option<&str>, ids: &[u8]) -> u64 {
        run()
    }

    stage(async |caches| {
        assert_eq!((total().await, total().await), (1, 1));
        assert_eq!(
            (search(Some("a"), &[7]).await, search(None, &[7]).await),
            (2, 3)
        );
        assert_eq!(search(None, &[7]).await, 3);
        caches.invalidate().tag(&7).await;
        assert_eq!(search(None, &[7]).await, 4);
    });
}

#[test]
fn a_string_constant_names_a_cache_too() {
    const NAME: &str = "named";

    #[cacheable(cache = NAME)]
    async fn read(id: u8) -> u64 {
        run()
    }

    stage(async |caches| {
        assert_eq!(read(1).await, 1);
        assert_eq!(caches.cache(NAME).get(&1).await, Some(1_u64));
    });
}
