//! The types that columns decode to, and values with several spellings.

use std::fmt::Debug;
use std::sync::Arc;

use cache_postgres::Row;
use cache_postgres_tests::stock;
use parking_lot::Mutex;
use rust_decimal::Decimal;
use uuid::Uuid;

use crate::shop::{EVERYTHING, Shop};

/// The rows that a closure gets for `sql`.
async fn rows_of<R: Row<N> + Debug + Send + 'static, const N: usize>(
    shop: &Shop,
    (table, columns): (&str, [&str; N]),
    sql: &str,
) -> Vec<R> {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let rows = Arc::clone(&seen);
    let feed = shop
        .feed()
        .table(table, columns, move |row: R, invalidate| {
            rows.lock().push(row);
            invalidate
        });
    let feed = shop.lead(feed).await;
    shop.run(sql).await;
    shop.caught_up().await;
    shop.stop(feed).await;
    std::mem::take(&mut *seen.lock())
}

#[tokio::test]
async fn columns_decode_to_the_usual_types() {
    type Row = (i16, u32, i64, String, bool, Uuid, Option<String>, String);
    let shop = Shop::new(
        r#"CREATE DOMAIN amount AS int4; CREATE TYPE mood AS ENUM ('calm');
           CREATE SCHEMA "It's"; CREATE TABLE "It's"."A ""b""; c\" (
             a int2, b amount, c int8, "D d" varchar, e bool, f uuid, g text, h mood);
           ALTER TABLE "It's"."A ""b""; c\" REPLICA IDENTITY FULL"#,
    )
    .await;
    let (table, id) = (r#""It's"."A ""b""; c\""#, Uuid::from_u128(0xab << 64));
    let sql = format!(
        "INSERT INTO {table} VALUES (-1, 2, {}, 'é''\n', true, '{id}', NULL, 'calm');
         UPDATE {table} SET e = false, g = ''",
        i64::MAX,
    );
    let followed = (
        r#"It's.A "b"; c\"#,
        ["a", "b", "c", "D d", "e", "f", "g", "h"],
    );
    let row = |e, g| {
        (
            -1,
            2,
            i64::MAX,
            "é'\n".to_owned(),
            e,
            id,
            g,
            "calm".to_owned(),
        )
    };
    let expected = [
        row(true, None),
        row(true, None),
        row(false, Some(String::new())),
    ];
    assert_eq!(rows_of::<Row, 8>(&shop, followed, &sql).await, expected);
}

