//! Mistakes that leave the answers right, and are logged once with their fix.

use cache_core::{Errors, cache_evict, cacheable};
use cache_tests::rig::{Logs, seconds};

use crate::stage::{stage, unscoped};

#[derive(Debug, PartialEq)]
enum Error {
    Missing(u64),
    Down,
}

#[test]
fn a_not_found_that_differs_from_the_bodys_error() {
    #[cacheable(cache = "wrong", key = id, not_found = Error::Missing(0))]
    async fn wrong(id: u64, error: Error) -> Result<u8, Error> {
        Err(error)
    }

    #[cacheable(cache = "right", key = id, not_found = Error::Missing(id))]
    async fn right(id: u64, error: Error) -> Result<u8, Error> {
        Err(error)
    }

    let logs = Logs::capture();
    stage(async |caches| {
        _ = wrong(1, Error::Down).await;
        _ = right(1, Error::Missing(1)).await;
        _ = right(2, Error::Missing(9)).await;
        assert_eq!(logs.count("`not_found`"), 0);
        for id in 1..3 {
            assert_eq!(wrong(id, Error::Missing(id)).await, Err(Error::Missing(id)));
        }
        assert_eq!(logs.count("`not_found`"), 1);

        let errors = Errors::new().not_found(|| Error::Missing(0), |it| *it == Error::Missing(1));
        let handle = caches.cache::<u8>("handle").with_errors(errors);
        _ = handle
            .get_or_load(&1, async || Err::<u8, _>(Error::Down))
            .await;
        assert_eq!(logs.count("`not_found`"), 2);
    });
}

#[test]
fn a_ttl_from_the_value_that_the_cache_cuts_short() {
    #[cacheable(cache = "tokens", l2_ttl = "1m", ttl = |life| seconds(*life))]
    async fn token(life: u64) -> u64 {
        life
    }

    let logs = Logs::capture();
    stage(async |_| {
        for (life, warnings) in [(60, 0), (61, 1), (3600, 1)] {
            token(life).await;
            assert_eq!(logs.count("a longer TTL than `l2_ttl`"), warnings);
        }
    });
}

#[test]
fn a_size_of_l1_that_comes_too_late() {
    #[cacheable(cache = "early", l1_max_entries = 5)]
    async fn early() {}

    #[cacheable(cache = "late", l1_max_entries = 5)]
    async fn late() {}

    let logs = Logs::capture();
    stage(async |caches| {
        early().await;
        caches.invalidate().all("early").all("late").await;
        assert_eq!(logs.count("size or policy of L1"), 0);
        late().await;
        assert_eq!(logs.count("size or policy of L1"), 1);
    });
}

#[test]
fn a_write_without_a_manager_is_an_error() {
    #[cache_evict(cache = "rows")]
    async fn forget() {}

    let logs = Logs::capture();
    unscoped(async { _ = (forget().await, forget().await) });
    assert_eq!(
        (logs.count("ERROR"), logs.count("put or evict is lost")),
        (1, 1)
    );
}

#[test]
fn a_keyless_evict_of_a_whole_row_reaches_the_read_by_its_id() {
    #[derive(serde::Serialize)]
    struct Member {
        id: u64,
    }
    #[cacheable(cache = "members by id")]
    async fn member(id: u64) -> u64 {
        crate::stage::run()
    }
    #[cache_core::cache_evict(cache = "members by id")]
    async fn save(member: &Member) {}
    #[cache_core::cache_evict(cache = "members by id")]
    async fn forget(id: u32) {}

    let logs = Logs::capture();
    crate::stage::unscoped(async {
        let store = cache_core::MemoryStore::new();
        let new = async || crate::stage::manager("", &store).await;
        assert_eq!(new().await.scope(member(1)).await, 1);
        new().await.scope(forget(2)).await;
        assert_eq!(new().await.scope(member(1)).await, 1);
        new().await.scope(save(&Member { id: 1 })).await;
        assert_eq!(new().await.scope(member(1)).await, 2);
    });
    assert_eq!(logs.count("clears the whole cache"), 1);
}

#[test]
fn a_value_that_is_made_after_a_failed_read_is_counted_and_reported() {
    #[cacheable(cache = "failing inner")]
    async fn inner(id: u64) -> Result<u64, String> {
        Err("no row".to_owned())
    }
    #[cacheable(cache = "forgiving outer")]
    async fn outer(id: u64) -> u64 {
        inner(id).await.unwrap_or(0)
    }

    let logs = Logs::capture();
    stage(async |caches| {
        for _ in 0..3 {
            outer(1).await;
        }
        assert_eq!(
            caches.stats().cache("forgiving outer").unwrap().unstorable,
            3
        );
    });
    assert_eq!(logs.count("give the inner function `not_found`"), 1);
}

#[test]
fn a_transaction_is_found_behind_any_lock_or_guard() {
    use std::sync::Arc;

    use tokio::sync::{Mutex, OwnedMutexGuard, RwLock, RwLockReadGuard};

    struct Transaction(u64);
    #[cacheable(cache = "guarded", key = 1)]
    async fn owned(tx: OwnedMutexGuard<Transaction>) -> u64 {
        tx.0
    }
    #[cacheable(cache = "guarded", key = 2)]
    async fn shared(tx: Arc<RwLock<Transaction>>) -> u64 {
        tx.read().await.0
    }
    #[cacheable(cache = "guarded", key = 3)]
    async fn lent(tx: &RwLockReadGuard<'_, Transaction>) -> u64 {
        tx.0
    }

    stage(async |_| {
        for row in [1, 2] {
            let mutex = Arc::new(Mutex::new(Transaction(row)));
            assert_eq!(owned(mutex.lock_owned().await).await, row);
            let lock = Arc::new(RwLock::new(Transaction(row)));
            assert_eq!(lent(&lock.read().await).await, row);
            assert_eq!(shared(lock).await, row);
        }
    });
}
