//! Real sqlx transactions on SQLite.

use cache_core::{cache_put, cacheable, transaction};
use cache_tests::rig::{Fleet, Instance};
use cache_tests::run_on;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode};
use sqlx::{Connection, Sqlite, SqliteConnection, SqlitePool, Transaction};
use tempfile::TempDir;

run_on! {
        [redis] other_instances_see_a_price_at_the_commit,
        [redis] an_error_before_the_commit_stores_nothing,
        [redis] a_commit_that_the_database_refuses_stores_nothing,
        [redis] a_savepoint_that_is_rolled_back_stores_nothing,
        [redis] a_transaction_parameter_outside_a_scope_is_logged_once,
}

struct Shop {
    instance: Instance,
    pool: SqlitePool,
    _folder: TempDir,
}

impl Shop {
    async fn open(fleet: &Fleet) -> Self {
        let folder = TempDir::new().unwrap();
        let options = SqliteConnectOptions::new()
            .filename(folder.path().join("shop.db"))
            .journal_mode(SqliteJournalMode::Wal)
            .create_if_missing(true);
        let pool = SqlitePool::connect_with(options).await.unwrap();
        let schema = "CREATE TABLE prices (id INTEGER PRIMARY KEY, cents INTEGER);
            CREATE TABLE orders (price REFERENCES prices DEFERRABLE INITIALLY DEFERRED);
            INSERT INTO prices VALUES (1, 100)";
        sqlx::raw_sql(schema).execute(&pool).await.unwrap();
        let shop = Self {
            instance: fleet.join("").await,
            pool,
            _folder: folder,
        };
        assert_eq!(shop.committed_price().await, 100);
        shop
    }

    #[cacheable(cache = "prices", key = id, manager = self.instance.caches)]
    async fn price(&self, db: &mut SqliteConnection, id: i64) -> sqlx::Result<i64> {
        let query = sqlx::query_scalar("SELECT cents FROM prices WHERE id = ?");
        query.bind(id).fetch_one(db).await
    }

    #[cache_put(cache = "prices", key = id, manager = self.instance.caches)]
    async fn reprice(
        &self,
        tx: &mut Transaction<'_, Sqlite>,
        id: i64,
        cents: i64,
    ) -> sqlx::Result<i64> {
        let query = sqlx::query_scalar("UPDATE prices SET cents = ? WHERE id = ? RETURNING cents");
        query.bind(cents).bind(id).fetch_one(&mut **tx).await
    }

    async fn committed_price(&self) -> i64 {
        let mut db = self.pool.acquire().await.unwrap();
        self.price(&mut db, 1).await.unwrap()
    }
}

async fn in_l2(fleet: &Fleet) -> Option<i64> {
    let visitor = fleet.join("").await;
    visitor.caches.cache::<i64>("prices").get(&1).await
}

async fn other_instances_see_a_price_at_the_commit(fleet: Fleet) {
    let (shop, fleet) = (&Shop::open(&fleet).await, &fleet);
    let mut tx = shop.pool.begin().await.unwrap();
    transaction(|effects| async move {
        shop.reprice(&mut tx, 1, 250).await?;
        assert_eq!(shop.price(&mut tx, 1).await?, 250);
        assert_eq!(in_l2(fleet).await, Some(100));
        effects.commit(tx.commit()).await
    })
    .await
    .unwrap();
    assert_eq!(in_l2(fleet).await, Some(250));
    assert_eq!(fleet.logs.count("outside"), 0);
}

async fn an_error_before_the_commit_stores_nothing(fleet: Fleet) {
    let shop = &Shop::open(&fleet).await;
    let result = transaction(|effects| async move {
        let mut tx = shop.pool.begin().await?;
        shop.reprice(&mut tx, 1, 250).await?;
        shop.reprice(&mut tx, 404, 1).await?;
        effects.commit(tx.commit()).await
    })
    .await;
    assert!(matches!(result, Err(sqlx::Error::RowNotFound)));
    assert_eq!(shop.committed_price().await, 100);
}

async fn a_commit_that_the_database_refuses_stores_nothing(fleet: Fleet) {
    let shop = &Shop::open(&fleet).await;
    let result = transaction(|effects| async move {
        let mut tx = shop.pool.begin().await.unwrap();
        shop.reprice(&mut tx, 1, 250).await.unwrap();
        let dangling = sqlx::query("INSERT INTO orders VALUES (404)");
        dangling.execute(&mut *tx).await.unwrap();
        effects.commit(tx.commit()).await
    })
    .await;
    assert!(matches!(result, Err(sqlx::Error::Database(_))));
    assert_eq!(in_l2(&fleet).await, None);
    assert_eq!(shop.committed_price().await, 100);
}

async fn a_savepoint_that_is_rolled_back_stores_nothing(fleet: Fleet) {
    let shop = &Shop::open(&fleet).await;
    transaction(|effects| async move {
        let mut tx = shop.pool.begin().await?;
        shop.reprice(&mut tx, 1, 250).await?;
        let mut savepoint = tx.begin().await?;
        transaction(|effects| async move {
            shop.reprice(&mut savepoint, 1, 1).await?;
            savepoint.rollback().await?;
            effects.rollback();
            Ok::<_, sqlx::Error>(())
        })
        .await?;
        effects.commit(tx.commit()).await
    })
    .await
    .unwrap();
    assert_eq!(in_l2(&fleet).await, Some(250));
}

async fn a_transaction_parameter_outside_a_scope_is_logged_once(fleet: Fleet) {
    let shop = Shop::open(&fleet).await;
    let mut tx = shop.pool.begin().await.unwrap();
    for cents in [250, 300] {
        shop.reprice(&mut tx, 1, cents).await.unwrap();
    }
    assert_eq!(fleet.logs.count("outside"), 1);
}
