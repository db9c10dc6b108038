//! Two versions of a service that name different tables.

use cache_postgres::ChangeFeed;
use cache_postgres_tests::stock;
use cache_tests::rig::eventually;

use crate::shop::{Shop, leads, reports};

const ORDERS: &str = "CREATE TABLE orders (id int8 PRIMARY KEY);";
const ORDERS_ARE_PUBLISHED: &str =
    "EXISTS (SELECT FROM pg_publication_tables WHERE tablename = 'orders')";

fn with_orders(feed: ChangeFeed) -> ChangeFeed {
    feed.table("orders", ["id"], |id: i64, it| it.key("orders", &id))
        .covers("orders", "orders")
}

#[tokio::test]
async fn each_version_follows_its_own_tables_and_a_table_goes_with_its_version() {
    let shop = Shop::new(ORDERS).await;
    let _old = shop.lead(shop.stock_feed()).await;
    shop.fill().await;
    let newer = shop.another_instance().await;
    let new = with_orders(shop.feed()).start(&newer).await.unwrap();
    leads(&newer).await;
    shop.is_cleared("a table is added").await;
    let sql = "INSERT INTO orders VALUES (3); DELETE FROM stock WHERE id = 1";
    shop.fill().await;
    shop.run(sql).await;
    eventually("both are followed", async || {
        shop.evicted().await == "stock:1 orders:3"
    })
    .await;

    shop.fill().await;
    drop(new);
    shop.until(&format!("NOT {ORDERS_ARE_PUBLISHED}")).await;
    shop.run("INSERT INTO orders VALUES (4); DELETE FROM stock WHERE id = 2")
        .await;
    shop.caught_up().await;
    assert_eq!(shop.evicted().await, "stock:2");
}

#[tokio::test]
async fn a_transaction_that_wrote_before_its_table_was_published_is_not_missed() {
    let shop = Shop::capped(ORDERS).await;
    shop.stop(shop.lead(shop.stock_feed()).await).await;
    let writer = shop.postgres.connect().await;
    writer
        .batch_execute("BEGIN; INSERT INTO orders VALUES (3)")
        .await
        .unwrap();

    let _feed = with_orders(shop.stock_feed())
        .start(&shop.caches)
        .await
        .unwrap();
    assert!(stock::health(&shop.caches).is_behind());
    shop.fill().await;
    writer.batch_execute("COMMIT").await.unwrap();
    shop.is_cleared("the commit").await;
}

#[tokio::test]
async fn a_table_that_is_swapped_for_a_copy_is_followed_again() {
    let shop = Shop::new("").await;
    let _feed = shop.lead(shop.stock_feed()).await;
    shop.is_cleared_by(
        "CREATE TABLE copy (LIKE stock INCLUDING ALL); INSERT INTO copy SELECT * FROM stock;
         ALTER TABLE stock RENAME TO retired; ALTER TABLE copy RENAME TO stock",
    )
    .await;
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
    assert_eq!(shop.evicted_by("INSERT INTO orders VALUES (3)").await, "");
}
