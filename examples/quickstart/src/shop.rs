//! The service's own code: a slow database, and three annotated functions.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use cache_core::{cache_put, cacheable};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Product {
    pub(crate) name: String,
    pub(crate) price: u32,
}

#[cacheable(cache = "products", key = id)]
pub(crate) async fn product(db: &Database, id: u64) -> Option<Product> {
    db.queries.fetch_add(1, Ordering::Relaxed);
    tokio::time::sleep(Duration::from_millis(50)).await;
    db.rows.lock().await.get(&id).cloned()
}

#[cacheable(cache = "totals", key = ids)]
pub(crate) async fn total(db: &Database, ids: &[u64]) -> u32 {
    let mut total = 0;
    for &id in ids {
        total += product(db, id).await.map_or(0, |it| it.price);
    }
    total
}

#[cache_put(cache = "products", key = id)]
pub(crate) async fn set_price(db: &Database, id: u64, price: u32) -> Option<Product> {
    let mut rows = db.rows.lock().await;
    let product = rows.get_mut(&id)?;
    product.price = price;
    Some(product.clone())
}

pub(crate) struct Database {
    rows: Mutex<BTreeMap<u64, Product>>,
    queries: AtomicU64,
}

impl Database {
    pub(crate) fn new() -> Self {
        let row = |(id, name, price): (u64, &str, u32)| {
            let name = name.to_owned();
            (id, Product { name, price })
        };
        Self {
            rows: Mutex::new([(1, "Kettle", 250), (2, "Teapot", 120)].map(row).into()),
            queries: AtomicU64::new(0),
        }
    }

    pub(crate) fn queries(&self) -> u64 {
        self.queries.load(Ordering::Relaxed)
    }
}
