//! What the tests and the benchmark of `cache-sqlx` share.

#[cfg(doctest)]
#[doc = include_str!("../../../docs/sql.md")]
mod manual {}

use std::time::{Duration, Instant};

use cache_core::{CacheManager, Config};
use cache_redis::RedisStore;
use cache_sqlx::Db;
use sqlx::postgres::PgRow;
use sqlx::{PgPool, Row, ValueRef};

/// Long enough for a heavily loaded machine.
pub const MAX_WAIT: Duration = Duration::from_mins(1);

/// No entry expires and no wait runs out, so only an invalidation causes a load.
const CONFIG: &str = r#"
namespace = "shop"
store_timeout = "30s"

[defaults]
ttl = "1h"
negative_ttl = "1h"
degraded_ttl = "1h"
max_wait = "1m"
"#;

/// A manager with these further lines in its config, on this Redis if there is one.
///
/// # Panics
///
/// If either is wrong.
pub async fn manager(redis: Option<&str>, config: &str) -> CacheManager {
    let config = Config::from_toml(&[CONFIG, config].concat()).expect("a config");
    let builder = CacheManager::builder().config(config);
    let builder = match redis {
        Some(url) => builder.store(RedisStore::new(url).expect("a URL")),
        None => builder,
    };
    builder.build().await.expect("a manager")
}

/// A `Db` whose writes wait for as long as it takes, once its feed has caught up.
///
/// # Panics
///
/// If it cannot connect.
pub async fn connect(url: &str, pool: Option<PgPool>, caches: &CacheManager) -> Db {
    let builder = Db::builder(url).max_write_wait(MAX_WAIT);
    let builder = pool.into_iter().fold(builder, cache_sqlx::DbBuilder::pool);
    let db = builder.connect(caches).await.expect("a connection");
    eventually("the feed catches up", async || {
        !caches.health().feeds()[0].is_behind()
    })
    .await;
    db
}

/// Waits for `condition`.
///
/// # Panics
///
/// If that takes longer than [`MAX_WAIT`].
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !condition().await {
        assert!(began.elapsed() < MAX_WAIT, "it never happened that {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// The bytes of a row's columns, whatever their types, as text that can be compared.
#[must_use]
pub fn print(row: &PgRow) -> String {
    let column = |index| {
        let value = row.try_get_raw(index).ok().filter(|it| !it.is_null());
        let bytes = value.and_then(|it| it.as_bytes().ok());
        bytes.map_or("NULL".to_owned(), |it| it.escape_ascii().to_string())
    };
    (0..row.len()).map(column).collect::<Vec<_>>().join("|")
}
