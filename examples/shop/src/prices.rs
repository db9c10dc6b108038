//! Price updates, in a transaction.

use cache_core::{cache_evict, transaction};
use serde::Deserialize;
use sqlx::SqliteConnection;

use crate::{Error, Shop};

/// A product's new price.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    id: u32,
    cents: u32,
}

impl Shop {
    /// Sets all of `prices` or none. The evictions wait for the commit: any earlier, and a reader
    /// would cache the old price again.
    ///
    /// # Errors
    ///
    /// If a product does not exist, or the database fails.
    pub async fn reprice(&self, tenant: &str, prices: &[Price]) -> Result<(), Error> {
        let mut tx = self.db.begin().await?;
        transaction(|effects| async move {
            for &price in prices {
                if set_price(&mut tx, tenant, price).await?.is_none() {
                    tx.rollback().await?;
                    effects.rollback();
                    return Err(Error::NoProduct(price.id));
                }
            }
            Ok(effects.commit(tx.commit()).await?)
        })
        .await
    }
}

/// Gives the product's shelf.
#[cache_evict(tags = [("product", tenant, price.id)])]
#[cache_evict(tags = |shelf| [("shelf", tenant, shelf)])]
async fn set_price(
    db: &mut SqliteConnection,
    tenant: &str,
    price: Price,
) -> sqlx::Result<Option<u32>> {
    let sql = "UPDATE products SET cents = ? WHERE tenant = ? AND id = ? RETURNING shelf";
    let query = sqlx::query_scalar(sql)
        .bind(price.cents)
        .bind(tenant)
        .bind(price.id);
    query.fetch_optional(db).await
}
