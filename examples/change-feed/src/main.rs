//! An update from `psql` shows up in a cached read, though no code evicts it.
//!
//! `examples/change-feed/run` starts a scratch PostgreSQL and runs this on it. On any other server
//! it would leave a table and a publication behind.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, ensure};
use cache_core::{CacheManager, cacheable, declare_cache};
use cache_postgres::ChangeFeed;
use tokio_postgres::{Client, Error, NoTls};

#[declare_cache(name = "prices", ttl = "1h")]
const PRICES: fn(id: i64) -> i32;

#[cacheable(cache = PRICES, key = id)]
async fn price(db: &Client, id: i64) -> Result<i32, Error> {
    println!("  asking the database");
    let query = "SELECT cents FROM products WHERE id = $1";
    Ok(db.query_one(query, &[&id]).await?.get(0))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let url = std::env::var("DATABASE_URL").context("run examples/change-feed/run")?;
    psql(
        &url,
        "CREATE TABLE products (id bigint PRIMARY KEY, cents int NOT NULL)",
    )?;
    psql(&url, "INSERT INTO products VALUES (7, 250)")?;
    let (db, connection) = tokio_postgres::connect(&url, NoTls).await?;
    tokio::spawn(connection);

    let caches = CacheManager::builder().build().await?;
    caches.install()?;
    let _feed = ChangeFeed::new(&url)?
        .table("products", ["id"], |id: i64, invalidate| {
            invalidate.key(PRICES, &id)
        })
        .start(&caches)
        .await?;

    println!("price: {}", price(&db, 7).await?);
    println!("price: {}", price(&db, 7).await?);
    psql(&url, "UPDATE products SET cents = 199 WHERE id = 7")?;
    let shown = tokio::time::timeout(Duration::from_secs(30), async {
        while price(&db, 7).await? == 250 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        price(&db, 7).await
    });
    println!(
        "price: {}",
        shown.await.context("the update never showed")??
    );
    Ok(())
}

fn psql(url: &str, sql: &str) -> anyhow::Result<()> {
    println!("psql> {sql}");
    let program = std::env::var_os("PSQL").unwrap_or("psql".into());
    let status = Command::new(program).args(["-Xqc", sql, url]).status();
    ensure!(status.context("cannot run psql")?.success(), "psql failed");
    Ok(())
}
