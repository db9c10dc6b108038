//! What cannot be followed is returned, and neither stored nor shared.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use cache_core::cacheable;
use cache_sqlx::{ConnectError, Db};
use cache_sqlx_tests::{connect, manager};
use futures_util::future::join_all;
use sqlx::postgres::PgPoolOptions;

use crate::rig::{Database, Instance, Query, rows};

const SCHEMA: &str = "
CREATE TABLE items (id int PRIMARY KEY, name text);
INSERT INTO items VALUES (1, 'public');
CREATE TABLE secrets (LIKE items INCLUDING ALL);
ALTER TABLE secrets ENABLE ROW LEVEL SECURITY;
CREATE VIEW over_secrets AS SELECT * FROM secrets;
CREATE TABLE guarded (id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE guarded_part PARTITION OF guarded DEFAULT;
ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
CREATE TABLE keyless (id int);
INSERT INTO keyless VALUES (1);
CREATE UNLOGGED TABLE unlogged (id int PRIMARY KEY);
CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE child () INHERITS (parent);
CREATE MATERIALIZED VIEW frozen AS SELECT * FROM items;
CREATE SEQUENCE numbers;
CREATE FUNCTION opaque() RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT max(id) FROM items); END';
CREATE FUNCTION clock() RETURNS date IMMUTABLE LANGUAGE sql AS 'SELECT now()::date';
CREATE FUNCTION today() RETURNS date LANGUAGE sql AS $$ SELECT 'today'::date $$;
CREATE FUNCTION late(at timestamptz DEFAULT now()) RETURNS bool LANGUAGE sql RETURN at IS NULL;
CREATE SCHEMA tenant;
CREATE TABLE tenant.items AS SELECT 1 AS id, 'tenant' AS name;
CREATE FUNCTION elsewhere() RETURNS text LANGUAGE sql SET search_path = tenant AS 'SELECT name FROM items';
CREATE ROLE guest LOGIN;
GRANT SELECT ON items TO guest;
";

#[cacheable(cache = "outer", key = ())]
async fn outer(db: &Db, query: &Query) -> sqlx::Result<Vec<String>> {
    rows(db, query).await
}

#[cacheable(cache = "swallowed", key = ())]
async fn swallowed(db: &Db, query: &Query) -> Vec<String> {
    query.run(db).await.unwrap_or_default()
}

#[cacheable(cache = "callers", key = ())]
async fn caller(db: &Db, calls: &AtomicU32) -> sqlx::Result<u32> {
    sqlx::query("SELECT FROM secrets").execute(db).await?;
    Ok(calls.fetch_add(1, SeqCst))
}

