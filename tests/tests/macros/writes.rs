//! `#[cache_put]` and `#[cache_evict]`.

use std::future::pending;
use std::panic::AssertUnwindSafe;

use cache_core::{cache_evict, cache_put, cacheable};
use cache_tests::rig::seconds;
use futures_util::FutureExt;
use tokio::time::timeout;

use crate::stage::{pass, run, runs, stage};

#[cacheable(cache = "rows", key = id)]
async fn read(id: u64) -> Option<u64> {
    Some(run())
}

type Outcome = Result<Option<u64>, u16>;

#[cache_put(cache = "rows", key = id, unless = |value| *value == 0, not_found = 404)]
async fn put(id: u64, body: impl Future<Output = Outcome>) -> Outcome {
    body.await
}

#[cache_evict(cache = "rows", key = id)]
async fn evict(id: u64, body: impl Future<Output = Outcome>) -> Outcome {
    body.await
}

#[test]
fn a_put_stores_a_value_or_its_absence() {
    stage(async |_| {
        for (outcome, stored) in [(Ok(Some(70)), Some(70)), (Ok(None), None), (Err(404), None)] {
            _ = put(1, async { Ok(Some(9)) }).await;
            assert_eq!(put(1, async { outcome }).await, outcome);
            assert_eq!(read(1).await, stored);
        }
        assert_eq!(runs(), 0);
    });
}

#[test]
fn a_put_that_fails_or_is_not_to_be_stored_evicts() {
    stage(async |_| {
        assert_eq!(read(1).await, Some(1));
        assert_eq!(put(1, async { Ok(Some(0)) }).await, Ok(Some(0)));
        assert_eq!(read(1).await, Some(2));
        assert_eq!(put(1, async { Err(500) }).await, Err(500));
        assert_eq!(read(1).await, Some(3));
    });
}

#[test]
fn only_a_failed_evict_is_repeated() {
    stage(async |_| {
        for (id, outcome, loads) in [(1, Ok(None), 2), (2, Err(500), 3)] {
            let before = runs();
            read(id).await;
            assert_eq!(evict(id, async { outcome }).await, outcome);
            read(id).await;
            pass(2).await;
            read(id).await;
            assert_eq!(runs() - before, loads);
        }
    });
}

#[test]
fn a_panic_or_a_cancellation_evicts() {
    stage(async |_| {
        assert_eq!(read(1).await, Some(1));
        let panics = AssertUnwindSafe(evict(1, async { panic!("on purpose") }));
        assert!(panics.catch_unwind().await.is_err());
        assert_eq!(read(1).await, Some(2));
        pass(2).await;
        assert_eq!(read(1).await, Some(3));
        assert!(timeout(seconds(1), put(1, pending())).await.is_err());
        assert_eq!(read(1).await, Some(4));
    });
}

#[test]
fn before_evicts_on_both_sides_of_the_body() {
    #[cache_evict(cache = "rows", key = id, before)]
    async fn early(id: u64) -> Option<u64> {
        read(id).await
    }

    stage(async |_| {
        assert_eq!(read(1).await, Some(1));
        assert_eq!(evict(1, read(1).map(Ok)).await, Ok(Some(1)));
        assert_eq!(read(1).await, Some(2));
        assert_eq!(early(1).await, Some(3));
        assert_eq!(read(1).await, Some(4));
    });
}

#[test]
fn a_false_condition_leaves_the_cache_alone() {
    #[cache_evict(cache = "rows", key = 1, condition = !dry_run)]
    #[cache_put(cache = "rows", key = 2, condition = !dry_run)]
    async fn write(dry_run: bool) -> u64 {
        70
    }

    stage(async |_| {
        _ = (read(1).await, read(2).await, write(true).await);
        assert_eq!((read(1).await, read(2).await), (Some(1), Some(2)));
        write(false).await;
        assert_eq!((read(1).await, read(2).await), (Some(3), Some(70)));
    });
}

#[test]
fn a_key_may_come_from_the_result() {
    #[cache_put(cache = "rows", key = |row| row / 10)]
    async fn create(row: u64) -> Result<u64, String> {
        Ok(row)
    }

    #[cache_evict(cache = "rows", key = |(id, _)| id)]
    async fn remove(id: u64) -> Option<(u64, &'static str)> {
        Some((id, "not a value that could be cached"))
    }

    stage(async |_| {
        assert_eq!(create(70).await, Ok(70));
        assert_eq!(read(7).await, Some(70));
        remove(7).await;
        assert_eq!(read(7).await, Some(1));
    });
}

#[test]
fn a_key_from_the_result_sees_the_arguments_as_they_were_before_the_body() {
    /// Not `Clone`, so only the field that the key names can be kept.
    struct Draft {
        tenant: String,
    }

    #[cache_put(cache = "named", key = |id| (draft.tenant, format!("{kind}-{}", draft.tenant), id))]
    async fn create(mut draft: Draft, mut kind: String) -> u64 {
        draft.tenant.clear();
        kind.clear();
        drop(draft);
        7
    }

    stage(async |caches| {
        let tenant = "acme".to_owned();
        create(Draft { tenant }, "tool".into()).await;
        let named = caches.cache::<u64>("named");
        assert_eq!(named.get(&("acme", "tool-acme", 7)).await, Some(7));
    });
}

#[test]
fn a_body_can_name_more_to_evict() {
    #[cache_evict(cache = "rows", key = 1)]
    async fn write(caches: &cache_core::CacheManager) {
        caches.invalidate().key("rows", &2).after_body();
    }

    stage(async |caches| {
        _ = (read(1).await, read(2).await, write(&caches).await);
        assert_eq!((read(1).await, read(2).await), (Some(3), Some(4)));
    });
}

#[test]
fn hold_off_stores_no_load_for_its_time() {
    #[cache_evict(cache = "rows", key = 1, hold_off = "5s")]
    async fn write() {}

    stage(async |_| {
        write().await;
        assert_eq!((read(1).await, read(1).await), (Some(1), Some(2)));
        pass(6).await;
        assert_eq!((read(1).await, read(1).await), (Some(3), Some(3)));
    });
}

#[test]
fn an_older_row_version_does_not_replace_a_newer_one() {
    #[cache_put(cache = "rows", key = 1, row_version = |row| row / 10)]
    async fn write(row: u64) -> u64 {
        row
    }

    stage(async |_| {
        _ = (write(20).await, write(30).await);
        assert_eq!(read(1).await, Some(30));
        write(20).await;
        assert_ne!(read(1).await, Some(20));
    });
}
