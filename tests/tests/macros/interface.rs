//! The forms of the interface that are fixed, over a real database.

use cache_core::{CacheManager, Config, MemoryStore, cache_evict, cache_put, cacheable};
use serde::{Deserialize, Serialize};
use sqlx::sqlite::SqlitePoolOptions;

use crate::stage::{manager, pass, run, stage};

type Pool = sqlx::SqlitePool;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Product(u64, String);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct User(String);

struct Draft {
    id: u64,
    shelf: u32,
    name: String,
}

struct Users {
    db: Pool,
    caches: CacheManager,
}

#[cacheable(cache = "rates", ttl = "30s")]
async fn rate(from: &str, to: &str) -> anyhow::Result<f64> {
    anyhow::ensure!(from != to, "one currency");
    Ok(f64::from(u32::try_from(run())?))
}

#[cacheable(cache = "products", key = (tenant, id))]
async fn product(db: &Pool, tenant: &str, id: u64) -> sqlx::Result<Option<Product>> {
    let query = sqlx::query_as("SELECT id, name FROM products WHERE tenant = ? AND id = ?");
    let query = query.bind(tenant).bind(id.cast_signed());
    Ok(query
        .fetch_optional(db)
        .await?
        .map(|(id, name)| Product(id, name)))
}

#[cacheable(cache = "listings", key = (tenant, shelf, page), tags = [("shelf", tenant, shelf)])]
async fn listing(db: &Pool, tenant: &str, shelf: u32, page: u32) -> sqlx::Result<Vec<Product>> {
    let sql = "SELECT id, name FROM products WHERE tenant = ? AND shelf = ? LIMIT 9 OFFSET 9 * ?";
    let query = sqlx::query_as(sql).bind(tenant).bind(shelf).bind(page);
    let rows = query.fetch_all(db).await?.into_iter();
    Ok(rows.map(|(id, name)| Product(id, name)).collect())
}

#[cache_put(cache = "products", key = (tenant, draft.id))]
#[cache_evict(tags = [("shelf", tenant, draft.shelf)])]
async fn save(db: &Pool, tenant: &str, draft: Draft) -> sqlx::Result<Product> {
    let query = sqlx::query("REPLACE INTO products VALUES (?, ?, ?, ?)").bind(tenant);
    let query = query.bind(draft.id.cast_signed()).bind(draft.shelf);
    query.bind(&draft.name).execute(db).await?;
    Ok(Product(draft.id, draft.name))
}

#[cache_evict(cache = "products", key = (tenant, id))]
#[cache_evict(cache = "listings", all)]
async fn delete(db: &Pool, tenant: String, id: u64) -> sqlx::Result<()> {
    let query = sqlx::query("DELETE FROM products WHERE tenant = ? AND id = ?");
    query
        .bind(tenant)
        .bind(id.cast_signed())
        .execute(db)
        .await?;
    Ok(())
}

impl Users {
    #[cacheable(cache = "users", key = id, manager = self.caches, not_found = sqlx::Error::RowNotFound)]
    async fn user(&self, id: u64) -> sqlx::Result<User> {
        let query = sqlx::query_scalar("SELECT name FROM users WHERE id = ?");
        let name = query.bind(id.cast_signed()).fetch_one(&self.db).await?;
        Ok(User(name))
    }
}

async fn database() -> Pool {
    let pool = SqlitePoolOptions::new().max_connections(1);
    let db = pool.connect("sqlite::memory:").await.unwrap();
    let schema = "
        CREATE TABLE products (tenant TEXT, id INT, shelf INT, name TEXT, PRIMARY KEY (tenant, id));
        CREATE TABLE users (id INT, name TEXT);
        INSERT INTO products VALUES ('acme', 7, 1, 'anvil'), ('bolt', 7, 1, 'nut');
        INSERT INTO users VALUES (1, 'ann');";
    behind_the_cache(&db, schema).await;
    db
}

async fn behind_the_cache(db: &Pool, sql: &'static str) {
    sqlx::raw_sql(sql).execute(db).await.unwrap();
}

/// SQLite needs real time, so nothing here may expire or time out.
const PATIENT: &str = "
    store_timeout = '1h'
    defaults = { l1_ttl = '1h', l2_ttl = '1h', negative_ttl = '1h', degraded_ttl = '1h' }";

fn seventh(name: &str) -> Product {
    Product(7, name.to_owned())
}

#[test]
fn a_rate_is_kept_for_its_ttl_under_all_its_arguments() {
    stage(async |_| {
        let rate = async |from, to| rate(from, to).await.unwrap().to_string();
        assert_eq!(rate("eur", "usd").await, "1");
        assert_eq!(rate("usd", "eur").await, "2");
        pass(29).await;
        assert_eq!(rate("eur", "usd").await, "1");
        pass(1).await;
        assert_eq!(rate("eur", "usd").await, "3");
    });
}

#[tokio::test]
async fn a_shop_reads_saves_and_deletes() -> anyhow::Result<()> {
    let config = Config::from_toml(PATIENT)?;
    let caches = CacheManager::builder().config(config).build().await?;
    let (db, products) = (database().await, caches.cache::<Product>("products"));
    let test = async {
        for (tenant, name) in [("acme", "anvil"), ("bolt", "nut")] {
            assert_eq!(product(&db, tenant, 7).await?, Some(seventh(name)));
            assert_eq!(listing(&db, tenant, 1, 0).await?, [seventh(name)]);
        }
        let (id, shelf, name) = (7, 1, "axe".to_owned());
        save(&db, "acme", Draft { id, shelf, name }).await?;
        behind_the_cache(&db, "UPDATE products SET name = 'reloaded'").await;
        assert_eq!(product(&db, "acme", 7).await?, Some(seventh("axe")));
        assert_eq!(listing(&db, "acme", 1, 0).await?, [seventh("reloaded")]);
        assert_eq!(listing(&db, "bolt", 1, 0).await?, [seventh("nut")]);

        assert_eq!(products.get(&("acme", 7)).await, Some(seventh("axe")));
        products.evict(&("acme", 7)).await;
        assert_eq!(product(&db, "acme", 7).await?, Some(seventh("reloaded")));

        delete(&db, "acme".to_owned(), 7).await?;
        assert_eq!(product(&db, "acme", 7).await?, None);
        assert_eq!(product(&db, "bolt", 7).await?, Some(seventh("nut")));
        assert_eq!(listing(&db, "bolt", 1, 0).await?, [seventh("reloaded")]);
        Ok(())
    };
    caches.scope(test).await
}

#[tokio::test]
async fn a_repository_remembers_a_missing_row_but_not_a_failure() {
    let (db, caches) = (
        database().await,
        manager(PATIENT, &MemoryStore::new()).await,
    );
    let users = Users { db, caches };
    assert_eq!(users.user(1).await.unwrap().0, "ann");
    assert!(matches!(users.user(2).await, Err(sqlx::Error::RowNotFound)));

    behind_the_cache(&users.db, "DROP TABLE users").await;
    assert_eq!(users.user(1).await.unwrap().0, "ann");
    assert!(matches!(users.user(2).await, Err(sqlx::Error::RowNotFound)));
    for _ in 0..2 {
        assert!(matches!(users.user(3).await, Err(sqlx::Error::Database(_))));
    }
}
