//! The key query runs after its statement, while the caller goes on.

use std::sync::Mutex;
use std::time::Duration;

use cache_core::cacheable;
use cache_postgres_tests::server::Server;
use cache_sqlx::Db;
use futures_util::TryStreamExt;
use futures_util::stream::BoxStream;
use tokio::sync::Notify;

use crate::rig::{Database, Instance, Query};
use crate::rules::SCHEMA;

const AUTHOR: &str = "SELECT u.name FROM posts p JOIN users u ON u.id = p.author WHERE p.id = $1";

/// The key query begins once the rows are dropped, which is after the `gates`.
#[cacheable(cache = "authors", key = post)]
async fn author(
    db: &Db,
    post: i32,
    gates: Option<&(Notify, Notify)>,
) -> anyhow::Result<Option<String>> {
    let mut rows = sqlx::query_scalar(AUTHOR).bind(post).fetch(db);
    let name = rows.try_next().await;
    if let Some((has_read, may_end)) = gates {
        has_read.notify_one();
        may_end.notified().await;
    }
    Ok(name?)
}

type Rows<'a> = BoxStream<'a, sqlx::Result<String>>;

#[cacheable(cache = "unfinished", key = ())]
async fn unfinished<'a>(db: &'a Db, kept: &Mutex<Vec<Rows<'a>>>) -> sqlx::Result<Option<String>> {
    let mut rows = sqlx::query_scalar(AUTHOR).bind(1).fetch(db);
    let name = rows.try_next().await;
    kept.lock().unwrap().push(rows);
    name
}

/// The key query waits until the transaction ends.
async fn miss_with_key_query_held(
    database: &Database,
    Instance { caches, db }: &Instance,
    post: i32,
) -> (anyhow::Result<Option<String>>, sqlx::PgTransaction<'static>) {
    // The analysis is then no part of the load.
    sqlx::query(AUTHOR).bind(post).execute(db).await.unwrap();
    let gates = (Notify::new(), Notify::new());
    let lock_posts = async {
        gates.0.notified().await;
        let mut transaction = database.pool.begin().await.unwrap();
        sqlx::raw_sql("LOCK posts")
            .execute(&mut *transaction)
            .await
            .unwrap();
        gates.1.notify_one();
        transaction
    };
    tokio::join!(caches.scope(author(db, post, Some(&gates))), lock_posts)
}

/// A claim whose load is not polled is given up after little more than a second.
#[tokio::test]
async fn a_slow_key_query_keeps_its_claim_and_counts_in_the_time_of_the_load() {
    const SLOW: Duration = Duration::from_secs(2);
    let (database, redis) = (Database::start(SCHEMA).await, Server::start());
    let instance = Instance::start(&database.server.url(), Some(&redis.url()), "").await;
    let (_, transaction) = miss_with_key_query_held(&database, &instance, 1).await;
    tokio::time::sleep(SLOW).await;
    transaction.commit().await.unwrap();
    instance
        .caches
        .scope(author(&instance.db, 1, None))
        .await
        .unwrap();
    assert_eq!(instance.count("authors"), 1);

    // The stored entry has the load's microseconds at this place.
    let took: Vec<u8> = redis.command(&["GETRANGE", "shop:authors:1", "43", "46"]);
    let took = u32::from_be_bytes(took.try_into().unwrap());
    assert!(Duration::from_micros(took.into()) >= SLOW);
}

#[tokio::test]
async fn a_key_query_that_runs_into_the_load_timeout_stores_nothing() {
    let database = Database::start(SCHEMA).await;
    let instance = Instance::start(&database.server.url(), None, "load_timeout = '5s'").await;
    let (_, transaction) = miss_with_key_query_held(&database, &instance, 1).await;
    let unstorable = async || instance.caches.stats().cache("authors").unwrap().unstorable == 1;
    cache_sqlx_tests::eventually("the load gives up", unstorable).await;
    transaction.commit().await.unwrap();
}

#[tokio::test]
async fn a_function_that_cannot_time_out_is_stored_however_slow_its_queries() {
    let database = Database::start(SCHEMA).await;
    let instance = Instance::start(&database.server.url(), None, "load_timeout = '1ms'").await;
    let query = Query::new(
        "SELECT count(*) FROM crowd a, crowd b WHERE a.city < b.city ORDER BY 1 LIMIT 1",
    );
    assert!(instance.loads(&query).await && !instance.loads(&query).await);
}

#[tokio::test]
async fn a_key_query_holds_the_permit_of_its_load() {
    let database = Database::start(SCHEMA).await;
    let config = "[caches.authors]\nmax_concurrent_loads = 1\nmax_wait = '50ms'";
    let instance = Instance::start(&database.server.url(), None, config).await;
    let (_, transaction) = miss_with_key_query_held(&database, &instance, 1).await;
    let second = instance.caches.scope(author(&instance.db, 2, None)).await;
    assert!(second.unwrap_err().is::<cache_core::LoadError>());
    transaction.commit().await.unwrap();
}

#[tokio::test]
async fn a_miss_returns_before_its_key_query_and_a_write_between_the_two_is_noticed() {
    let database = Database::start(SCHEMA).await;
    let instance = database.instance().await;
    let Instance { caches, db } = &instance;
    for (post, write, names, loads) in [
        (1, "UPDATE posts SET title = 'unused'", ["ann", "ann"], 1),
        (
            2,
            "UPDATE posts SET author = 3 WHERE id = 2",
            ["bob", "cy"],
            3,
        ),
    ] {
        let (first, mut transaction) = miss_with_key_query_held(&database, &instance, post).await;
        sqlx::raw_sql(write)
            .execute(&mut *transaction)
            .await
            .unwrap();
        transaction.commit().await.unwrap();
        instance.catch_up().await;
        let second = caches.scope(author(db, post, None)).await;
        assert_eq!([first, second].map(|it| it.unwrap().unwrap()), names);
        assert_eq!(instance.count("authors"), loads);
    }

    // The call after a miss is a hit, although the value was not yet stored when it began.
    let hits = || caches.stats().cache("authors").unwrap().l1_hits;
    let before = hits();
    caches.scope(author(db, 2, None)).await.unwrap();
    assert_eq!((hits(), instance.count("authors")), (before + 1, 3));
}

#[tokio::test]
async fn a_value_whose_key_query_has_not_begun_is_not_stored() {
    let database = Database::start(SCHEMA).await;
    let (instance, kept) = (database.instance().await, Mutex::default());
    for _ in 0..2 {
        instance
            .caches
            .scope(unfinished(&instance.db, &kept))
            .await
            .unwrap();
    }
    assert_eq!(instance.count("unfinished"), 2);
}

#[tokio::test]
async fn it_takes_no_join_keys_from_a_scan_without_an_index() {
    let database = Database::start(SCHEMA).await;
    let instance = database.instance().await;
    let sql =
        "SELECT count(u.bio) FROM posts p JOIN users u ON u.id = p.author WHERE p.rank = $1 <- 10";
    instance.read(&Query::new(sql)).await;
    let conditions = &instance.db.statements()[0].conditions;
    assert!(
        conditions.iter().all(|it| it.contains("as a whole")),
        "{conditions:?}"
    );
}
