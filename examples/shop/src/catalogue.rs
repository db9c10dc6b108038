//! Reads of products and listings, and their warm-up.

use std::collections::HashMap;

use cache_core::{CacheManager, Readiness, cacheable, declare_cache, declare_tag};
use futures_util::stream;
use serde::{Deserialize, Serialize};
use sqlx::SqlitePool;

use crate::{Language, Shop};

const PAGE_SIZE: usize = 20;

/// Covers a product in every language.
#[declare_tag(name = "product")]
pub(crate) const PRODUCT: fn(tenant: &str, id: u32);

#[declare_cache(name = "products", tags = [PRODUCT(tenant, id)])]
const PRODUCTS: fn(tenant: &str, id: u32, language: Language) -> Product;

/// A product, in one language.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Product {
    id: u32,
    shelf: u32,
    name: String,
    cents: u32,
}

/// The query of a listing.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Paging {
    /// From 0.
    #[serde(default)]
    pub page: u32,
}

impl Shop {
    /// One product.
    ///
    /// # Errors
    ///
    /// If the database fails.
    #[cacheable(cache = PRODUCTS, key = (tenant, id, language))]
    pub async fn product(
        &self,
        tenant: &str,
        id: u32,
        language: Language,
    ) -> sqlx::Result<Option<Product>> {
        Ok(select(&self.db, tenant, &[id], language).await?.remove(&id))
    }

    /// One page of a shelf, cheapest first. It is made from cached products, so a write to any of them
    /// voids it, and no writer has to know of it.
    ///
    /// # Errors
    ///
    /// If the database fails.
    #[expect(clippy::similar_names, reason = "`shelf` is not `self`")]
    #[cacheable(cache = "listings", key = (tenant, shelf, language, page))]
    pub async fn listing(
        &self,
        tenant: &str,
        shelf: u32,
        language: Language,
        page: u32,
    ) -> sqlx::Result<Vec<Product>> {
        let ids = sqlx::query_scalar("SELECT id FROM products WHERE tenant = ? AND shelf = ?");
        let ids = ids.bind(tenant).bind(shelf).fetch_all(&self.db).await?;
        let products = self.products(tenant, &ids, language).await?;
        let mut products: Vec<_> = products.into_values().collect();
        products.sort_by_key(|it| (it.cents, it.id));
        let page = products.chunks(PAGE_SIZE).nth(page as usize);
        Ok(page.unwrap_or_default().to_vec())
    }

    #[cacheable(cache = PRODUCTS, for id in ids, key = (tenant, id, language))]
    async fn products(
        &self,
        tenant: &str,
        ids: &[u32],
        language: Language,
    ) -> sqlx::Result<HashMap<u32, Product>> {
        select(&self.db, tenant, ids, language).await
    }
}

/// Loads the first products of each tenant in the background, unless Redis has them already.
pub(crate) async fn warm_up(caches: &CacheManager, db: &SqlitePool) -> sqlx::Result<Readiness> {
    let first = sqlx::query_as("SELECT tenant, id FROM products WHERE id <= 50");
    let first: Vec<(String, u32)> = first.fetch_all(db).await?;
    let keys = first
        .into_iter()
        .map(|(tenant, id)| (tenant, id, Language::English));
    let warmup = caches.declared::<Product, _>(PRODUCTS).warm_up();
    let (readiness, db) = (warmup.readiness(), db.clone());
    tokio::spawn(async move {
        match warmup
            .run(stream::iter(keys), |keys| select_many(&db, keys))
            .await
        {
            Ok(progress) => tracing::info!(products = progress.found, "warmed up"),
            Err(error) => tracing::warn!(%error, "the warm-up failed"),
        }
    });
    Ok(readiness)
}

async fn select_many(
    db: &SqlitePool,
    keys: Vec<(String, u32, Language)>,
) -> sqlx::Result<HashMap<(String, u32, Language), Product>> {
    let mut found = HashMap::new();
    for key in keys {
        let product = select(db, &key.0, &[key.1], key.2).await?.remove(&key.1);
        found.extend(product.map(|product| (key, product)));
    }
    Ok(found)
}

async fn select(
    db: &SqlitePool,
    tenant: &str,
    ids: &[u32],
    language: Language,
) -> sqlx::Result<HashMap<u32, Product>> {
    let sql = "SELECT id, shelf, name, cents FROM products JOIN names USING (tenant, id)
        WHERE tenant = ? AND id IN (SELECT value FROM json_each(?)) AND language = ?";
    let query = sqlx::query_as(sql)
        .bind(tenant)
        .bind(serde_json::json!(ids).to_string());
    let rows = query.bind(language.code()).fetch_all(db).await?;
    let product = |(id, shelf, name, cents)| {
        (
            id,
            Product {
                id,
                shelf,
                name,
                cents,
            },
        )
    };
    Ok(rows.into_iter().map(product).collect())
}
