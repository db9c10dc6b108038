//! Servers that stop, slots that are lost, and what the feed reports meanwhile.

use cache_postgres_tests::{Postgres, stock};
use cache_tests::proxy::Proxy;
use cache_tests::rig::{eventually, seconds};
use cache_tests::server::Server;

use crate::shop::{CAPPED, EVERYTHING, Shop, leads, log_is_released, reports, slot_has_passed_now};

const SLOT_IS_FREE: &str = "SELECT NOT active FROM pg_replication_slots";

#[tokio::test]
async fn a_restart_of_postgres_shows_in_health_and_clears_nothing() {
    let mut shop = Shop::capped("").await;
    let feed = shop.lead(shop.stock_feed()).await;
    let series = |metric: &str| format!("cache_feed_{metric}{{feed=\"{}\"}}", feed.name());
    let text = shop.caches.prometheus_text();
    assert!(text.contains(&format!("{} 1", series("leader"))), "{text}");
    assert!(
        text.contains(&format!("{} 0", series("errors_total"))),
        "{text}"
    );
    let alerts = include_str!("../../../../monitoring/alerts.yml");
    let words = alerts.split(|it: char| !it.is_ascii_lowercase() && it != '_');
    let metrics: Vec<_> = words
        .filter_map(|it| it.strip_prefix("cache_feed_"))
        .collect();
    assert!(metrics.len() >= 3 && metrics.iter().all(|it| text.contains(&series(it))));

    log_is_released(&shop.db).await;
    shop.postgres.kill();
    reports(&shop.caches, "the connection to PostgreSQL failed").await;
    eventually("the lag grows", async || {
        stock::health(&shop.caches).lag() > seconds(2)
    })
    .await;
    assert!(!stock::health(&shop.caches).is_leader());
    let json = serde_json::to_string(&shop.caches.health()).unwrap();
    assert!(
        json.contains(r#""failing":true"#) && !json.contains("127.0.0.1"),
        "{json}"
    );
    let error = shop.stock_feed().start(&shop.caches).await.unwrap_err();
    assert!(error.is_transient(), "{error}");

    shop.postgres.restart();
    shop.db = shop.postgres.connect().await;
    assert_eq!(
        shop.evicted_by("DELETE FROM stock WHERE id = 1").await,
        "stock:1"
    );
    eventually("it is well again", async || {
        let health = stock::health(&shop.caches);
        health.error().is_none() && health.lag() < seconds(2)
    })
    .await;

    feed.stop();
    assert!(!shop.caches.prometheus_text().contains("cache_feed"));
    shop.until(SLOT_IS_FREE).await;
}

#[tokio::test]
async fn a_leader_without_redis_confirms_nothing_and_gives_way() {
    let (shop, redis) = (Shop::new("").await, Server::start());
    let proxy = Proxy::start(&redis);
    let cut_off = stock::instance(&proxy.url()).await.unwrap();
    let other = stock::instance(&redis.url()).await.unwrap();
    let _first = shop.stock_feed().start(&cut_off).await.unwrap();
    leads(&cut_off).await;
    shop.caught_up().await;
    let read = async || stock::version(&other, &shop.db, 1).await.unwrap();
    assert_eq!(read().await, Some(0));

    proxy.refuse();
    shop.run("UPDATE stock SET version = 1 WHERE id = 1").await;
    let passed = slot_has_passed_now(&shop.db).await;
    eventually("it gives up the slot", async || {
        !stock::health(&cut_off).is_leader()
    })
    .await;
    // By then it has connected again, and found nothing wrong with the database.
    tokio::time::sleep(seconds(2)).await;
    reports(&cut_off, "does not take the feed's invalidations").await;
    assert!(!shop.is(&passed).await);
    assert_eq!(read().await, Some(0));

    let _second = shop.stock_feed().start(&other).await.unwrap();
    eventually("the other instance evicts it", async || {
        read().await == Some(1)
    })
    .await;
    assert_eq!(stock::health(&other).clears(), 0);

    proxy.heal();
    eventually("the error ends", async || {
        stock::health(&cut_off).error().is_none()
    })
    .await;
}

#[tokio::test]
async fn an_idle_feed_holds_no_log() {
    let shop = Shop::new("CREATE TABLE unfollowed (text text)").await;
    let _feed = shop.lead(shop.stock_feed()).await;
    shop.run("CREATE DATABASE elsewhere").await;
    shop.run("INSERT INTO unfollowed SELECT repeat('x', 1000) FROM generate_series(1, 3000)")
        .await;
    log_is_released(&shop.db).await;
    let held = "SELECT pg_current_wal_lsn() - restart_lsn FROM pg_replication_slots";
    assert!(shop.is(&format!("({held}) < 1000000")).await);
}

#[tokio::test]
async fn a_new_or_lost_slot_clears() {
    let shop = Shop::on(Postgres::start("max_slot_wal_keep_size = 4MB"), "").await;
    shop.fill().await;
    let mut feed = shop.lead(shop.stock_feed()).await;
    assert_eq!(shop.evicted().await, EVERYTHING);

    let switch = "SELECT pg_logical_emit_message(false, '', ''), pg_switch_wal();";
    for (damage, evicted) in [
        (vec![String::new()], "stock:1"),
        (
            vec!["SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots".to_owned()],
            EVERYTHING,
        ),
        (vec![switch.repeat(8), "CHECKPOINT".to_owned()], EVERYTHING),
    ] {
        shop.stop(feed).await;
        shop.fill().await;
        for sql in &damage {
            shop.run(sql).await;
        }
        shop.run("UPDATE stock SET version = version + 1 WHERE id = 1")
            .await;
        feed = shop.lead(shop.stock_feed()).await;
        assert_eq!(shop.evicted().await, evicted, "{damage:?}");
        assert_eq!(
            shop.evicted_by("UPDATE stock SET note = '' WHERE id = 2")
                .await,
            "stock:2"
        );
    }
}

#[tokio::test]
async fn a_new_slot_is_cleared_for_even_if_its_maker_never_does() {
    let (shop, redis) = (Shop::capped("").await, Server::start());
    let proxy = Proxy::start(&redis);
    let maker = stock::instance(&proxy.url()).await.unwrap();
    let other = stock::instance(&redis.url()).await.unwrap();
    let cache = other.cache::<i64>("stock");
    cache.put(&1, 0).await;
    proxy.black_hole();
    let feed = shop.stock_feed().start(&maker).await.unwrap();
    shop.stop(feed).await;
    assert_eq!(cache.get(&1).await, Some(0));

    let _feed = shop.stock_feed().start(&other).await.unwrap();
    shop.caught_up().await;
    assert_eq!(cache.get(&1).await, None);
}

#[tokio::test]
async fn a_new_slot_is_cleared_for_again_once_an_earlier_commit_is_visible() {
    let config = "synchronous_standby_names = 'absent'\nsynchronous_commit = local";
    let shop = Shop::on(Postgres::start(config), "").await;
    // Gives an open transaction, and a condition that holds while something waits for it.
    let begin = async || {
        let db = shop.postgres.connect().await;
        db.batch_execute("BEGIN").await.unwrap();
        let xid = db.query_one("SELECT pg_current_xact_id()::text", &[]).await;
        let xid: String = xid.unwrap().get(0);
        let locks = format!("pg_locks WHERE NOT granted AND transactionid = '{xid}'");
        (db, format!("EXISTS (SELECT FROM {locks})"))
    };
    let waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";

    // Creating a slot waits for the open transactions twice. A commit during the second wait comes
    // before the slot's start, and this one stays hidden until it stops waiting for a standby.
    let (first, first_is_awaited) = begin().await;
    let commit_unseen = async {
        shop.until(&first_is_awaited).await;
        let (second, second_is_awaited) = begin().await;
        first.batch_execute("COMMIT").await.unwrap();
        shop.until(&second_is_awaited).await;
        let writer = shop.postgres.connect().await;
        let update = "SET synchronous_commit = on; UPDATE stock SET version = 1 WHERE id = 1";
        tokio::spawn(async move { writer.batch_execute(update).await });
        shop.until(&format!("SELECT count(*) = 1 {waiting}")).await;
        second.batch_execute("COMMIT").await.unwrap();
    };
    shop.fill().await;
    let (feed, ()) = tokio::join!(shop.stock_feed().start(&shop.caches), commit_unseen);
    let _feed = feed.unwrap();
    eventually("the first clear", async || {
        shop.evicted().await == EVERYTHING
    })
    .await;
    assert_eq!(shop.version(1).await, Some(0));

    shop.run(&format!("SELECT pg_cancel_backend(pid) {waiting}"))
        .await;
    shop.until("SELECT version = 1 FROM stock WHERE id = 1")
        .await;
    shop.caught_up().await;
    assert_eq!(shop.version(1).await, Some(1));
}

#[tokio::test]
async fn the_slot_is_freed_when_the_manager_shuts_down() {
    let shop = Shop::capped("").await;
    let _feed = shop.lead(shop.stock_feed()).await;
    shop.caches.shutdown().await;
    shop.run("DELETE FROM stock").await;
    let passed = slot_has_passed_now(&shop.db).await;
    shop.until(SLOT_IS_FREE).await;
    assert!(!shop.is(&passed).await);
}

#[tokio::test]
async fn a_value_too_large_to_decode_is_passed_with_a_clear_even_in_a_column_that_is_not_followed()
{
    let shop = Shop::on(Postgres::start(CAPPED), "ALTER TABLE stock ADD blob bytea").await;
    let _feed = shop.lead(shop.stock_feed()).await;
    // The log has it compressed, and its text would take more than the server's limit of 1 GB.
    let blob = "convert_to(repeat(repeat('x', 1000), 540000), 'SQL_ASCII')";
    shop.is_cleared_by(&format!("INSERT INTO stock (id, blob) VALUES (30, {blob})"))
        .await;
    assert!(stock::health(&shop.caches).errors() > 0);
    assert_eq!(
        shop.evicted_by("DELETE FROM stock WHERE id = 1").await,
        "stock:1"
    );
}

#[tokio::test]
async fn the_roles_timeouts_do_not_end_a_long_transaction_in_the_stream() {
    // Only from version 17 is there a `transaction_timeout`.
    let shop = Shop::new(
        "CREATE ROLE app LOGIN SUPERUSER;
         DO $$ DECLARE setting text; BEGIN
           FOR setting IN SELECT name FROM pg_settings WHERE name ~ '^(statement|transaction|idle_session)_timeout$'
           LOOP EXECUTE format('ALTER ROLE app SET %s = 1000', setting); END LOOP;
         END $$",
    )
    .await;
    let feed = cache_postgres::ChangeFeed::new(shop.postgres.url_as("app")).unwrap();
    let feed = feed.table("stock", ["id"], |id: i64, it| {
        // The server meanwhile fills the socket, and waits inside the transaction.
        std::thread::sleep(seconds(if id == 1000 { 2 } else { 0 }));
        it.key("stock", &id)
    });
    let _feed = shop.lead(feed).await;
    let sql = "INSERT INTO stock SELECT generate_series(1000, 19, -1), 0, repeat('x', 50000)";
    assert_eq!(shop.evicted_by(sql).await, "stock:19");
    assert_eq!(stock::health(&shop.caches).errors(), 0);
}
