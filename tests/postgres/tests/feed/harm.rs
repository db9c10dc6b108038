//! The feed neither fills the database's disk nor keeps the application from writing.

use cache_core::Invalidate;
use cache_postgres_tests::{Postgres, stock};
use cache_tests::rig::eventually;

use crate::shop::{EVERYTHING, Shop, is_well, reports};

const NO_SLOT: &str = "NOT EXISTS (SELECT FROM pg_replication_slots)";
const UPDATE: &str = "UPDATE stock SET version = version + 1 WHERE id = 1";

fn by_version((id, _): (i64, i64), invalidate: Invalidate) -> Invalidate {
    invalidate.key("stock", &id)
}

#[tokio::test]
async fn where_nothing_caps_it_no_slot_outlives_the_fleet_not_even_that_of_an_earlier_release() {
    let shop = Shop::new("").await;
    shop.run("SELECT pg_create_logical_replication_slot('feed', 'pgoutput')")
        .await;
    let (feed, other) = (
        || shop.stock_feed().name("feed"),
        shop.another_instance().await,
    );
    let feeds = (shop.lead(feed()).await, feed().start(&other).await.unwrap());
    shop.until("SELECT count(*) = 2 AND bool_and(temporary) FROM pg_replication_slots")
        .await;
    drop(feeds);
    shop.until(NO_SLOT).await;

    shop.fill().await;
    let _feed = shop.lead(feed()).await;
    assert_eq!(shop.evicted().await, EVERYTHING);
}

#[tokio::test]
async fn a_stuck_feed_gives_up_a_slot_that_nothing_caps() {
    let config = "min_wal_size = 2MB\nmax_wal_size = 2MB
        synchronous_standby_names = 'absent'\nsynchronous_commit = local";
    let shop = Shop::on(Postgres::start(config), "").await;
    let _feed = shop.lead(shop.stock_feed()).await;
    // The feed cannot get past a commit that waits for a standby.
    let writer = shop.postgres.connect().await;
    tokio::spawn(async move {
        writer
            .batch_execute(&format!("SET synchronous_commit = on; {UPDATE}"))
            .await
    });
    let waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    shop.until(&format!("SELECT count(*) = 1 {waiting}")).await;
    shop.fill().await;
    shop.run(&"SELECT pg_logical_emit_message(false, '', ''), pg_switch_wal();".repeat(6))
        .await;
    reports(&shop.caches, "given up its slot").await;

    shop.run(&format!("SELECT pg_cancel_backend(pid) {waiting}"))
        .await;
    shop.is_cleared("the slot was given up").await;
}

#[tokio::test]
async fn a_paused_feed_has_no_slot_and_instances_still_start() {
    let shop = Shop::capped("").await;
    let _feed = shop.lead(shop.stock_feed().name("feed")).await;
    shop.run("COMMENT ON PUBLICATION feed IS 'paused'").await;
    shop.until(NO_SLOT).await;
    let other = shop.another_instance().await;
    let _other = shop.stock_feed().name("feed").start(&other).await.unwrap();
    reports(&other, "paused").await;
    assert!(stock::health(&other).is_behind() && shop.is(NO_SLOT).await);

    shop.is_cleared_by("COMMENT ON PUBLICATION feed IS NULL")
        .await;
    is_well(&other).await;
}

#[tokio::test]
async fn the_advice_for_a_table_with_a_generated_column_lets_updates_pass() {
    let shop = Shop::new("").await;
    let kind = shop.virtual_or_stored().await;
    shop.run(&format!(
        "ALTER TABLE stock ADD twice int8 GENERATED ALWAYS AS (2 * version) {kind}"
    ))
    .await;
    let feed = || shop.feed().table("stock", ["id", "version"], by_version);
    let error = feed().start(&shop.caches).await.unwrap_err();
    assert!(!error.to_string().contains("FULL"), "{error}");
    for statement in error.sql().unwrap().lines() {
        shop.run(statement).await;
    }
    let _feed = shop.lead(feed()).await;
    assert_eq!(shop.evicted_by(UPDATE).await, "stock:1");
}

#[tokio::test]
async fn a_generated_column_in_a_full_identity_fails_writes_only_until_an_instance_notices() {
    let shop = Shop::new("ALTER TABLE stock REPLICA IDENTITY FULL").await;
    let _feed = shop
        .lead(shop.feed().table("stock", ["id", "version"], by_version))
        .await;
    let add = |name, kind| {
        format!("ALTER TABLE stock ADD {name} int8 GENERATED ALWAYS AS (2 * version) {kind}")
    };
    let updates_work = || {
        eventually("updates work", async || {
            shop.db.batch_execute(UPDATE).await.is_ok()
        })
    };
    shop.is_cleared_by(&add("a", "STORED")).await;
    updates_work().await;
    shop.caught_up().await;
    assert_eq!(shop.evicted_by(UPDATE).await, "stock:1");

    shop.run(&add("b", shop.virtual_or_stored().await)).await;
    updates_work().await;
}

#[tokio::test]
async fn start_lets_writes_pass_again_even_if_it_then_fails() {
    let shop = Shop::on(Postgres::start("wal_level = replica"), "").await;
    let generated = |kind| {
        format!(
            "ALTER TABLE stock REPLICA IDENTITY FULL, ADD twice int8 GENERATED ALWAYS AS (2 * version) {kind}"
        )
    };
    for harm in [
        generated("STORED"),
        generated(shop.virtual_or_stored().await),
        "ALTER TABLE stock DROP CONSTRAINT stock_pkey".to_owned(),
    ] {
        shop.run(&format!("DROP TABLE stock; {}", stock::schema(10)))
            .await;
        shop.run(&format!(
            "DROP PUBLICATION IF EXISTS feed; CREATE PUBLICATION feed FOR TABLE stock; {harm}"
        ))
        .await;
        let error = shop
            .stock_feed()
            .name("feed")
            .start(&shop.caches)
            .await
            .unwrap_err();
        assert!(error.to_string().contains("wal_level"), "{error}");
        shop.run(UPDATE).await;
    }
}
