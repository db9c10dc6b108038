//! A renamed dependency, and the installed manager, which needs a process to itself.

use memo::{CacheManager, cache_evict, cache_put, cacheable, declare_cache};

#[declare_cache(name = "rows")]
const ROWS: fn(id: u8) -> u8;

#[cacheable(cache = ROWS, key = id)]
async fn read(id: u8, row: u8) -> u8 {
    row
}

#[cache_put(cache = ROWS, key = id)]
async fn put(id: u8, row: u8) -> u8 {
    row
}

#[cache_evict(cache = ROWS)]
async fn evict(id: u8) {}

#[tokio::test(start_paused = true)]
async fn the_installed_manager_serves_every_task_that_has_no_scope() {
    assert_eq!((read(1, 1).await, read(1, 2).await), (1, 2));

    let caches = CacheManager::builder().build().await.unwrap();
    caches.install().unwrap();
    assert_eq!(read(1, 3).await, 3);
    assert_eq!(tokio::spawn(read(1, 4)).await.unwrap(), 3);
    assert_eq!((put(1, 5).await, read(1, 6).await), (5, 5));
    evict(1).await;
    assert_eq!(read(1, 7).await, 7);

    let other = CacheManager::builder().build().await.unwrap();
    assert!(other.install().is_err());
    assert_eq!((other.scope(read(1, 8)).await, read(1, 9).await), (8, 7));
}
