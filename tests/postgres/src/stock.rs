//! A service with one table and one cache, whose writers never evict.

use cache_core::{CacheManager, Config, FeedHealth};
use cache_postgres::ChangeFeed;
use cache_redis::RedisStore;
use tokio_postgres::{Client, Error};

/// No entry expires during a test, even while the feed is behind, so only the feed can make one fresh again.
pub const CONFIG: &str = r#"
namespace = "shop"

[defaults]
ttl = "1h"
negative_ttl = "1h"
outage_ttl = "365d"
"#;

/// Creates the table, with the rows `0..rows` at version 0.
#[must_use]
pub fn schema(rows: i64) -> String {
    format!(
        "CREATE TABLE stock (id int8 PRIMARY KEY, version int8 NOT NULL DEFAULT 0, note text);
         INSERT INTO stock SELECT generate_series(0, {rows} - 1);"
    )
}

/// An instance on this Redis.
///
/// # Errors
///
/// If the URL is wrong.
pub async fn instance(redis: &str) -> anyhow::Result<CacheManager> {
    let builder = CacheManager::builder().config(Config::from_toml(CONFIG)?);
    Ok(builder.store(RedisStore::new(redis)?).build().await?)
}

/// The feed that evicts each changed row from the cache `stock`.
///
/// # Panics
///
/// If the URL is wrong.
pub fn feed(url: &str) -> ChangeFeed {
    let feed = ChangeFeed::new(url).expect("a URL");
    feed.table("stock", ["id"], |id: i64, invalidate| {
        invalidate.key("stock", &id)
    })
    .covers("stock", "stock")
}

/// The version of a row, through the cache.
///
/// # Errors
///
/// If it has to ask the database, and that fails.
pub async fn version(caches: &CacheManager, db: &Client, id: i64) -> Result<Option<i64>, Error> {
    let load = || async {
        let query = "SELECT version FROM stock WHERE id = $1";
        let types = [(&id as _, tokio_postgres::types::Type::INT8)];
        let rows = db.query_typed(query, &types).await?;
        Ok(rows.first().map(|row| row.get::<_, i64>(0)))
    };
    caches.cache::<i64>("stock").get_or_load(&id, load).await
}

/// The health of the instance's only feed.
///
/// # Panics
///
/// If it has none.
#[must_use]
pub fn health(caches: &CacheManager) -> FeedHealth {
    caches.health().feeds().first().expect("a feed").clone()
}
