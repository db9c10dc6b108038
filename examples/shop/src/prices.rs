//! Price updates, in a transaction.

use cache_core::{cache_evict, transaction};
use serde::Deserialize;
use sqlx::SqliteConnection;

use crate::catalogue::PRODUCT;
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
        transaction(|effects| async move {
            let mut tx = self.db.begin().await?;
            for &price in prices {
                set_price(&mut tx, tenant, price).await?;
            }
            Ok(effects.commit(tx.commit()).await?)
        })
        .await
    }
}

#[cache_evict(tags = [PRODUCT(tenant, price.id)])]
async fn set_price(db: &mut SqliteConnection, tenant: &str, price: Price) -> Result<(), Error> {
    let query = sqlx::query("UPDATE products SET cents = ? WHERE tenant = ? AND id = ?");
    let query = query.bind(price.cents).bind(tenant).bind(price.id);
    match query.execute(db).await?.rows_affected() {
        0 => Err(Error::NoProduct(price.id)),
        _ => Ok(()),
    }
}
