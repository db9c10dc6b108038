//! Real sqlx transactions on SQLite.

use std::collections::HashMap;

use cache_core::{cache_evict, cache_put, cacheable, transaction};
use cache_tests::rig::{Fleet, Instance, eventually};
use cache_tests::run_on;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode};
use sqlx::{Connection, Executor, Sqlite, SqliteConnection, SqlitePool, Transaction};
use tempfile::TempDir;

run_on! {
        [redis] other_instances_see_a_price_at_the_commit,
        [redis] an_error_before_the_commit_stores_nothing,
        [redis] a_commit_that_the_database_refuses_stores_nothing,
        [redis] a_savepoint_that_is_rolled_back_stores_nothing,
        [redis] a_transaction_parameter_outside_a_scope_is_logged_once,
        [redis] a_connection_or_an_executor_outside_a_scope_is_logged_and_evicts_again,
        [redis] a_read_in_a_transaction_outside_a_scope_sees_its_writes_and_stores_nothing,
        [memory] a_payment_is_no_database_transaction,
        [redis] autocommit_makes_it_an_ordinary_put,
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
    assert_eq!(in_l2(&fleet).await, None);
    assert_eq!(shop.committed_price().await, 250);
}

async fn a_transaction_parameter_outside_a_scope_is_logged_once(fleet: Fleet) {
    let shop = Shop::open(&fleet).await;
    let mut tx = shop.pool.begin().await.unwrap();
    for cents in [250, 300] {
        shop.reprice(&mut tx, 1, cents).await.unwrap();
    }
    assert_eq!(fleet.logs.count("outside"), 1);
}

async fn update(db: impl Executor<'_, Database = Sqlite>, cents: i64) -> i64 {
    let query = sqlx::query_scalar("UPDATE prices SET cents = ? RETURNING cents");
    query.bind(cents).fetch_all(db).await.unwrap()[0]
}

async fn a_connection_or_an_executor_outside_a_scope_is_logged_and_evicts_again(fleet: Fleet) {
    #[cache_put(cache = "prices", key = 1, manager = on.caches)]
    async fn by_connection(on: &Instance, db: &mut SqliteConnection, cents: i64) -> i64 {
        update(db, cents).await
    }

    #[cache_evict(cache = "prices", key = 1, manager = on.caches)]
    async fn by_executor(
        on: &Instance,
        db: impl Executor<'_, Database = Sqlite>,
        cents: i64,
    ) -> i64 {
        update(db, cents).await
    }

    #[cache_evict(cache = "prices", key = 1, manager = on.caches)]
    async fn by_bound<'a, E>(on: &Instance, db: E, cents: i64) -> i64
    where
        E: sqlx::SqliteExecutor<'a>,
    {
        update(db, cents).await
    }

    let shop = &Shop::open(&fleet).await;
    for (warnings, cents) in [(1, 250), (2, 300), (3, 350)] {
        // Each writer is an instance of its own, since an earlier one goes on repeating its evict.
        let (mut tx, on) = (shop.pool.begin().await.unwrap(), &fleet.join("").await);
        match warnings {
            1 => by_connection(on, &mut tx, cents).await,
            2 => by_executor(on, &mut *tx, cents).await,
            _ => by_bound(on, &mut *tx, cents).await,
        };
        assert_eq!(fleet.logs.count("outside"), warnings);
        // A reader gets in before the commit. It sees no uncommitted price, and caches the old one.
        assert_ne!(shop.committed_price().await, cents);
        tx.commit().await.unwrap();
        let repeats = || on.stats_of("prices").invalidations_queued;
        eventually("the second evict", async || repeats() > 0).await;
    }
}

async fn autocommit_makes_it_an_ordinary_put(fleet: Fleet) {
    #[cache_put(cache = "prices", key = 1, autocommit, manager = on.caches)]
    async fn reprice(on: &Instance, db: impl Executor<'_, Database = Sqlite>) -> i64 {
        update(db, 250).await
    }

    let shop = Shop::open(&fleet).await;
    reprice(&shop.instance, &shop.pool).await;
    assert_eq!(
        (in_l2(&fleet).await, fleet.logs.count("outside")),
        (Some(250), 0)
    );
}

async fn a_payment_is_no_database_transaction(fleet: Fleet) {
    struct PaymentTransaction(i64);
    #[derive(serde::Serialize)]
    struct Transaction(i64);
    #[cacheable(cache = "fees", key = payment, manager = on.caches)]
    async fn fee(on: &Instance, payment: &Transaction, cents: i64) -> i64 {
        cents
    }

    #[cache_put(cache = "prices", key = 1, manager = on.caches)]
    async fn record(on: &Instance, payment: &PaymentTransaction) -> i64 {
        payment.0
    }

    let on = &fleet.join("").await;
    record(on, &PaymentTransaction(250)).await;
    fee(on, &Transaction(1), 30).await;
    assert_eq!(fee(on, &Transaction(1), 0).await, 30);
    assert_eq!(in_l2(&fleet).await, Some(250));
}

async fn a_read_in_a_transaction_outside_a_scope_sees_its_writes_and_stores_nothing(fleet: Fleet) {
    type Work = Transaction<'static, Sqlite>;
    async fn select(tx: &mut Work) -> i64 {
        let query = sqlx::query_scalar("SELECT cents FROM prices");
        query.fetch_one(&mut **tx).await.unwrap()
    }
    #[cacheable(cache = "prices", key = 1, manager = on.caches)]
    async fn by_alias(on: &Instance, tx: &mut Work) -> i64 {
        select(tx).await
    }
    #[cacheable(cache = "prices", key = 1, manager = on.caches)]
    async fn by_option(on: &Instance, tx: Option<&mut Work>) -> i64 {
        select(tx.expect("a call without a transaction is a hit")).await
    }
    #[cacheable(cache = "prices", for id in ids, key = id, manager = on.caches)]
    async fn by_batch(on: &Instance, tx: &mut Work, ids: &[i64]) -> HashMap<i64, i64> {
        [(ids[0], select(tx).await)].into()
    }
    #[cache_put(cache = "prices", key = 1, manager = on.caches)]
    async fn save(on: &Instance, tx: &mut Work) -> i64 {
        update(&mut **tx, 300).await
    }

    let shop = Shop::open(&fleet).await;
    let (mut tx, on) = (shop.pool.begin().await.unwrap(), &shop.instance);
    update(&mut *tx, 250).await;
    assert_eq!(by_alias(on, &mut tx).await, 250);
    assert_eq!(by_option(on, Some(&mut tx)).await, 250);
    assert_eq!(by_batch(on, &mut tx, &[1]).await[&1], 250);
    assert_eq!(
        (by_option(on, None).await, in_l2(&fleet).await),
        (100, Some(100))
    );

    let outer = on.caches.cache::<i64>("totals");
    assert_eq!(outer.get_or_load(&1, || by_alias(on, &mut tx)).await, 250);
    assert_eq!(outer.get(&1).await, None);
    assert_eq!(
        (
            on.stats_of("prices").bypassed,
            fleet.logs.count("so it is not cached")
        ),
        (4, 3)
    );

    save(on, &mut tx).await;
    assert_eq!(in_l2(&fleet).await, None);
}
