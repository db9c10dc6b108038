//! What `start` checks, creates and refuses.

use cache_core::Invalidate;
use cache_postgres::{ChangeFeed, FeedError};
use cache_postgres_tests::{Postgres, stock};
use cache_tests::rig::eventually;

use crate::shop::{Shop, reports};

async fn refusal(shop: &Shop, feed: ChangeFeed) -> FeedError {
    let error = feed.start(&shop.caches).await.unwrap_err();
    assert!(!error.is_transient(), "{error}");
    error
}

/// Runs the error's statements one by one, as `psql` would.
async fn mend(shop: &Shop, error: &FeedError) {
    let sql = error.sql().unwrap_or_else(|| panic!("no SQL: {error}"));
    assert!(error.to_string().ends_with(sql));
    for statement in sql.lines() {
        shop.run(statement).await;
    }
}

fn nothing<R>(_: R, invalidate: Invalidate) -> Invalidate {
    invalidate
}

#[tokio::test]
async fn a_wrong_table_is_refused_and_nothing_is_created() {
    let shop = Shop::new(
        "CREATE VIEW seen AS SELECT * FROM stock;
         CREATE UNLOGGED TABLE scratch (id int8 PRIMARY KEY);
         CREATE TABLE keyless (id int8);
         CREATE TABLE deferred (id int8 PRIMARY KEY DEFERRABLE);
         CREATE TABLE included (key int8, id int8, PRIMARY KEY (key) INCLUDE (id));
         CREATE TABLE computed (key int8 PRIMARY KEY, id int8 GENERATED ALWAYS AS (key) STORED);
         CREATE TABLE texts (id text PRIMARY KEY);
         CREATE TABLE parent (id int8 PRIMARY KEY); CREATE TABLE child () INHERITS (parent);
         CREATE TABLE split (id int8) PARTITION BY RANGE (id);
         CREATE TABLE keyed (id int8 PRIMARY KEY) PARTITION BY RANGE (id);
         CREATE TABLE part PARTITION OF keyed DEFAULT; ALTER TABLE part REPLICA IDENTITY NOTHING;
         CREATE TABLE other (key int8 PRIMARY KEY)",
    )
    .await;
    for (table, cause) in [
        ("missing", r#"there is no table "missing""#),
        ("x'; DROP TABLE stock; --", "there is no table"),
        ("nowhere.stock", "there is no table"),
        ("a\0", "names no table"),
        ("seen", "public.seen is a view"),
        ("scratch", "unlogged"),
        ("keyless", "public.keyless has no replica identity"),
        ("deferred", "public.deferred has no replica identity"),
        ("included", r#"lacks "id""#),
        ("computed", "is generated"),
        ("texts", "the type text, which cannot be read as `i64`"),
        ("parent", "inherit from public.parent"),
        ("split", "public.split needs a primary key"),
        ("keyed", "public.part has no replica identity"),
        ("other", r#"public.other has no column "id""#),
    ] {
        let feed = shop.stock_feed().table(table, ["id"], nothing::<i64>);
        let error = refusal(&shop, feed).await.to_string();
        assert!(error.contains(cause), "{table}: {error}");
    }
    for (feed, cause) in [
        (shop.feed(), "no table to follow"),
        (shop.feed().table("stock", ["id"], nothing::<i32>), "bigint"),
        (shop.stock_feed().covers("stok", "stock"), r#""stok""#),
        (shop.stock_feed().name("Feed 1"), "a-z"),
    ] {
        let error = refusal(&shop, feed).await.to_string();
        assert!(error.contains(cause), "{error}");
    }
    let created = "SELECT FROM pg_publication UNION ALL SELECT FROM pg_replication_slots";
    assert!(!shop.is(&format!("EXISTS ({created})")).await);
    assert!(shop.caches.health().feeds().is_empty());
}

#[tokio::test]
async fn the_sql_in_each_error_mends_it() {
    let postgres = Postgres::start("wal_level = replica\nmax_replication_slots = 1");
    let mut shop = Shop::on(postgres, "CREATE ROLE app LOGIN").await;
    let url = shop.postgres.url_as("app");
    let feed = || stock::feed(&url).table("stock", ["version"], nothing::<i64>);
    // Both come at once, since the setting takes a restart.
    let first = refusal(&shop, feed()).await.to_string();
    assert!(
        first.contains("cannot open a replication connection"),
        "{first}"
    );
    for cause in [
        "wal_level is replica",
        r#"lacks "version""#,
        "cannot set up its publication",
        "two free ones",
    ] {
        let error = refusal(&shop, feed()).await;
        assert!(error.to_string().contains(cause), "{error}");
        mend(&shop, &error).await;
        if error.to_string().contains("restart") {
            shop.postgres.restart();
            shop.db = shop.postgres.connect().await;
        }
    }
    let _feed = shop.lead(feed()).await;
    assert_eq!(
        shop.evicted_by("DELETE FROM stock WHERE id = 1").await,
        "stock:1"
    );
}

#[tokio::test]
async fn a_publication_that_would_hide_changes_is_mended_or_refused() {
    let shop = Shop::new(
        "CREATE PUBLICATION inserts FOR TABLE stock WITH (publish = 'insert');
         CREATE PUBLICATION everything FOR ALL TABLES WITH (publish = 'insert')",
    )
    .await;
    let error = refusal(&shop, shop.stock_feed().name("everything")).await;
    assert!(
        error.to_string().contains("must list its tables"),
        "{error}"
    );

    let _feed = shop.lead(shop.stock_feed().name("inserts")).await;
    assert_eq!(
        shop.evicted_by("DELETE FROM stock WHERE id = 1").await,
        "stock:1"
    );
}

#[tokio::test]
async fn the_feed_never_stands_in_for_a_synchronous_standby() {
    let postgres = Postgres::start("synchronous_standby_names = '*'\nsynchronous_commit = local");
    let shop = Shop::on(postgres, "").await;
    let error = refusal(&shop, shop.stock_feed()).await;
    assert!(
        error.to_string().contains("synchronous_standby_names"),
        "{error}"
    );
    mend(&shop, &error).await;
    shop.until("current_setting('synchronous_standby_names') = 'your_standby'")
        .await;
    let _feed = shop.lead(shop.stock_feed()).await;

    shop.run("ALTER SYSTEM SET synchronous_standby_names = '*'")
        .await;
    shop.run("SELECT pg_reload_conf()").await;
    reports(&shop.caches, "synchronous_standby_names").await;
    shop.until("NOT EXISTS (SELECT FROM pg_stat_replication)")
        .await;
    shop.run("ALTER SYSTEM SET synchronous_standby_names = ''")
        .await;
    shop.is_cleared_by("SELECT pg_reload_conf()").await;
}

#[tokio::test]
async fn a_table_that_loses_its_key_leaves_the_publication_until_it_has_one() {
    let shop = Shop::new("").await;
    let _feed = shop.lead(shop.stock_feed()).await;
    shop.run("ALTER TABLE stock DROP CONSTRAINT stock_pkey")
        .await;
    let update = "UPDATE stock SET version = 1";
    eventually("updates work", async || {
        shop.db.batch_execute(update).await.is_ok()
    })
    .await;
    reports(&shop.caches, "no replica identity").await;
    shop.caught_up().await;

    shop.fill().await;
    shop.run("ALTER TABLE stock ADD PRIMARY KEY (id)").await;
    shop.is_cleared("the migration").await;
    eventually("all is well", async || {
        stock::health(&shop.caches).error().is_none()
    })
    .await;
}

#[tokio::test]
async fn a_table_that_loses_its_key_and_cannot_be_unpublished_is_reported() {
    let schema = "CREATE ROLE app LOGIN REPLICATION; CREATE PUBLICATION feed FOR TABLE stock";
    let shop = Shop::new(schema).await;
    let feed = stock::feed(&shop.postgres.url_as("app")).name("feed");
    let _feed = shop.lead(feed).await;
    shop.run("ALTER TABLE stock DROP CONSTRAINT stock_pkey")
        .await;
    reports(&shop.caches, "no replica identity").await;
    let health = stock::health(&shop.caches);
    let (problem, sql) = health.error().unwrap().split_once("Run:").unwrap();
    assert!(
        problem.contains("updates and deletes of public.stock fail now"),
        "{problem}"
    );

    let update = "UPDATE stock SET version = 1";
    assert!(shop.db.batch_execute(update).await.is_err());
    shop.run(sql).await;
    shop.run(update).await;
}

#[tokio::test]
async fn a_table_stays_followed_when_another_inherits_from_it() {
    let shop = Shop::new("").await;
    let _feed = shop.lead(shop.stock_feed()).await;
    shop.fill().await;
    shop.run("CREATE TABLE archive () INHERITS (stock)").await;
    reports(&shop.caches, "inherit from public.stock").await;
    shop.is_cleared("the migration").await;
    let sql = "INSERT INTO archive VALUES (1); UPDATE stock SET version = 1 WHERE id = 1";
    assert_eq!(shop.evicted_by(sql).await, "stock:1");
}

#[tokio::test]
async fn a_table_stays_followed_when_it_gains_an_unlogged_partition() {
    let shop = Shop::new(
        "CREATE TABLE orders (id int PRIMARY KEY) PARTITION BY RANGE (id);
         CREATE TABLE low PARTITION OF orders FOR VALUES FROM (0) TO (5)",
    )
    .await;
    let feed = shop
        .feed()
        .table("orders", ["id"], |id: i32, it| it.key("orders", &id));
    let _feed = shop.lead(feed.covers("orders", "orders")).await;
    shop.fill().await;
    shop.run(
        "CREATE UNLOGGED TABLE rest PARTITION OF orders DEFAULT;
         ALTER TABLE rest REPLICA IDENTITY NOTHING",
    )
    .await;
    reports(&shop.caches, "public.rest is a view or an unlogged").await;
    shop.is_cleared("the migration").await;
    let sql = "INSERT INTO orders VALUES (1), (7); DELETE FROM orders";
    assert_eq!(shop.evicted_by(sql).await, "orders:1");
}

#[tokio::test]
async fn instances_that_start_together_make_one_slot_and_each_namespace_its_own() {
    let shop = Shop::new("").await;
    let (b, c) = (shop.another_instance().await, shop.another_instance().await);
    let start = |caches| shop.stock_feed().start(caches);
    let feeds = tokio::try_join!(start(&shop.caches), start(&b), start(&c)).unwrap();
    shop.caught_up().await;
    let healths = [&shop.caches, &b, &c].map(stock::health);
    assert_eq!(healths.iter().filter(|it| it.is_leader()).count(), 1);
    assert!(healths.iter().all(|it| it.errors() == 0), "{healths:?}");
    assert!(
        shop.is("SELECT count(*) = 1 FROM pg_stat_replication WHERE state <> 'startup'")
            .await
    );

    let elsewhere = cache_core::CacheManager::builder().build().await.unwrap();
    assert_ne!(start(&elsewhere).await.unwrap().name(), feeds.0.name());
}
