//! Databases whose text is not UTF-8.

use cache_postgres::RunningFeed;
use cache_postgres_tests::stock;

use crate::shop::Shop;

async fn followed_shop(encoding: &str) -> (Shop, RunningFeed) {
    let mut shop = Shop::capped("").await;
    let create = format!("CREATE DATABASE legacy ENCODING '{encoding}' TEMPLATE template0");
    shop.run(&create).await;
    shop.db = shop.postgres.connect_to("legacy").await;
    shop.run(&stock::schema(10)).await;
    let url = format!("{}?dbname=legacy", shop.postgres.url());
    let feed = shop.lead(stock::feed(&url)).await;
    (shop, feed)
}

#[tokio::test]
async fn any_bytes_may_be_in_a_database_without_an_encoding() {
    let (shop, _feed) = followed_shop("SQL_ASCII").await;
    let sql = r"UPDATE stock SET note = E'caf\xe9' WHERE id = 2";
    assert_eq!(shop.evicted_by(sql).await, "stock:2");
    assert_eq!(stock::health(&shop.caches).errors(), 0);
}

#[tokio::test]
async fn a_row_that_the_server_cannot_send_is_passed_with_a_clear() {
    let (shop, _feed) = followed_shop("WIN1252").await;
    // The encoding has no character for this byte, so it cannot be converted to UTF-8.
    shop.is_cleared_by(r"UPDATE stock SET note = E'\x81' WHERE id = 2")
        .await;
    let sql = "UPDATE stock SET note = 'café' WHERE id = 1";
    assert_eq!(shop.evicted_by(sql).await, "stock:1");
}
