//! A database, and instances that share a store in memory.

use cache_core::{CacheManager, Config, MemoryStore, State};
use cache_postgres::{ChangeFeed, RunningFeed};
use cache_postgres_tests::{Postgres, stock};
use cache_tests::rig::eventually;
use tokio_postgres::Client;

/// With this setting the feed's slot outlives its instances.
pub(crate) const CAPPED: &str = "max_slot_wal_keep_size = 10GB";

pub(crate) struct Shop {
    pub(crate) postgres: Postgres,
    pub(crate) db: Client,
    pub(crate) caches: CacheManager,
    store: MemoryStore,
}

impl Shop {
    /// It has the table `stock` with the rows 0 to 9, and what `schema` adds.
    pub(crate) async fn new(schema: &str) -> Self {
        Self::on(Postgres::start(""), schema).await
    }

    pub(crate) async fn capped(schema: &str) -> Self {
        Self::on(Postgres::start(CAPPED), schema).await
    }

    pub(crate) async fn on(postgres: Postgres, schema: &str) -> Self {
        let store = MemoryStore::new();
        let shop = Self {
            db: postgres.connect().await,
            caches: join(&store).await,
            postgres,
            store,
        };
        shop.run(&(stock::schema(10) + schema)).await;
        shop
    }

    pub(crate) async fn another_instance(&self) -> CacheManager {
        join(&self.store).await
    }

    /// An instance that keeps to a `degraded_ttl` of 2 s while its feed is behind.
    pub(crate) async fn wary_instance(&self) -> CacheManager {
        let config = stock::CONFIG.replace(r#"outage_ttl = "365d""#, r#"degraded_ttl = "2s""#);
        let builder = CacheManager::builder().config(Config::from_toml(&config).unwrap());
        builder.store(self.store.clone()).build().await.unwrap()
    }

    /// A feed with no table yet.
    pub(crate) fn feed(&self) -> ChangeFeed {
        ChangeFeed::new(self.postgres.url()).unwrap()
    }

    pub(crate) fn stock_feed(&self) -> ChangeFeed {
        stock::feed(&self.postgres.url())
    }

    /// Starts `feed` on the first instance, and waits until that leads and has nothing left to do.
    pub(crate) async fn lead(&self, feed: ChangeFeed) -> RunningFeed {
        let feed = feed.start(&self.caches).await.unwrap();
        leads(&self.caches).await;
        self.caught_up().await;
        feed
    }

    /// Stops the only feed, and waits until the server has noticed.
    pub(crate) async fn stop(&self, feed: RunningFeed) {
        feed.stop();
        self.until("NOT EXISTS (SELECT FROM pg_replication_slots WHERE active)")
            .await;
    }

    /// `VIRTUAL` if the server has such generated columns, and else `STORED`.
    pub(crate) async fn virtual_or_stored(&self) -> &'static str {
        let has_virtual = self.is("current_setting('server_version_num')::int >= 180000");
        if has_virtual.await {
            "VIRTUAL"
        } else {
            "STORED"
        }
    }

    pub(crate) async fn run(&self, sql: &str) {
        self.db.batch_execute(sql).await.unwrap();
    }

    pub(crate) async fn is(&self, condition: &str) -> bool {
        is(&self.db, condition).await
    }

    pub(crate) async fn until(&self, condition: &str) {
        eventually(condition, async || self.is(condition).await).await;
    }

    pub(crate) async fn caught_up(&self) {
        caught_up(&self.db).await;
    }

    pub(crate) async fn version(&self, id: i64) -> Option<i64> {
        stock::version(&self.caches, &self.db, id).await.unwrap()
    }

    /// Caches the keys 0 to 19 of the caches `stock`, `orders` and `other`.
    pub(crate) async fn fill(&self) {
        for cache in CACHES {
            for id in 0..20_i64 {
                self.caches.cache::<i64>(cache).put(&id, 0).await;
            }
        }
    }

