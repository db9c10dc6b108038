//! Two versions of a service that name different tables.

use cache_postgres::ChangeFeed;
use cache_postgres_tests::stock;
use cache_tests::rig::eventually;

use crate::shop::{EVERYTHING, Shop, leads, reports};

const ORDERS: &str = "CREATE TABLE orders (id int8 PRIMARY KEY);";
const ORDERS_ARE_PUBLISHED: &str =
    "EXISTS (SELECT FROM pg_publication_tables WHERE tablename = 'orders')";

fn with_orders(feed: ChangeFeed) -> ChangeFeed {
    feed.table("orders", ["id"], |id: i64, it| it.key("orders", &id))
        .covers("orders", "orders")
}

#[tokio::test]
async fn the_version_with_more_tables_leads_and_its_table_goes_with_it() {
    let shop = Shop::new(ORDERS).await;
    let _old = shop.lead(shop.stock_feed()).await;
    shop.fill().await;
    let newer = shop.another_instance().await;
    let new = with_orders(shop.stock_feed()).start(&newer).await.unwrap();
    leads(&newer).await;
    shop.caught_up().await;
    eventually("only its caches are cleared", async || {
        shop.evicted().await == "orders:*"
    })
    .await;

    shop.fill().await;
    shop.run("INSERT INTO orders VALUES (3); DELETE FROM stock WHERE id = 1")
        .await;
    eventually("both are followed", async || {
        shop.evicted().await == "stock:1 orders:3"
    })
    .await;

    drop(new);
    leads(&shop.caches).await;
    shop.until(&format!("NOT {ORDERS_ARE_PUBLISHED}")).await;
    shop.caught_up().await;
    let sql = "INSERT INTO orders VALUES (4); DELETE FROM stock WHERE id = 2";
    assert_eq!(shop.evicted_by(sql).await, "stock:2");
}

#[tokio::test]
async fn a_leader_clears_the_namespace_for_a_table_that_only_another_version_follows() {
    let shop = Shop::new(ORDERS).await;
    let _old = shop.lead(shop.stock_feed()).await;
    let newer = shop.another_instance().await;
    let _new = with_orders(shop.feed()).start(&newer).await.unwrap();
    shop.caught_up().await;
    assert_eq!(
        shop.evicted_by("INSERT INTO orders VALUES (3)").await,
        EVERYTHING
    );
    assert_eq!(
        shop.evicted_by("DELETE FROM stock WHERE id = 1").await,
        "stock:1"
    );
    assert!(stock::health(&shop.caches).is_leader() && shop.is(ORDERS_ARE_PUBLISHED).await);
}

#[tokio::test]
async fn a_transaction_that_wrote_before_its_table_was_published_is_not_missed() {
    let shop = Shop::new(ORDERS).await;
    drop(shop.lead(shop.stock_feed()).await);
    let writer = shop.postgres.connect().await;
    writer
        .batch_execute("BEGIN; INSERT INTO orders VALUES (3)")
        .await
        .unwrap();

    shop.fill().await;
    let _feed = with_orders(shop.stock_feed())
        .start(&shop.caches)
        .await
        .unwrap();
    eventually("the first clear", async || {
        shop.evicted().await.contains("orders:*")
    })
    .await;
    // Other changes are evicted meanwhile.
    shop.fill().await;
    shop.run("DELETE FROM stock WHERE id = 1").await;
    eventually("the evict", async || shop.evicted().await == "stock:1").await;

    writer.batch_execute("COMMIT").await.unwrap();
    shop.caught_up().await;
    assert_eq!(shop.evicted().await, "stock:1 orders:*");
}

#[tokio::test]
async fn a_table_that_is_swapped_for_a_copy_is_followed_again() {
    let shop = Shop::new("").await;
    let _feed = shop.lead(shop.stock_feed()).await;
    shop.fill().await;
    shop.run(
        "CREATE TABLE copy (LIKE stock INCLUDING ALL); INSERT INTO copy SELECT * FROM stock;
         ALTER TABLE stock RENAME TO retired; ALTER TABLE copy RENAME TO stock",
    )
    .await;
    eventually("it is cleared", async || shop.evicted().await == "stock:*").await;
    shop.caught_up().await;
    let sql = "DELETE FROM retired; DELETE FROM stock WHERE id = 1";
    assert_eq!(shop.evicted_by(sql).await, "stock:1");
}

#[tokio::test]
async fn a_table_that_the_role_may_not_unpublish_is_reported() {
    let schema = format!(
        "{ORDERS} CREATE ROLE app LOGIN REPLICATION; CREATE PUBLICATION feed FOR TABLE stock, orders"
    );
    let shop = Shop::new(&schema).await;
    let _feed = shop
        .lead(stock::feed(&shop.postgres.url_as("app")).name("feed"))
        .await;
    reports(
        &shop.caches,
        r#"ALTER PUBLICATION "feed" DROP TABLE ONLY public.orders;"#,
    )
    .await;
    assert_eq!(
        shop.evicted_by("INSERT INTO orders VALUES (3)").await,
        EVERYTHING
    );
}
