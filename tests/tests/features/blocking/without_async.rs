//! A program with no async code.

use std::cell::Cell;

use cache_core::{CacheManager, Config, Delivery, MemoryStore, State, cache_evict, cacheable};
use cache_redis::RedisStore;
use cache_tests::rig::seconds;
use cache_tests::server::{Server, wait_until};

#[cacheable(cache = "prices", key = id)]
fn price(db: &Cell<u64>, id: u64) -> u64 {
    db.get()
}

#[cache_evict(cache = "prices", key = id)]
fn set_price(db: &Cell<u64>, id: u64, cents: u64) {
    db.set(cents);
}

fn join(store: impl cache_core::store::Store) -> CacheManager {
    let config = Config::default()
        .namespace("shop")
        .store_timeout(seconds(20));
    let caches = CacheManager::builder()
        .config(config)
        .store(store)
        .build_blocking()
        .unwrap();
    wait_until("it is healthy", || {
        caches.health().state() == State::Healthy
    });
    caches
}

#[test]
fn two_managers_share_redis() {
    let (server, db) = (Server::start(), Cell::new(250));
    let [a, b] = [(); 2].map(|()| join(RedisStore::new(server.url()).unwrap()));
    assert_eq!(a.scope_blocking(|| price(&db, 7)), 250);
    db.set(0);
    assert_eq!(b.scope_blocking(|| price(&db, 7)), 250);
    a.scope_blocking(|| set_price(&db, 7, 199));
    wait_until("b follows", || b.scope_blocking(|| price(&db, 7)) == 199);
    assert_eq!(a.shutdown_blocking(), Delivery::Applied);
    assert_eq!(a.health().state(), State::Closed);
}

#[test]
fn a_scope_ends_with_its_closure() {
    let (caches, db) = (
        CacheManager::builder().build_blocking().unwrap(),
        Cell::new(250),
    );
    caches.scope_blocking(|| price(&db, 7));
    db.set(199);
    assert_eq!(
        (price(&db, 7), caches.scope_blocking(|| price(&db, 7))),
        (199, 250)
    );
}

#[test]
fn a_wrong_setting_fails_the_build() {
    let config = Config::default().store_timeout(seconds(0));
    let built = CacheManager::builder().config(config).build_blocking();
    assert!(built.unwrap_err().to_string().contains("store_timeout"));
}

#[tokio::test]
async fn async_code_can_build_and_use_such_a_manager() {
    let (caches, db) = (join(MemoryStore::new()), Cell::new(250));
    assert_eq!(caches.scope(async { price(&db, 7) }).await, 250);
    assert_eq!(caches.cache::<u64>("prices").get(&7).await, Some(250));
}

#[test]
fn calls_outlive_the_runtime_of_their_manager() {
    let server = Server::start();
    let builder = CacheManager::builder()
        .config(Config::default().namespace("shop"))
        .store(RedisStore::new(server.url()).unwrap());
    let caches = tokio::runtime::Runtime::new()
        .unwrap()
        .block_on(builder.build())
        .unwrap();
    let db = Cell::new(250);
    caches.scope_blocking(|| {
        assert_eq!(price(&db, 7), 250);
        set_price(&db, 7, 199);
        assert_eq!(price(&db, 7), 199);
    });
}

#[test]
fn a_shutdown_ends_though_the_managers_runtime_stands_still() {
    let server = Server::start();
    let store = RedisStore::new(server.url()).unwrap();
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().build().unwrap();
    let builder = CacheManager::builder().config(Config::default().namespace("shop"));
    let caches = runtime.block_on(builder.store(store).build()).unwrap();
    caches.shutdown_blocking();
    assert_eq!(caches.health().state(), State::Closed);
}
