//! View counts, written behind: a view costs one command in Redis, and the database gets sums.

use cache_core::CacheManager;
use cache_core::behind::{self, Counters, Tally, Update};
use futures_util::TryFutureExt;
use serde::Serialize;
use sqlx::SqlitePool;

use crate::{Error, Language, Shop};

/// A tenant and one of its products.
pub(crate) type Viewed = (String, u32);

/// The answer to a view.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Receipt {
    counted: bool,
}

/// How often a product has been seen.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Views {
    views: i64,
}

impl Shop {
    /// Counts a view. While Redis is down it does not, which is no reason to fail the request.
    ///
    /// # Errors
    ///
    /// If there is no such product, or the database fails.
    pub async fn view(&self, tenant: &str, id: u32) -> Result<Receipt, Error> {
        let key = self.viewed(tenant, id).await?;
        let counted = self.views.add(&key, 1).await.is_ok();
        Ok(Receipt { counted })
    }

    /// The views in the database, and those that are on their way to it.
    ///
    /// # Errors
    ///
    /// If there is no such product, or the database fails.
    pub async fn views(&self, tenant: &str, id: u32) -> Result<Views, Error> {
        let key = self.viewed(tenant, id).await?;
        let views = self.views.total(&key, || tally(&self.db, &key)).await?;
        Ok(Views { views })
    }

    /// Ids that a client makes up must not fill the backlog.
    async fn viewed(&self, tenant: &str, id: u32) -> Result<Viewed, Error> {
        let product = self.product(tenant, id, Language::English).await?;
        product.ok_or(Error::NoProduct(id))?;
        Ok((tenant.to_owned(), id))
    }
}

/// Makes this instance one of the workers that flush the counts.
pub(crate) fn open(
    caches: &CacheManager,
    db: &SqlitePool,
) -> Result<Counters<Viewed>, behind::Error> {
    let (views, db) = (caches.cache("views").counters()?, db.clone());
    // The library does not log a sink's error, since it may quote the data.
    let log = |error: &sqlx::Error| tracing::error!(%error, "the views could not be stored");
    views.flush_to(move |batch| add(db.clone(), batch).inspect_err(log))?;
    Ok(views)
}

/// A batch can come twice. The row keeps its last `sequence`, so that a sum counts once.
async fn add(db: SqlitePool, batch: Vec<Update<Viewed, i64>>) -> sqlx::Result<()> {
    let sql = "INSERT INTO views VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE
        SET count = count + excluded.count, sequence = excluded.sequence
        WHERE sequence < excluded.sequence";
    let mut tx = db.begin().await?;
    for update in batch {
        let (tenant, id) = update.key;
        let query = sqlx::query(sql).bind(tenant).bind(id);
        let query = query.bind(update.value).bind(update.sequence);
        query.execute(&mut *tx).await?;
    }
    tx.commit().await
}

async fn tally(db: &SqlitePool, (tenant, id): &Viewed) -> sqlx::Result<Tally> {
    let sql = "SELECT count, sequence FROM views WHERE tenant = ? AND id = ?";
    let query = sqlx::query_as(sql).bind(tenant).bind(id);
    let (count, sequence) = query.fetch_optional(db).await?.unwrap_or_default();
    Ok(Tally::new(count, sequence))
}
