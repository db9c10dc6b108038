//! Queries together with the other features of a cache.

use std::collections::HashMap;

use cache_core::cacheable;
use cache_postgres_tests::server::Server;
use cache_sqlx::Db;
use cache_sqlx_tests::eventually;
use sqlx::{Postgres, QueryBuilder};
use tokio::sync::Notify;

use crate::rig::{Database, Instance, Query};
use crate::rules::SCHEMA;

#[cacheable(cache = "bios", key = id, tags = ["people"])]
async fn bio(db: &Db, id: i32) -> sqlx::Result<Option<String>> {
    let mut query = QueryBuilder::<Postgres>::new("SELECT bio FROM users WHERE id = ");
    query
        .push_bind(id)
        .build_query_scalar()
        .fetch_optional(db)
        .await
}

#[cacheable(cache = "pages", key = id)]
async fn page(db: &Db, id: i32) -> sqlx::Result<String> {
    let post = sqlx::query_as("SELECT title, author FROM posts WHERE id = $1").bind(id);
    let (title, author): (String, i32) = post.fetch_one(db).await?;
    Ok(format!("{title} by {:?}", bio(db, author).await?))
}

#[cacheable(cache = "bylines", for id in ids, key = ("en", id))]
async fn bylines(db: &Db, ids: Vec<i32>) -> sqlx::Result<HashMap<i32, String>> {
    let sql =
        "SELECT p.id, u.name FROM posts p JOIN users u ON u.id = p.author WHERE p.id = ANY($1)";
    Ok(sqlx::query_as(sql)
        .bind(ids)
        .fetch_all(db)
        .await?
        .into_iter()
        .collect())
}

/// Its second query has the ids of other rows, which can happen to be those of the batch.
#[cacheable(cache = "fans", for id in ids, key = id)]
async fn fans(db: &Db, ids: Vec<i32>) -> sqlx::Result<HashMap<i32, String>> {
    let likes = sqlx::query_as("SELECT post, fan FROM likes WHERE post = ANY($1)").bind(ids);
    let likes: Vec<(i32, i32)> = likes.fetch_all(db).await?;
    let fans: Vec<_> = likes.iter().map(|it| it.1).collect();
    let names = sqlx::query_as("SELECT id, name FROM users WHERE id = ANY($1)").bind(fans);
    let names: HashMap<i32, String> = names.fetch_all(db).await?.into_iter().collect();
    Ok(likes
        .into_iter()
        .map(|(post, fan)| (post, names[&fan].clone()))
        .collect())
}

#[cacheable(cache = "slow", key = ())]
async fn slow(db: &Db, (has_read, may_end): &(Notify, Notify)) -> sqlx::Result<String> {
    let name = sqlx::query_scalar("SELECT name FROM cities WHERE id = 1")
        .fetch_one(db)
        .await;
    has_read.notify_one();
    may_end.notified().await;
    name
}

