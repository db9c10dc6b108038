//! Changes that put no row in the log.

use cache_postgres::ChangeFeed;
use cache_postgres_tests::stock;
use cache_tests::rig::eventually;

use crate::shop::{EVERYTHING, Shop, log_is_released, reports};

const SCHEMA: &str = "
CREATE TYPE mood AS ENUM ('calm');
CREATE TABLE orders (id int8 PRIMARY KEY, mood mood);
CREATE TABLE parts (id int8 PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE part PARTITION OF parts DEFAULT";

const MIGRATIONS: [&str; 8] = [
    "ALTER TABLE stock ALTER version TYPE int8 USING version + 1",
    "ALTER TABLE stock ADD price int DEFAULT 5",
    "ALTER TABLE stock DROP price, ADD price int DEFAULT 6",
    "ALTER TABLE stock RENAME TO swap; ALTER TABLE orders RENAME TO stock; ALTER TABLE swap RENAME TO orders",
    "ALTER TYPE mood RENAME VALUE 'calm' TO 'quiet'",
    "ALTER TABLE part SET UNLOGGED; INSERT INTO part VALUES (1); ALTER TABLE part SET LOGGED",
    "DROP TABLE part",
    // Version 18 skips the change with a warning, and earlier ones fail at it.
    "BEGIN; DROP PUBLICATION feed; COMMIT; BEGIN; INSERT INTO stock VALUES (30); COMMIT;
     DO $$ BEGIN CREATE PUBLICATION feed FOR TABLE stock, orders, parts;
     EXCEPTION WHEN duplicate_object THEN END $$",
];

fn feed(shop: &Shop) -> ChangeFeed {
    let feed = shop.stock_feed().name("feed");
    let feed = feed.table("orders", ["id"], |id: i64, it| it.key("orders", &id));
    feed.table("parts", ["id"], |id: i64, it| it.key("other", &id))
}

#[tokio::test]
async fn a_migration_clears() {
    let shop = Shop::new(SCHEMA).await;
    let _feed = shop.lead(feed(&shop)).await;
    for sql in MIGRATIONS {
        shop.is_cleared_by(sql).await;
    }
    assert_eq!(
        shop.evicted_by("INSERT INTO stock VALUES (15)").await,
        "stock:15"
    );
}

#[tokio::test]
async fn a_migration_clears_though_no_instance_ran_at_the_time_and_housekeeping_does_not() {
    let shop = Shop::capped(SCHEMA).await;
    let housekeeping = [
        "VACUUM FULL stock",
        "ANALYZE",
        "CREATE INDEX ON stock (version)",
    ];
    let mut running = shop.lead(feed(&shop)).await;
    let cases = housekeeping.map(|it| (it, "")).into_iter();
    for (sql, evicted) in cases.chain(MIGRATIONS.map(|it| (it, EVERYTHING))) {
        shop.stop(running).await;
        shop.fill().await;
        shop.run(sql).await;
        running = shop.lead(feed(&shop)).await;
        assert_eq!(shop.evicted().await, evicted, "{sql}");
        assert!(
            shop.is("SELECT count(*) = 1 FROM pg_replication_slots")
                .await
        );
    }
}

/// The server's shutdown waits for the feed, which therefore needs a thread of its own.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_failover_that_loses_commits_and_keeps_the_slot_clears() {
    let mut shop = Shop::capped("").await;
    let _feed = shop.lead(shop.stock_feed()).await;
    log_is_released(&shop.db).await;
    let backup = shop.postgres.backup();
    shop.db = shop.postgres.connect().await;
    assert_eq!(
        shop.evicted_by("UPDATE stock SET version = 1 WHERE id = 1")
            .await,
        "stock:1"
    );
    assert_eq!(shop.version(1).await, Some(1));

    shop.postgres.fail_over_to(&backup);
    shop.db = shop.postgres.connect().await;
    eventually("the lost value goes", async || {
        shop.version(1).await == Some(0)
    })
    .await;
}

#[tokio::test]
async fn tables_that_trade_names_through_their_schemas_clear() {
    let shop = Shop::new(
        "CREATE SCHEMA a CREATE TABLE t (id int8 PRIMARY KEY);
         CREATE SCHEMA b CREATE TABLE t (id int8 PRIMARY KEY)",
    )
    .await;
    let feed = shop
        .feed()
        .table("a.t", ["id"], |id: i64, it| it.key("stock", &id));
    let feed = feed.table("b.t", ["id"], |id: i64, it| it.key("orders", &id));
    let _feed = shop.lead(feed).await;
    shop.is_cleared_by(
        "ALTER SCHEMA a RENAME TO c; ALTER SCHEMA b RENAME TO a; ALTER SCHEMA c RENAME TO b",
    )
    .await;
    assert_eq!(
        shop.evicted_by("INSERT INTO a.t VALUES (1)").await,
        "stock:1"
    );
}

#[tokio::test]
async fn a_migration_clears_once_while_its_slot_waits_for_a_transaction_and_again_afterwards() {
    let shop = Shop::new("").await;
    let _feed = shop.lead(shop.stock_feed()).await;
    let unrelated = shop.open_transaction().await;
    let clears = stock::health(&shop.caches).clears();
    shop.fill().await;
    shop.run(MIGRATIONS[0]).await;
    eventually("it clears", async || shop.evicted().await == EVERYTHING).await;
    reports(&shop.caches, "waits for a transaction").await;
    assert_eq!(stock::health(&shop.caches).clears(), clears + 1);

    shop.fill().await;
    unrelated.batch_execute("COMMIT").await.unwrap();
    shop.is_cleared("the slot was created").await;
}