#[tokio::test]
async fn a_result_that_depends_on_more_than_followed_rows_is_not_stored() {
    let database = Database::start(SCHEMA).await;
    let instance = database.instance().await;
    let cases = [
        ("SELECT * FROM secrets", "row-level security"),
        ("SELECT * FROM over_secrets", "row-level security"),
        ("SELECT * FROM keyless", "primary key"),
        ("SELECT * FROM unlogged", "cannot be followed"),
        ("SELECT * FROM parent", "cannot be followed"),
        ("SELECT * FROM frozen", "cannot be followed"),
        ("SELECT last_value FROM numbers", "cannot be followed"),
        ("SELECT count(*) FROM pg_class", "cannot be followed"),
        ("SELECT nextval('numbers')", "nextval()"),
        ("SELECT random()", "random()"),
        ("SELECT now()", "now()"),
        ("SELECT clock()", "now()"),
        ("SELECT late()", "now()"),
        ("SELECT current_setting('role')", "current_setting()"),
        ("SELECT current_user", "current role"),
        ("SELECT 'now'::timestamptz", "the time"),
        ("SELECT today()", "the time"),
        ("SELECT $1::date <- today", "casts text"),
        ("SELECT opaque()", "LANGUAGE sql"),
        ("SELECT elsewhere()", "LANGUAGE sql"),
        ("SELECT xmin::text FROM items", "system column"),
        ("SELECT * FROM items FOR SHARE", "locks rows"),
        (
            "SELECT * FROM items TABLESAMPLE SYSTEM (50)",
            "does not know",
        ),
        (
            "WITH w AS (UPDATE items SET id = id RETURNING id) SELECT * FROM w",
            "no plain query",
        ),
    ];
    for (sql, remedy) in cases {
        let query = Query::new(sql);
        let known = instance.db.statements();
        assert!(
            instance.loads(&query).await && instance.loads(&query).await,
            "{sql} is stored"
        );
        let report = instance
            .db
            .statements()
            .into_iter()
            .find(|it| !known.contains(it));
        let refusal = report.and_then(|it| it.refusal).unwrap_or_default();
        assert!(refusal.contains(remedy), "{sql}: {refusal}");
    }
    let unstorable = instance.caches.stats().cache("rows").unwrap().unstorable;
    assert_eq!(unstorable, 2 * cases.len() as u64);
    // Only the check in each load looks at the policies of a partition's root.
    let partition = Query::new("SELECT * FROM guarded_part");
    assert!(instance.loads(&partition).await && instance.loads(&partition).await);
    // The feed has not published the table, on which that would make updates fail.
    instance.write("UPDATE keyless SET id = 2").await;

    let (Instance { caches, db }, secrets) = (&instance, Query::new(cases[0].0));
    let (write, failing) = (
        Query::new("UPDATE items SET id = id"),
        Query::new("SELECT 1 / (id - 1) FROM items"),
    );
    for _ in 0..2 {
        caches.scope(outer(db, &secrets)).await.unwrap();
        caches.scope(swallowed(db, &failing)).await;
    }
    assert!(instance.loads(&write).await && instance.loads(&write).await);
    assert_eq!(
        (instance.count("outer"), instance.count("swallowed")),
        (2, 2)
    );

    let calls = AtomicU32::new(0);
    let answers = caches
        .scope(join_all((0..4).map(|_| caller(db, &calls))))
        .await;
    let mut answers: Vec<_> = answers.into_iter().map(Result::unwrap).collect();
    answers.sort_unstable();
    assert_eq!(answers, [0, 1, 2, 3], "a caller got another's result");

    let other = Instance {
        caches: manager(None, "").await,
        db: db.clone(),
    };
    let items = Query::new("SELECT * FROM items");
    assert!(other.loads(&items).await && other.loads(&items).await);

    for query in [
        failing,
        Query::new("SELECT missing FROM items"),
        Query::new("SELECT * FROM items WHERE id = $1::int <- x"),
    ] {
        let cached = caches.scope(rows(db, &query)).await.unwrap_err();
        let direct = query.run(&database.pool).await.unwrap_err();
        assert_eq!(format!("{cached:?}"), format!("{direct:?}"));
    }
}

#[tokio::test]
async fn nothing_is_stored_from_a_session_that_has_been_changed() {
    let database = Database::start(SCHEMA).await;
    let (url, caches) = (database.server.url(), manager(None, "").await);
    let pool = PgPoolOptions::new()
        .max_connections(1)
        .connect(&url)
        .await
        .unwrap();
    let instance = Instance {
        db: connect(&url, Some(pool.clone()), &caches).await,
        caches,
    };
    let query = |id| Query::new(&format!("SELECT name FROM items WHERE id <> $1 <- {id}"));
    instance.read(&query(0)).await;
    for (id, change) in (2..).zip([
        "SET search_path = tenant",
        "SET ROLE guest",
        "SET TIME ZONE 'Asia/Tokyo'",
        "SET DateStyle = German",
        "CREATE TEMP TABLE items AS SELECT 1 AS id, 'temporary' AS name",
    ]) {
        sqlx::raw_sql(change).execute(&pool).await.unwrap();
        assert!(
            instance.loads(&query(id)).await && instance.loads(&query(id)).await,
            "{change}"
        );
        sqlx::raw_sql("RESET ALL; RESET ROLE; DISCARD TEMP")
            .execute(&pool)
            .await
            .unwrap();
        assert_eq!(instance.read(&query(id)).await, ["public"]);
        assert!(!instance.loads(&query(id)).await);
    }

    database
        .run("REVOKE TEMP ON DATABASE postgres FROM PUBLIC")
        .await;
    let refused = Db::connect(database.server.url_as("guest"), &instance.caches)
        .await
        .unwrap_err();
    assert!(
        refused
            .to_string()
            .ends_with("GRANT TEMPORARY ON DATABASE postgres TO guest;")
    );
    let elsewhere = format!("{}template1", url.trim_end_matches("postgres"));
    let elsewhere = PgPoolOptions::new().connect(&elsewhere);
    let refused = Db::builder(&url)
        .pool(elsewhere.await.unwrap())
        .connect(&instance.caches)
        .await;
    assert!(matches!(refused, Err(ConnectError::OtherDatabase)));
}
