//! Each rule of the analysis, with a write that it must notice or need not. The cases are in `rules.txt`.

use cache_sqlx_tests::eventually;

use crate::rig::{Database, Query};

pub(crate) const SCHEMA: &str = concat!(include_str!("rules.sql"), "CALL reset();");

#[tokio::test]
async fn each_query_notices_the_writes_that_change_it_and_no_others() {
    let database = Database::start(SCHEMA).await;
    let instance = database.instance().await;
    let lines = include_str!("rules.txt").lines();
    let (mut query, mut faults) = (Query::new(""), Vec::new());
    for line in lines.filter(|it| !it.is_empty() && !it.starts_with('#')) {
        let Some((verdict @ ("=" | "!"), write)) = line.split_once(' ') else {
            database.run("CALL reset()").await;
            instance.catch_up().await;
            query = Query::new(line);
            continue;
        };
        let before = instance.read(&query).await;
        let mut check = |holds: bool, fault| {
            faults.extend((!holds).then(|| format!("{fault}: {}\n  {line}", query.sql)));
        };
        check(!instance.loads(&query).await, "not stored");
        database.run(write).await;
        instance.catch_up().await;
        let (has_loaded, now) = (instance.loads(&query).await, database.read(&query).await);
        check(instance.read(&query).await == now, "stale");
        check((before != now) == (verdict == "!"), "wrong case");
        check(verdict == "!" || !has_loaded, "needless load");
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

/// The server may break a tie one way for the statement, and another way for its key query.
#[tokio::test]
async fn a_list_depends_on_every_row_that_another_run_could_have_chosen() {
    let database = Database::start(SCHEMA).await;
    let instance = database.instance().await;
    for sql in [
        "SELECT title FROM posts ORDER BY author LIMIT 1",
        "SELECT title FROM posts ORDER BY author LIMIT 1 OFFSET 1",
        "SELECT title FROM posts LIMIT 1",
        "SELECT DISTINCT ON (author) title FROM posts",
        "SELECT title FROM posts p, (SELECT rank FROM posts LIMIT 1) s WHERE p.rank = s.rank",
        "SELECT title FROM posts WHERE rank = (SELECT (array_agg(rank))[1] FROM posts)",
    ] {
        for id in [1, 4, 4, 1] {
            let query = Query::new(sql);
            instance.read(&query).await;
            instance
                .write(&format!(
                    "UPDATE posts SET title = title || '!' WHERE id = {id}"
                ))
                .await;
            assert!(
                instance.loads(&query).await,
                "{sql} does not depend on {id}"
            );
        }
    }
}

#[tokio::test]
async fn large_statements_and_narrow_rights_cost_only_precision() {
    let rights = "CREATE ROLE app LOGIN REPLICATION; GRANT SELECT ON cards, crowd TO app; \
                  GRANT DELETE ON nothing TO app;";
    let database = Database::start(&[SCHEMA, rights].concat()).await;
    // The owner publishes the tables.
    drop(database.instance().await);
    let instance = crate::rig::Instance::start(&database.server.url_as("app"), None, "").await;
    let list = |count, item: fn(i32) -> String, separator| {
        (1..=count).map(item).collect::<Vec<_>>().join(separator)
    };
    let by_ids = "SELECT a.team, a.city, b.city FROM crowd a JOIN crowd b USING (id) WHERE a.id";
    let queries = [
        format!(
            "{by_ids} IN ({}) <- {}",
            list(120, |it| format!("${it}"), ","),
            list(120, |it| it.to_string(), "; ")
        ),
        format!(
            "{by_ids} = ANY($1) <- {{{}}}",
            list(480, |it| it.to_string(), ",")
        ),
        "SELECT name FROM cards WHERE id = $1 <- 1".to_owned(),
    ];
    for query in queries.map(|it| Query::new(&it)) {
        let before = instance.read(&query).await;
        eventually("it is stored", async || !instance.loads(&query).await).await;
        database.run("UPDATE crowd SET city = city + 1 WHERE id = 120; UPDATE users SET name = name || '!'").await;
        instance.catch_up().await;
        assert_ne!(instance.read(&query).await, before);
    }
}

#[tokio::test]
async fn a_list_of_more_parameters_than_a_function_takes_still_narrows() {
    let database = Database::start(SCHEMA).await;
    let instance = database.instance().await;
    let (parameters, values): (Vec<_>, Vec<_>) = (1..=150)
        .map(|it| (format!("${it}"), it.to_string()))
        .unzip();
    let (parameters, values) = (parameters.join(","), values.join("; "));
    let query = Query::new(&format!(
        "SELECT city FROM crowd WHERE id IN ({parameters}) <- {values}"
    ));
    instance.read(&query).await;
    for (id, loads) in [(151, false), (150, true)] {
        instance
            .write(&format!("UPDATE crowd SET city = -1 WHERE id = {id}"))
            .await;
        assert_eq!(instance.loads(&query).await, loads);
    }
}

#[tokio::test]
async fn a_statement_is_stored_once_its_analysis_is_allowed_again() {
    let rights = "CREATE ROLE app LOGIN REPLICATION; GRANT SELECT ON cities TO app;";
    let database = Database::start(&[SCHEMA, rights].concat()).await;
    drop(database.instance().await);
    let instance = crate::rig::Instance::start(&database.server.url_as("app"), None, "").await;
    let query = Query::new("SELECT name FROM cities WHERE id = 1");
    database
        .run("REVOKE TEMP ON DATABASE postgres FROM PUBLIC")
        .await;
    assert!(instance.loads(&query).await && instance.loads(&query).await);
    database.run("GRANT TEMP ON DATABASE postgres TO app").await;
    eventually("it is stored", async || !instance.loads(&query).await).await;
}
