//! Cached reads and writes. There is no database: a read is told the `row` that a load would find.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;
use std::future::ready;

use cache_core::{CacheManager, Secret, Value, cache_evict, cache_put, cacheable, declare_cache};

use crate::number;
use crate::values::{Blob, Plain, Tagged};

#[declare_cache(name = "products", version = 3, tags = [("tenant", tenant)])]
const PRODUCTS: fn(tenant: &str, id: u64) -> u64;

#[cacheable(cache = "prices", key = id)]
async fn price(id: u64, row: Option<u64>) -> Option<u64> {
    row
}

/// The origin has only the even ids.
#[cacheable(cache = "prices", for id in ids, key = id)]
async fn prices(ids: Vec<u64>, row: u64) -> HashMap<u64, u64> {
    let found = ids.into_iter().filter(|id| id % 2 == 0);
    found.map(|id| (id, row)).collect()
}

#[cache_put(cache = "prices", key = id)]
async fn put_price(id: u64, row: u64) -> u64 {
    row
}

#[cache_evict(cache = "prices", for id in ids, key = id)]
async fn evict_prices(ids: Vec<u64>) {}

#[cache_evict(cache = "prices", key = id, hold_off = "1h")]
async fn hold_off_price(id: u64) {}

#[cache_evict(cache = "prices", key = id, soft)]
async fn purge_price(id: u64) {}

#[cache_evict(cache = "prices", all)]
async fn clear_prices() {}

#[cacheable(cache = PRODUCTS, key = (tenant, id), tags = |row| [("row", row)])]
async fn product(tenant: &str, id: u64, row: u64) -> u64 {
    row
}

#[cache_put(cache = PRODUCTS, key = (tenant, id), tags = |row| [("row", row)], row_version = |row| *row)]
async fn put_product(tenant: &str, id: u64, row: u64) -> u64 {
    row
}

#[cache_evict(tags = [("tenant", tenant)])]
async fn evict_tenant(tenant: &str) {}

#[cache_evict(tags = [("tenant", tenant)], soft)]
async fn purge_tenant(tenant: &str) {}

#[cache_evict(tags = [("row", row)])]
async fn evict_row(row: u64) {}

/// A nested read of each kind of entry. Its value is 1 and the larger of the two.
#[cacheable(cache = "totals", key = id)]
async fn total(id: u64, row: u64) -> u64 {
    let price = price(id, Some(row)).await.unwrap_or(0);
    1 + price.max(product("acme", id, row).await)
}

#[cacheable(cache = "greetings")]
async fn greeting(name: &str, times: u64) -> String {
    format!("{name}*{times}")
}

pub(crate) async fn read(caches: &CacheManager, what: &[&str]) -> String {
    match *what {
        ["price", id, row] => {
            let found = price(number(id), row.parse().ok()).await;
            found.map_or("none".into(), |it| it.to_string())
        }
        ["prices", ids, row] => {
            let found = prices(numbers(ids), number(row)).await;
            format!("{:?}", BTreeMap::from_iter(found))
        }
        ["product", tenant, id, row] => product(tenant, number(id), number(row)).await.to_string(),
        ["total", id, row] => total(number(id), number(row)).await.to_string(),
        ["greeting", name, times] => greeting(name, number(times)).await,
        ["key", kind, row] => read_by_key(caches, kind, number(row)).await.to_string(),
        ["value", cache, kind, row] => {
            let content = number(row);
            match kind {
                "plain" => read_value(caches, cache, kind, Plain::new(content)).await,
                "tagged" => read_value(caches, cache, kind, Tagged::Item { content }).await,
                "blob" => {
                    let content = Blob(row.into());
                    read_value(caches, cache, kind, Tagged::Item { content }).await
                }
                "nan" => read_value(caches, cache, kind, (content, f64::NAN)).await,
                _ => panic!("unknown value: {kind}"),
            }
        }
        _ => panic!("unknown read: {what:?}"),
    }
}

async fn read_value<T: Value + Debug>(
    caches: &CacheManager,
    cache: &str,
    key: &str,
    row: T,
) -> String {
    let cache = caches.cache::<T>(cache);
    let value: T = cache.get_or_load(key, || ready(row)).await;
    format!("{value:?}")
}

async fn read_by_key(caches: &CacheManager, kind: &str, row: u64) -> u64 {
    let (cache, load) = (caches.cache::<u64>("keys"), || ready(row));
    match kind {
        "escaped" => cache.get_or_load(&("a:b c", "", "7", 1.5), load).await,
        "nested" => {
            let key = (Tagged::Item { content: [1, 2] }, None::<u8>, true);
            cache.get_or_load(&key, load).await
        }
        "long" => cache.get_or_load(&Plain::new(1), load).await,
        "secret" => cache.get_or_load(&Secret("token"), load).await,
        _ => panic!("unknown key: {kind}"),
    }
}

pub(crate) async fn write(caches: &CacheManager, what: &[&str]) {
    match *what {
        ["put-price", id, row] => _ = put_price(number(id), number(row)).await,
        ["put-product", tenant, id, row] => _ = put_product(tenant, number(id), number(row)).await,
        ["evict-prices", ids] => evict_prices(numbers(ids)).await,
        ["hold-off-price", id] => hold_off_price(number(id)).await,
        ["purge-price", id] => purge_price(number(id)).await,
        ["evict-tenant", tenant] => evict_tenant(tenant).await,
        ["purge-tenant", tenant] => purge_tenant(tenant).await,
        ["evict-row", row] => evict_row(number(row)).await,
        ["clear-prices"] => clear_prices().await,
        ["clear"] => _ = caches.clear().await,
        _ => panic!("unknown write: {what:?}"),
    }
}

fn numbers(list: &str) -> Vec<u64> {
    list.split(',').map(number).collect()
}
