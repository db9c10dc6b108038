//! Read-your-writes, and transactions.

use std::time::Duration;

use cache_core::{CacheManager, Config, cache_put, cacheable};
use cache_postgres_tests::server::Server;
use cache_redis::RedisStore;
use cache_sqlx::{Connection, Db};
use cache_sqlx_tests::eventually;
use futures_util::StreamExt;

use crate::rig::{Database, Instance, Query};

const SCHEMA: &str = "
CREATE TABLE items (id int PRIMARY KEY, name text);
INSERT INTO items VALUES (1, 'old'), (2, 'other');
CREATE FUNCTION rename(new_name text) RETURNS void LANGUAGE plpgsql
  AS 'BEGIN UPDATE items SET name = new_name WHERE id = 1; END';
";

const NAME: &str = "SELECT name FROM items WHERE id = 1";

#[cacheable(cache = "names", key = ())]
async fn name(db: &Db) -> sqlx::Result<String> {
    sqlx::query_scalar(NAME).fetch_one(db).await
}

#[cacheable(cache = "names", key = ())]
async fn name_in(transaction: &mut Connection) -> sqlx::Result<String> {
    sqlx::query_scalar(NAME).fetch_one(transaction).await
}

#[cache_put(cache = "names", key = ())]
async fn put_name(db: &Db) -> sqlx::Result<String> {
    sqlx::query_scalar("UPDATE items SET name = 'put' WHERE id = 1 RETURNING name")
        .fetch_one(db)
        .await
}

#[cacheable(cache = "snapshots", key = ())]
async fn snapshot(db: &Db) -> sqlx::Result<String> {
    sqlx::query_scalar(NAME)
        .fetch_one(&mut *db.begin().await?)
        .await
}

#[tokio::test]
async fn every_kind_of_write_has_reached_an_instance_that_does_not_lead_when_it_returns() {
    let (database, redis) = (Database::start(SCHEMA).await, Server::start());
    let (url, redis_url, strict) = (database.server.url(), redis.url(), "consistency = 'strict'");
    let leader = Instance::start(&url, Some(&redis_url), strict).await;
    let writer = Instance::start(&url, Some(&redis_url), strict).await;
    let (query, other) = (
        Query::new(NAME),
        Query::new("SELECT name FROM items WHERE id = 2"),
    );
    writer.read(&other).await;
    let check = async |wanted: &str| {
        assert_eq!(writer.read(&query).await, [wanted]);
        assert_eq!(leader.read(&query).await, [wanted], "a strict cache lags");
    };
    check("old").await;
    for (wanted, sql) in [
        ("a", "UPDATE items SET name = 'a' WHERE id = 1"),
        ("b", "SELECT rename('b')"),
        (
            "c",
            "WITH w AS (UPDATE items SET name = 'c' WHERE id = 1) SELECT 1",
        ),
        (
            "d",
            "SET LOCAL synchronous_commit = off; SELECT rename('d')",
        ),
    ] {
        writer.write(sql).await;
        check(wanted).await;
    }

    let script = sqlx::raw_sql("BEGIN; SELECT rename('e'); COMMIT; SELECT 1 / 0");
    script.execute(&writer.db).await.unwrap_err();
    check("e").await;

    let returning = sqlx::query("UPDATE items SET name = 'f' WHERE id = 1 RETURNING id");
    returning.fetch(&writer.db).next().await.unwrap().unwrap();
    check("f").await;

    let mut transaction = writer.db.begin().await.unwrap();
    sqlx::query("SELECT rename('g')")
        .execute(&mut *transaction)
        .await
        .unwrap();
    transaction.commit().await.unwrap();
    check("g").await;
    assert!(
        !writer.loads(&other).await,
        "a write has evicted everything"
    );

    let (count, psql) = (
        Query::new("SELECT count(*)::text FROM items WHERE id = 3"),
        "COPY items (id) FROM PROGRAM 'echo 3'",
    );
    assert_eq!(writer.read(&count).await, ["0"]);
    assert!(
        database
            .server
            .command("psql")
            .args(["-Xqc", psql])
            .status()
            .unwrap()
            .success()
    );
    eventually("the copied row shows", async || {
        writer.read(&count).await == ["1"]
    })
    .await;
}

#[tokio::test]
async fn a_transaction_sees_its_own_writes_and_shares_none() {
    let database = Database::start(SCHEMA).await;
    let instance = database.instance().await;
    let Instance { caches, db } = &instance;
    let elsewhere = async || {
        let Instance { caches, db } = instance.clone();
        tokio::spawn(async move { caches.scope(name(&db)).await.unwrap() })
            .await
            .unwrap()
    };
    assert_eq!(caches.scope(name(db)).await.unwrap(), "old");

    let mut transaction = db.begin().await.unwrap();
    sqlx::query("SELECT rename('new')")
        .execute(&mut *transaction)
        .await
        .unwrap();
    assert_eq!(
        caches.scope(name_in(&mut transaction)).await.unwrap(),
        "new"
    );
    assert_eq!(
        (elsewhere().await, instance.count("names")),
        ("old".to_owned(), 1)
    );
    let moved = caches.clone();
    let moved = tokio::spawn(async move { moved.scope(name_in(&mut transaction)).await.unwrap() });
    assert_eq!(moved.await.unwrap(), "new");
    // That task has dropped it.
    assert_eq!(database.read(&Query::new(NAME)).await, ["old"]);
    assert_eq!(
        (
            caches.scope(name(db)).await.unwrap(),
            instance.count("names")
        ),
        ("old".to_owned(), 1)
    );

    caches.scope(snapshot(db)).await.unwrap();
    caches.scope(put_name(db)).await.unwrap();
    instance.write("SELECT rename('later')").await;
    assert_eq!(caches.scope(snapshot(db)).await.unwrap(), "later");
    assert_eq!(caches.scope(name(db)).await.unwrap(), "later");
}

#[tokio::test]
async fn a_write_is_read_back_without_the_feed_and_without_redis() {
    let (database, redis) = (Database::start(SCHEMA).await, Server::start());
    let config =
        Config::from_toml("namespace = 'shop'\n[defaults]\nttl = '1h'\ndegraded_ttl = '1h'")
            .unwrap();
    let caches = CacheManager::builder()
        .config(config)
        .store(RedisStore::new(redis.url()).unwrap());
    let caches = caches.build().await.unwrap();
    let db = Db::builder(database.server.url()).max_write_wait(Duration::from_millis(100));
    let instance = Instance {
        db: db.connect(&caches).await.unwrap(),
        caches,
    };
    let (query, feed) = (
        Query::new(NAME),
        instance.caches.health().feeds()[0].name().to_owned(),
    );

    database
        .run(&format!("COMMENT ON PUBLICATION {feed} IS 'paused'"))
        .await;
    let slots = Query::new("SELECT FROM pg_replication_slots");
    eventually("the feed has paused", async || {
        database.read(&slots).await.is_empty()
    })
    .await;
    for wanted in ["without the feed", "without Redis"] {
        eventually("it is stored", async || !instance.loads(&query).await).await;
        instance.write(&format!("SELECT rename('{wanted}')")).await;
        assert_eq!(instance.read(&query).await, [wanted]);
        redis.kill();
    }
}
