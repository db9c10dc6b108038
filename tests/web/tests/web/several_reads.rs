//! A response that is made from several cached reads.

use std::collections::HashMap;
use std::time::Duration;

use cache_core::{CacheManager, Config, Level, ReadMode, cacheable, with_info};
use cache_web::http::{HeaderMap, Method, Response};
use cache_web::{Cached, Conditions};

#[cacheable(cache = "stock", ttl = "5s", stale_if_error = "1h", condition = id > 0, unless = |it| *it == 1)]
async fn stock(id: u64) -> Result<u64, ()> {
    if id == 2 { Err(()) } else { Ok(id) }
}

#[cacheable(
    cache = "descriptions",
    ttl = "1h",
    stale_if_error = "1m",
    stale_while_revalidate = "1m"
)]
async fn description(id: u64) -> String {
    format!("item {id}")
}

async fn manager() -> CacheManager {
    let config = Config::from_toml("defaults.jitter = 0").unwrap();
    CacheManager::builder()
        .config(config)
        .build()
        .await
        .unwrap()
}

async fn control(caches: &CacheManager, reads: impl Future) -> String {
    let page = caches
        .scope(Cached::read(Box::pin(reads)))
        .await
        .map(|_| ());
    let reply = Response::from(page.json(&Conditions::new(&Method::GET, &HeaderMap::new())));
    reply.headers()["cache-control"]
        .to_str()
        .unwrap()
        .to_owned()
}

#[tokio::test(start_paused = true)]
async fn the_strictest_read_sets_the_headers_in_any_order() {
    let caches = &manager().await;
    // Loads come first, then hits in L1, then hits in the thread cache.
    for _ in 0..2 {
        for control in [
            control(caches, async { (stock(7).await, description(7).await) }).await,
            control(caches, async { (description(7).await, stock(7).await) }).await,
            control(caches, async { tokio::join!(stock(8), description(8)) }).await,
            control(caches, async {
                (with_info(stock(7)).await, description(7).await)
            })
            .await,
        ] {
            assert_eq!(control, "private, max-age=5, stale-if-error=60");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn one_part_that_is_not_in_the_cache_keeps_the_response_out_of_others() {
    let caches = &manager().await;
    // A false `condition`, an `unless`, a failure and a bypass.
    for (id, mode) in [
        (0, ReadMode::Cached),
        (1, ReadMode::Cached),
        (2, ReadMode::Cached),
        (3, ReadMode::Bypass),
    ] {
        let reads = async { (mode.scope(stock(id)).await, description(7).await) };
        assert_eq!(control(caches, reads).await, "no-store", "{id}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_is_as_old_as_its_oldest_key_and_as_deep_as_its_deepest() {
    let caches = manager().await;
    let numbers = caches.cache::<u8>("numbers");
    numbers.put(&1_u8, 1).await;
    tokio::time::sleep(Duration::from_secs(10)).await;
    let load = async |ids: Vec<u8>| {
        ids.into_iter()
            .map(|it| (it, it))
            .collect::<HashMap<_, _>>()
    };
    let info = with_info(numbers.get_many([1, 2], load)).await.1.unwrap();
    assert_eq!(
        (
            info.level(),
            info.age().as_secs(),
            info.fresh_for().as_secs()
        ),
        (Level::Origin, 10, 20)
    );
}
