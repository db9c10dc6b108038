//! What an instance serves while its feed is stuck, cut off or gone.

use cache_core::{CacheManager, State};
use cache_postgres_tests::stock;
use cache_tests::rig::{eventually, seconds};

use crate::shop::{Shop, is_well};

/// Commits a change that the feed will not evict, and checks that it shows after `degraded_ttl`, with
/// `cause` in health.
async fn stays_bounded(shop: &Shop, caches: &CacheManager, cause: &str) {
    let read = async || stock::version(caches, &shop.db, 1).await.unwrap().unwrap();
    let old = read().await;
    shop.run("UPDATE stock SET version = version + 1 WHERE id = 1")
        .await;
    tokio::time::sleep(seconds(2)).await;
    assert_eq!(
        (read().await, caches.health().state()),
        (old + 1, State::Degraded)
    );
    let has_cause = || caches.health().error().unwrap().to_string().contains(cause);
    eventually(cause, async || has_cause()).await;
}

const END_THE_STREAM: &str = "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_replication";

#[tokio::test]
async fn a_feed_that_cannot_log_in() {
    let shop = Shop::new("CREATE ROLE app LOGIN SUPERUSER").await;
    let caches = shop.wary_instance().await;
    let _feed = stock::feed(&shop.postgres.url_as("app"))
        .start(&caches)
        .await
        .unwrap();
    is_well(&caches).await;
    shop.run("ALTER ROLE app NOLOGIN").await;
    shop.run(END_THE_STREAM).await;
    stays_bounded(&shop, &caches, "not permitted to log in").await;
    shop.run("ALTER ROLE app LOGIN").await;
    is_well(&caches).await;
}

#[tokio::test]
async fn a_feed_whose_handle_was_dropped() {
    let shop = Shop::new("").await;
    let caches = shop.wary_instance().await;
    drop(shop.stock_feed().start(&caches).await.unwrap());
    stays_bounded(&shop, &caches, "its handle was dropped").await;
    let _feed = shop.stock_feed().start(&caches).await.unwrap();
    is_well(&caches).await;
}

#[tokio::test]
async fn a_feed_whose_new_slot_waits_for_an_unrelated_transaction() {
    let shop = Shop::new("").await;
    let (caches, later) = (shop.wary_instance().await, shop.wary_instance().await);
    let _feed = shop.stock_feed().start(&caches).await.unwrap();
    is_well(&caches).await;
    let unrelated = shop.postgres.connect().await;
    unrelated
        .batch_execute("BEGIN; CREATE TABLE unrelated ()")
        .await
        .unwrap();
    shop.run(END_THE_STREAM).await;
    stays_bounded(&shop, &caches, "waits for a transaction").await;

    let _later = shop.stock_feed().start(&later).await.unwrap();
    stays_bounded(&shop, &later, "waits for a transaction").await;
    unrelated.batch_execute("COMMIT").await.unwrap();
    is_well(&caches).await;
    is_well(&later).await;
}

#[tokio::test]
async fn a_feed_that_reads_the_log_but_has_had_to_unpublish_a_table() {
    let shop = Shop::new("").await;
    let caches = shop.wary_instance().await;
    let _feed = shop.stock_feed().start(&caches).await.unwrap();
    is_well(&caches).await;
    shop.fill().await;
    shop.run("ALTER TABLE stock DROP CONSTRAINT stock_pkey")
        .await;
    shop.until("NOT EXISTS (SELECT FROM pg_publication_tables)")
        .await;
    shop.is_cleared("the table has left the publication").await;
    stays_bounded(&shop, &caches, "no replica identity").await;
}