#[tokio::test]
async fn nested_reads_negative_entries_and_evicts_work_across_a_fleet() {
    let (database, redis) = (Database::start(SCHEMA).await, Server::start());
    let here = Instance::start(&database.server.url(), Some(&redis.url()), "").await;
    let there = Instance::start(&database.server.url(), Some(&redis.url()), "").await;
    let page_on = async |it: &Instance| it.caches.scope(page(&it.db, 1)).await.unwrap();
    let bio_here = async |id| here.caches.scope(bio(&here.db, id)).await.unwrap();

    there.caches.scope(bio(&there.db, 2)).await.unwrap();
    assert_eq!(page_on(&here).await, r#"one by Some("a")"#);
    assert_eq!(
        (page_on(&there).await, there.count("pages")),
        (page_on(&here).await, 0)
    );
    there
        .write("UPDATE users SET bio = 'new' WHERE id = 1")
        .await;
    assert_eq!(page_on(&there).await, r#"one by Some("new")"#);

    assert_eq!(bio_here(9).await, None);
    here.write("INSERT INTO users (id, bio) VALUES (8, 'other')")
        .await;
    let loads = here.count("bios");
    assert_eq!((bio_here(9).await, here.count("bios")), (None, loads));
    here.write("INSERT INTO users (id, bio) VALUES (9, 'late')")
        .await;
    assert_eq!(bio_here(9).await.unwrap(), "late");
    here.caches.invalidate().tag("people").await;
    bio_here(9).await;
    assert_eq!(here.count("bios"), loads + 2);

    let gates = (Notify::new(), Notify::new());
    let overtake = async {
        gates.0.notified().await;
        there
            .write("UPDATE cities SET name = 'Bern' WHERE id = 1")
            .await;
        gates.1.notify_one();
    };
    let (old, ()) = tokio::join!(here.caches.scope(slow(&here.db, &gates)), overtake);
    gates.1.notify_one();
    let new = here.caches.scope(slow(&here.db, &gates)).await;
    assert_eq!([old.unwrap(), new.unwrap()], ["Oslo", "Bern"]);

    let secret = "SELECT id FROM users WHERE name = $1";
    let load = || {
        sqlx::query_scalar::<_, i32>(secret)
            .bind("hunter2")
            .fetch_optional(&here.db)
    };
    here.caches
        .cache::<i32>("logins")
        .get_or_load(&1, load)
        .await
        .unwrap();
    let explained = here.caches.explain("logins", "1").await.unwrap();
    assert!(explained.l2().is_some());
    let keys: Vec<String> = redis.command(&["KEYS", "*"]);
    assert!(keys.iter().any(|it| it.contains("public.users:name")));
    assert!(!keys.concat().to_lowercase().contains("hunter2"));
}

#[tokio::test]
async fn a_key_of_a_batch_depends_on_its_own_rows() {
    let database = Database::start(SCHEMA).await;
    let instance = database.instance().await;
    let Instance { caches, db } = &instance;
    let read = async |ids: &[i32]| caches.scope(bylines(db, ids.to_vec())).await.unwrap();
    read(&[1, 2, 9]).await;
    instance
        .write("UPDATE users SET name = 'rob' WHERE id = 2")
        .await;
    read(&[1, 9]).await;
    assert_eq!(instance.count("bylines"), 1);
    instance.write("INSERT INTO posts VALUES (9, 3)").await;
    let names = read(&[1, 2, 9]).await;
    assert_eq!([&names[&1], &names[&2], &names[&9]], ["ann", "rob", "cy"]);

    caches.scope(fans(db, vec![1, 2])).await.unwrap();
    instance
        .write("UPDATE users SET name = 'bo' WHERE id = 2")
        .await;
    assert_eq!(caches.scope(fans(db, vec![1, 2])).await.unwrap()[&1], "bo");
}

#[tokio::test]
async fn explain_and_the_audit_see_what_an_entry_depends_on() {
    let database = Database::start(SCHEMA).await;
    let instance =
        Instance::start(&database.server.url(), None, "[caches.rows]\naudit = 1.0").await;
    let sql = "SELECT u.name FROM users u, posts p, notes n WHERE u.id = 1 AND p.rank = $1 AND n.post = 1";
    let load = || {
        sqlx::query_scalar::<_, String>(sql)
            .bind(10)
            .fetch_optional(&instance.db)
    };
    // The second call waits until the value is stored, however long that takes.
    let wide = instance.caches.cache::<String>("wide");
    for _ in 0..2 {
        wide.get_or_load(&1, load).await.unwrap();
    }

    let explanation = instance.caches.explain("wide", "1").await.unwrap();
    let rows: Vec<_> = explanation.l1().unwrap().depends_on_rows().collect();
    let statement = format!("The statement {}", instance.db.statements()[0].name);
    assert_eq!(
        rows,
        [
            "public.notes, the rows with the post that it looked for: inserts and deletes",
            "public.posts, every row: inserts and deletes, and updates of rank",
            "public.users, the rows with the id that it looked for: inserts and deletes, and updates of name",
            &format!(
                "{statement} depends on all of public.notes: REPLICA IDENTITY FULL would narrow that"
            ),
            &format!(
                "{statement} depends on all of public.posts: an index on rank would narrow that"
            ),
        ]
    );
    let [report] = &instance.db.statements()[..] else {
        panic!("one statement has run")
    };
    assert_eq!(
        report.conditions[..2],
        [
            "public.users in the result (name)",
            "public.users by id (id)"
        ]
    );
    assert!(
        report.advice[0].ends_with(r#"CREATE INDEX ON public.posts ("rank")"#),
        "{report:?}"
    );

    let query = Query::new("SELECT bio FROM users WHERE id = 1");
    let audits = || instance.caches.stats().cache("rows").unwrap().clone();
    eventually("a hit is audited", async || {
        instance.read(&query).await;
        audits().audits_same > 0
    })
    .await;
    assert_eq!(audits().audits_stale, 0);
}
