//! Two instances of a service share a cache: over `MemoryStore`, or over `REDIS_URL` if that is set.

mod shop;

use anyhow::Context;
use cache_core::{CacheManager, Config, MemoryStore, with_info};
use cache_redis::RedisStore;
use futures_util::future::join_all;

use crate::shop::{Database, Product, product, set_price, total};

const CONFIG: &str = r#"
namespace = "quickstart"

[caches.products]
l2_ttl = "1m"
consistency = "strict" # a write returns once every instance has followed it
"#;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let memory = MemoryStore::new();
    // A service has one manager, and calls `install()` on it. Here each call says which one it is on.
    let (a, b) = (instance(&memory).await?, instance(&memory).await?);
    let db = Database::new();
    // Redis may still have the entries of an earlier run.
    a.clear().await;

    show("A reads product 1", &db, a.scope(product(&db, 1))).await;
    show("A reads it again", &db, a.scope(product(&db, 1))).await;
    show("B reads it", &db, b.scope(product(&db, 1))).await;

    let before = db.queries();
    join_all(
        [&a, &b]
            .repeat(500)
            .iter()
            .map(|on| on.scope(product(&db, 2))),
    )
    .await;
    let loads = db.queries() - before;
    println!("1,000 callers on A and B stampede on product 2: {loads} load");

    show("A reads product 404", &db, a.scope(product(&db, 404))).await;
    show("A reads it again", &db, a.scope(product(&db, 404))).await;

    println!(
        "B adds up products 1 and 2: {}",
        b.scope(total(&db, &[1, 2])).await
    );
    a.scope(set_price(&db, 1, 199)).await;
    println!("A sets the price of product 1 to 199");
    show("B reads it", &db, b.scope(product(&db, 1))).await;

    println!(
        "B adds them up again, though no write named the total: {}",
        b.scope(total(&db, &[1, 2])).await
    );

    println!("\nInstance A\n{}\n\nInstance B\n{}", a.stats(), b.stats());
    a.shutdown().await;
    b.shutdown().await;
    Ok(())
}

async fn instance(memory: &MemoryStore) -> anyhow::Result<CacheManager> {
    let builder = CacheManager::builder().config(Config::from_toml(CONFIG)?);
    let Some(url) = std::env::var_os("REDIS_URL") else {
        return Ok(builder.store(memory.clone()).build().await?);
    };
    let store = RedisStore::new(url.to_string_lossy()).context("REDIS_URL")?;
    let caches = builder.store(store).build().await?;
    // A service would carry on, and join Redis once it answers. This program would show nothing.
    let reached = caches.health().state() == cache_core::State::Healthy;
    anyhow::ensure!(reached, "the Redis at REDIS_URL does not answer");
    Ok(caches)
}

async fn show(step: &str, db: &Database, read: impl Future<Output = Option<Product>>) {
    let (found, info) = with_info(read).await;
    let found = found.map_or("no such product".to_owned(), |it| {
        format!("{} at {}", it.name, it.price)
    });
    let level = info.map_or("no cache".to_owned(), |it| format!("{:?}", it.level()));
    let queries = db.queries();
    println!("{step:<20} {found:<16} from {level:<6} (queries so far: {queries})");
}
