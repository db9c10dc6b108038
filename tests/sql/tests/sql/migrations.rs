//! Migrations change results, and the analysis, without a row in the log.

use cache_postgres_tests::server::Server;
use cache_sqlx_tests::eventually;

use crate::rig::{Database, Instance, Query};

const SCHEMA: &str = "
CREATE TABLE a (id int PRIMARY KEY, team int, name text);
CREATE INDEX teams ON a (team);
CREATE TABLE b (LIKE a INCLUDING ALL);
ALTER TABLE a REPLICA IDENTITY FULL;
INSERT INTO a VALUES (1, 1, 'a');
INSERT INTO b VALUES (1, 1, 'b');
CREATE VIEW shown AS SELECT * FROM a;
CREATE FUNCTION mark(text) RETURNS text LANGUAGE sql RETURN $1;
";

#[tokio::test]
async fn a_migration_from_any_writer_reaches_every_instance() {
    let (database, redis) = (Database::start(SCHEMA).await, Server::start());
    let leader = Instance::start(&database.server.url(), Some(&redis.url()), "").await;
    let other = Instance::start(&database.server.url(), Some(&redis.url()), "").await;
    let query = Query::new("SELECT mark(name) FROM shown WHERE team = $1 <- 1");
    let steps = [
        ("DROP INDEX teams", "a"),
        ("CREATE OR REPLACE VIEW shown AS SELECT * FROM b", "b"),
        (
            "CREATE OR REPLACE FUNCTION mark(text) RETURNS text LANGUAGE sql RETURN upper($1)",
            "b",
        ),
        (
            "CREATE TABLE c (LIKE a INCLUDING ALL); INSERT INTO c VALUES (1, 1, 'c'); \
          CREATE OR REPLACE VIEW shown AS SELECT * FROM c",
            "c",
        ),
    ];
    for (step, (migration, table)) in steps.into_iter().enumerate() {
        eventually("it is stored", async || !other.loads(&query).await).await;
        if step % 3 == 0 {
            other.write(migration).await;
        } else {
            database.run(migration).await;
            let wanted = database.read(&query).await;
            eventually(migration, async || other.read(&query).await == wanted).await;
        }
        assert_eq!(
            other.read(&query).await,
            database.read(&query).await,
            "{migration}"
        );
        other
            .write(&format!("UPDATE {table} SET name = name || 'x'"))
            .await;
        let wanted = database.read(&query).await;
        assert_eq!(other.read(&query).await, wanted, "{migration}");
        eventually(migration, async || leader.read(&query).await == wanted).await;
    }

    eventually("it is stored", async || !other.loads(&query).await).await;
    other.write("ALTER TABLE c ENABLE ROW LEVEL SECURITY").await;
    assert!(other.loads(&query).await && other.loads(&query).await);
}