    /// What has gone since [`Self::fill`], such as `stock:3 orders:*`.
    pub(crate) async fn evicted(&self) -> String {
        let mut gone = Vec::new();
        for name in CACHES {
            let (cache, mut keys) = (self.caches.cache::<i64>(name), Vec::new());
            for id in 0..20_i64 {
                if cache.get(&id).await.is_none() {
                    keys.push(format!("{name}:{id}"));
                }
            }
            gone.extend(if keys.len() == 20 {
                vec![format!("{name}:*")]
            } else {
                keys
            });
        }
        gone.join(" ")
    }

    /// What the feed evicts for `sql`.
    pub(crate) async fn evicted_by(&self, sql: &str) -> String {
        self.fill().await;
        self.run(sql).await;
        self.caught_up().await;
        self.evicted().await
    }

    /// Waits until the feed has cleared the namespace for `sql`, which need put no row in the log.
    pub(crate) async fn is_cleared_by(&self, sql: &str) {
        self.fill().await;
        self.run(sql).await;
        self.is_cleared(sql).await;
    }

    pub(crate) async fn is_cleared(&self, after: &str) {
        eventually(&format!("it clears after {after}"), async || {
            tokio::time::sleep(cache_tests::rig::millis(10)).await;
            self.evicted().await == EVERYTHING
        })
        .await;
        // A slot that is slow to create is cleared for twice.
        self.until("NOT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name ~ '_n$')")
            .await;
        self.caught_up().await;
    }

    /// A connection with an open transaction that has written, though to no followed table.
    pub(crate) async fn open_transaction(&self) -> Client {
        let db = self.postgres.connect().await;
        db.batch_execute("BEGIN; CREATE TABLE unrelated ()")
            .await
            .unwrap();
        db
    }
}

const CACHES: [&str; 3] = ["stock", "orders", "other"];

/// What [`Shop::evicted`] gives after a clear of the namespace.
pub(crate) const EVERYTHING: &str = "stock:* orders:* other:*";

async fn join(store: &MemoryStore) -> CacheManager {
    let builder = CacheManager::builder().config(Config::from_toml(stock::CONFIG).unwrap());
    builder.store(store.clone()).build().await.unwrap()
}

pub(crate) async fn is(db: &Client, condition: &str) -> bool {
    let query = format!("SELECT ({condition}) IS TRUE");
    db.query_typed(&query, &[]).await.unwrap()[0].get(0)
}

/// A condition that holds once every slot, a spare too, has passed all that has been committed by now.
pub(crate) async fn slot_has_passed_now(db: &Client) -> String {
    let end = db
        .query_typed("SELECT pg_current_wal_flush_lsn()::text", &[])
        .await;
    let end: String = end.unwrap()[0].get(0);
    format!("SELECT bool_and(confirmed_flush_lsn >= '{end}') FROM pg_replication_slots")
}

pub(crate) async fn caught_up(db: &Client) {
    let condition = slot_has_passed_now(db).await;
    eventually("the feed catches up", async || {
        tokio::time::sleep(cache_tests::rig::millis(10)).await;
        is(db, &condition).await
    })
    .await;
}

/// Waits until the slot has let go of all the log that there is now. That also saves its position
/// to disk, so that a crash does not have the feed repeat what it has done so far.
pub(crate) async fn log_is_released(db: &Client) {
    let released = slot_has_passed_now(db).await;
    let released = released.replace("confirmed_flush_lsn", "restart_lsn");
    eventually("the slot lets go of the log", async || {
        // It logs a point that a slot can restart from, as the server does by itself every 15 s.
        db.batch_execute("CHECKPOINT").await.unwrap();
        caught_up(db).await;
        is(db, &released).await
    })
    .await;
}

pub(crate) async fn leads(caches: &CacheManager) {
    eventually("it leads", async || stock::health(caches).is_leader()).await;
}

pub(crate) async fn reports(caches: &CacheManager, error: &str) {
    let has_it = || {
        stock::health(caches)
            .error()
            .is_some_and(|it| it.contains(error))
    };
    eventually(error, async || has_it()).await;
}

pub(crate) async fn is_well(caches: &CacheManager) {
    let is_well =
        || caches.health().state() == State::Healthy && stock::health(caches).error().is_none();
    eventually("it is well", async || is_well()).await;
}
