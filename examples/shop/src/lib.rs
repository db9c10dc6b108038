//! A product catalogue for several tenants, on SQLite. `axum-shop` and `actix-shop` serve it.
//!
//! `catalogue`, `prices` and `views` show the cache in use, and this file how a service starts and
//! stops it.

mod access;
mod catalogue;
mod environment;
mod error;
mod language;
mod prices;
mod views;

use anyhow::Context;
use cache_core::behind::Counters;
use cache_core::{CacheManager, Config, Delivery, MemoryStore, Readiness};
use cache_redis::RedisStore;
use cache_web::Monitor;
use cache_web::http::header::AUTHORIZATION;
use sqlx::SqlitePool;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode};

pub use access::Visitor;
pub use catalogue::{Paging, Product};
pub use environment::{Environment, announce, stop_requested};
pub use error::Error;
pub use language::Language;
pub use prices::Price;
pub use views::{Receipt, Views};

/// The service. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Shop {
    db: SqlitePool,
    caches: CacheManager,
    views: Counters<views::Viewed>,
    warmup: Readiness,
}

impl Shop {
    /// Opens the database, joins the fleet and begins to warm up. Call it once in a process.
    ///
    /// # Errors
    ///
    /// If the config or the Redis URL is wrong, or the database cannot be opened.
    pub async fn open(environment: &Environment) -> anyhow::Result<Self> {
        tracing_subscriber::fmt().init();
        let caches = CacheManager::builder().config(Config::from_file(&environment.config)?);
        let caches = match &environment.redis_url {
            Some(url) => caches.store(RedisStore::new(url).context("REDIS_URL")?),
            None => caches.store(MemoryStore::new()),
        };
        let caches = caches.build().await?;
        caches.install()?;

        let path = &environment.database;
        let db = database(SqliteConnectOptions::new().filename(path)).await;
        let db = db.with_context(|| format!("cannot open the database {}", path.display()))?;
        let warmup = catalogue::warm_up(&caches, &db).await?;
        let views = views::open(&caches, &db)?;
        Ok(Self {
            db,
            caches,
            views,
            warmup,
        })
    }

    /// The endpoints for operators, to serve on the internal address. Only an operator's token has keys explained.
    pub fn monitor(&self) -> Monitor {
        let shop = self.clone();
        Monitor::new(&self.caches)
            .ready_after(self.warmup.clone())
            .explain_if(move |inquiry| {
                let shop = shop.clone();
                async move {
                    let credentials = inquiry.headers().get(AUTHORIZATION);
                    let credentials = credentials.and_then(|it| it.to_str().ok());
                    shop.admit_operator(credentials).await.is_ok()
                }
            })
    }

    /// Flushes the views, and whatever else is queued. Call it after the last request.
    pub async fn close(self) {
        if self.caches.shutdown().await == Delivery::Dropped {
            tracing::warn!("Redis did not get the last invalidations");
        }
        self.db.close().await;
        println!("{}", self.caches.stats());
    }
}

async fn database(options: SqliteConnectOptions) -> sqlx::Result<SqlitePool> {
    let options = options
        .journal_mode(SqliteJournalMode::Wal)
        .create_if_missing(true);
    let db = SqlitePool::connect_with(options).await?;
    sqlx::raw_sql(include_str!("schema.sql"))
        .execute(&db)
        .await?;
    Ok(db)
}
