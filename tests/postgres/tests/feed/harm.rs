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

/// Writes a segment of the log, which is 1 MB.
const SEGMENT: &str = "SELECT pg_logical_emit_message(false, '', ''), pg_switch_wal();";

#[tokio::test]
async fn an_open_transaction_makes_neither_the_slot_nor_its_spare_nor_a_new_one_hold_the_log() {
    let shop = Shop::on(
        Postgres::start("min_wal_size = 2MB\nmax_wal_size = 2MB"),
        "",
    )
    .await;
    let (_feed, other) = (
        shop.lead(shop.stock_feed()).await,
        shop.another_instance().await,
    );
    let _standby = shop.stock_feed().start(&other).await.unwrap();
    shop.until("SELECT count(*) = 2 FROM pg_replication_slots")
        .await;
    let unrelated = shop.open_transaction().await;
    let clears = || stock::health(&shop.caches).clears() + stock::health(&other).clears();
    let (before, slots) = (clears(), "SELECT FROM pg_replication_slots WHERE");
    let unconfirmed = "pg_current_wal_flush_lsn() - confirmed_flush_lsn > 1500000";
    let held = "pg_current_wal_flush_lsn() - restart_lsn > 9000000";
    // The first round is too much for the slot and the spare, and the others for a new slot.
    for _ in 0..3 {
        for _ in 0..10 {
            shop.run(SEGMENT).await;
            shop.until(&format!("NOT EXISTS ({slots} {unconfirmed})"))
                .await;
        }
        shop.until(&format!("NOT EXISTS ({slots} {held})")).await;
        shop.until(&format!("EXISTS ({slots} slot_name ~ '_n$')"))
            .await;
    }
    assert!(
        clears() <= before + 2,
        "more than a clear for each instance"
    );

    shop.fill().await;
    unrelated.batch_execute("COMMIT").await.unwrap();
    shop.is_cleared("the transaction has ended").await;
}

#[tokio::test]
async fn a_server_that_writes_many_times_max_wal_size_in_seconds_keeps_its_slot() {
    let shop = Shop::on(
        Postgres::start("min_wal_size = 2MB\nmax_wal_size = 16MB"),
        "",
    )
    .await;
    let _feed = shop.lead(shop.stock_feed()).await;
    let clears = stock::health(&shop.caches).clears();
    for _ in 0..45 {
        shop.run(&SEGMENT.repeat(2)).await;
        shop.caught_up().await;
    }
    assert_eq!(stock::health(&shop.caches).clears(), clears);
}

#[tokio::test]
async fn writes_pass_while_a_table_without_an_identity_is_locked_as_by_the_build_of_an_index() {
    let shop = Shop::new("CREATE TABLE orders (id int8 PRIMARY KEY)").await;
    let _feed = shop.lead(shop.stock_feed()).await;
    // Another version, which shares the publication and does not follow the table.
    let other = shop.another_instance().await;
    let feed = shop
        .feed()
        .table("orders", ["id"], |id: i64, it| it.key("orders", &id));
    let _other = feed.start(&other).await.unwrap();

    // The builder queues for its lock, so that the feed cannot come between.
    let (migration, builder) = (shop.postgres.connect().await, shop.postgres.connect().await);
    let drop_key = "BEGIN; ALTER TABLE stock DROP CONSTRAINT stock_pkey";
    migration.batch_execute(drop_key).await.unwrap();
    let lock = builder.batch_execute("BEGIN; LOCK stock IN SHARE UPDATE EXCLUSIVE MODE");
    let (locked, ()) = tokio::join!(lock, async {
        shop.until(
            "EXISTS (SELECT FROM pg_locks WHERE NOT granted AND mode = 'ShareUpdateExclusiveLock')",
        )
        .await;
        migration.batch_execute("COMMIT").await.unwrap();
    });
    locked.unwrap();
    eventually("updates work", async || {
        shop.db.batch_execute(UPDATE).await.is_ok()
    })
    .await;
    for caches in [&shop.caches, &other] {
        reports(caches, "leaves out updates and deletes").await;
        eventually("it is behind", async || {
            shop.run(UPDATE).await;
            stock::health(caches).is_behind()
        })
        .await;
    }

    shop.fill().await;
    builder
        .batch_execute("ALTER TABLE stock ADD PRIMARY KEY (id); COMMIT")
        .await
        .unwrap();
    shop.until("SELECT pubupdate AND pubdelete FROM pg_publication")
        .await;
    is_well(&shop.caches).await;
    is_well(&other).await;
    assert_eq!(shop.evicted().await, EVERYTHING);
}