#[tokio::test]
async fn arrays_dates_times_and_decimals_decode_whatever_the_roles_settings_are() {
    use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};
    use time::{Date, OffsetDateTime, PrimitiveDateTime, Time};

    let shop = Shop::new(
        "CREATE DOMAIN ids AS int4[];
         CREATE TABLE kinds (d date, t time, s timestamp, z timestamptz, n numeric, i ids, w text[]);
         ALTER TABLE kinds REPLICA IDENTITY FULL;
         ALTER ROLE postgres SET DateStyle = 'German'; ALTER ROLE postgres SET TimeZone = 'Etc/GMT+3'",
    )
    .await;
    let sql = r#"INSERT INTO kinds VALUES ('2030-01-02', '03:04:05.000067', '2030-01-02 03:04:05.000067',
        '2030-01-02 05:04:05.000067+02', -1.50, '{1,2}', ARRAY['a "b",', NULL, 'NULL'])"#;
    let times = ("kinds", ["d", "t", "s", "z"]);
    let at = DateTime::from_timestamp(1_893_553_445, 67_000).unwrap();
    let rows =
        rows_of::<(NaiveDate, NaiveTime, NaiveDateTime, DateTime<Utc>), 4>(&shop, times, sql).await;
    assert_eq!(rows, [(at.date_naive(), at.time(), at.naive_utc(), at)]);

    let at = OffsetDateTime::from_unix_timestamp_nanos(1_893_553_445_000_067_000).unwrap();
    let rows =
        rows_of::<(Date, Time, PrimitiveDateTime, OffsetDateTime), 4>(&shop, times, sql).await;
    assert_eq!(
        rows,
        [(at.date(), at.time(), at.date().with_time(at.time()), at)]
    );

    let others = ("kinds", ["n", "i", "w"]);
    let rows = rows_of::<(Decimal, Vec<i64>, Vec<Option<String>>), 3>(&shop, others, sql).await;
    let words = vec![Some(r#"a "b","#.to_owned()), None, Some("NULL".to_owned())];
    assert_eq!(rows[0], (Decimal::new(-15, 1), vec![1, 2], words));

    let feed = shop.feed().table("kinds", ["i"], |_: i64, it| it);
    let error = feed.start(&shop.caches).await.unwrap_err().to_string();
    assert!(
        error.contains("the type ids, which cannot be read as `i64`"),
        "{error}"
    );
}

/// A server that was built without ICU gets a collation that only its catalog calls nondeterministic.
const CASE_BLIND: &str = r#"
DO $$ BEGIN
  CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
EXCEPTION WHEN feature_not_supported THEN
  CREATE COLLATION blind FROM "C";
  UPDATE pg_collation SET collisdeterministic = false WHERE collname = 'blind';
END $$;"#;

#[tokio::test]
async fn a_key_with_several_spellings_goes_in_all_of_them() {
    let id = "a0000000-0000-0000-0000-000000000000";
    let columns = [
        ("char(4)", "ab", "ab"),
        ("citext", "ann", "Ann"),
        ("text COLLATE blind", "ann", "ANN"),
        ("uuid", id, &id.to_uppercase()),
        ("numeric", "1.5", "1.50"),
    ];
    let shop = Shop::new(&format!("CREATE EXTENSION citext; {CASE_BLIND}")).await;
    let mut feed = shop.feed();
    for (index, (kind, ..)) in columns.iter().enumerate() {
        let table = format!("t{index}");
        shop.run(&format!(
            "CREATE TABLE {table} (key {kind}); ALTER TABLE {table} REPLICA IDENTITY FULL"
        ))
        .await;
        feed = feed.table(&table, ["key"], |key: String, it| {
            it.key("names", &key).key("stock", &1)
        });
    }
    let (_feed, names) = (shop.lead(feed).await, shop.caches.cache::<u8>("names"));
    for (index, (kind, stored, typed)) in columns.into_iter().enumerate() {
        names.put(typed, 1).await;
        let sql = format!("INSERT INTO t{index} VALUES ('{stored}')");
        assert_eq!(shop.evicted_by(&sql).await, "stock:1", "{kind}");
        assert_eq!(names.get(typed).await, None, "{kind}");
    }
}

#[tokio::test]
async fn a_closure_that_normalises_evicts_one_key_and_a_tag_with_several_spellings_clears() {
    let shop = Shop::new(
        "CREATE EXTENSION citext;
         CREATE TABLE users (email citext, code char(4), price numeric, PRIMARY KEY (email, code, price));
         CREATE TABLE posts (topics citext[] PRIMARY KEY)",
    )
    .await;
    let feed = shop.feed().table(
        "users",
        ["email", "code", "price"],
        |row: (String, String, Decimal), it| {
            it.key("users", &(row.0.to_lowercase(), row.1.trim_end(), row.2))
        },
    );
    let feed = feed.table("posts", ["topics"], |topics: Vec<String>, it| {
        it.tag(&topics[0])
    });
    let (_feed, users) = (shop.lead(feed).await, shop.caches.cache::<u8>("users"));
    let (ann, bob) = (
        ("ann", "ab", Decimal::new(15, 1)),
        ("bob", "ab", Decimal::ONE),
    );
    users.put(&ann, 1).await;
    users.put(&bob, 1).await;
    let clears = stock::health(&shop.caches).clears();
    assert_eq!(
        shop.evicted_by("INSERT INTO users VALUES ('Ann', 'ab', 1.50)")
            .await,
        ""
    );
    assert_eq!(
        (users.get(&ann).await, users.get(&bob).await),
        (None, Some(1))
    );
    assert_eq!(stock::health(&shop.caches).clears(), clears);
    assert_eq!(
        shop.evicted_by("INSERT INTO posts VALUES ('{rust}')").await,
        EVERYTHING
    );
}

#[tokio::test]
async fn lower_case_is_not_taken_for_the_only_spelling_under_a_collation() {
    let accent_blind = CASE_BLIND.replace("level2", "level1");
    let shop = Shop::new(&format!(
        "{accent_blind} CREATE TABLE users (name text COLLATE blind PRIMARY KEY)"
    ))
    .await;
    let feed = shop.feed().table("users", ["name"], |name: String, it| {
        it.key("users", &name.to_lowercase())
    });
    let (_feed, users) = (shop.lead(feed).await, shop.caches.cache::<u8>("users"));
    users.put("rene", 1).await;
    assert_eq!(
        shop.evicted_by("INSERT INTO users VALUES ('René')").await,
        ""
    );
    assert_eq!(users.get("rene").await, None);
}
