//! Reads of products and listings, and their warm-up.

use std::collections::HashMap;

use cache_core::{CacheManager, Readiness, cacheable, declare_cache};
use futures_util::stream;
use serde::{Deserialize, Serialize};
use sqlx::SqlitePool;

use crate::{Language, Shop};

const PAGE_SIZE: i64 = 20;

/// One tag covers a product in every language.
#[declare_cache(name = "products", tags = [("product", tenant, id)])]
const PRODUCTS: fn(tenant: &str, id: u32, language: Language) -> Product;

/// One tag covers every page of a shelf.
#[declare_cache(name = "listings", tags = [("shelf", tenant, shelf)])]
const LISTINGS: fn(tenant: &str, shelf: u32, language: Language, page: u32) -> Vec<Product>;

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
        select(&self.db, tenant, id, language).await
    }

    /// One page of a shelf, cheapest first.
    ///
    /// # Errors
    ///
    /// If the database fails.
    #[expect(clippy::similar_names, reason = "`shelf` is not `self`")]
    #[cacheable(cache = LISTINGS, key = (tenant, shelf, language, page))]
    pub async fn listing(
        &self,
        tenant: &str,
        shelf: u32,
        language: Language,
        page: u32,
    ) -> sqlx::Result<Vec<Product>> {
        let sql = "SELECT id, shelf, name, cents FROM products JOIN names USING (tenant, id)
            WHERE tenant = ? AND shelf = ? AND language = ? ORDER BY cents, id LIMIT ? OFFSET ?";
        let query = sqlx::query_as(sql)
            .bind(tenant)
            .bind(shelf)
            .bind(language.code());
        let query = query.bind(PAGE_SIZE).bind(i64::from(page) * PAGE_SIZE);
        Ok(query
            .fetch_all(&self.db)
            .await?
            .into_iter()
            .map(product)
            .collect())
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
        let product = select(db, &key.0, key.1, key.2).await?;
        found.extend(product.map(|product| (key, product)));
    }
    Ok(found)
}

async fn select(
    db: &SqlitePool,
    tenant: &str,
    id: u32,
    language: Language,
) -> sqlx::Result<Option<Product>> {
    let sql = "SELECT id, shelf, name, cents FROM products JOIN names USING (tenant, id)
        WHERE tenant = ? AND id = ? AND language = ?";
    let query = sqlx::query_as(sql)
        .bind(tenant)
        .bind(id)
        .bind(language.code());
    Ok(query.fetch_optional(db).await?.map(product))
}

fn product((id, shelf, name, cents): (u32, u32, String, u32)) -> Product {
    Product {
        id,
        shelf,
        name,
        cents,
    }
}
