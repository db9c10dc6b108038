use cache_core::{cache_evict, cacheable};
use sqlx::SqlitePool;

pub(crate) async fn open() -> sqlx::Result<SqlitePool> {
    let db = SqlitePool::connect("sqlite:prices.db?mode=rwc").await?;
    let schema = "CREATE TABLE IF NOT EXISTS prices (id INTEGER PRIMARY KEY, cents INTEGER);
                  INSERT OR IGNORE INTO prices VALUES (1, 250)";
    sqlx::raw_sql(schema).execute(&db).await?;
    Ok(db)
}

#[cacheable(cache = "prices", key = id)]
pub(crate) async fn price(db: &SqlitePool, id: u32) -> sqlx::Result<Option<u32>> {
    println!("loading price {id}");
    let query = sqlx::query_scalar("SELECT cents FROM prices WHERE id = ?");
    query.bind(id).fetch_optional(db).await
}

#[cache_evict(cache = "prices", key = id)]
pub(crate) async fn set_price(db: &SqlitePool, id: u32, cents: u32) -> sqlx::Result<()> {
    let query = sqlx::query("REPLACE INTO prices VALUES (?, ?)");
    query.bind(id).bind(cents).execute(db).await?;
    Ok(())
}
