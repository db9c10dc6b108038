//! Promise 10 in a fleet, under writers that race the loads, and with the feed's leader killed.
//!
//! Each round ends with its writes, so a lost invalidation or a late fill stays stale until the check.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use cache_postgres_tests::server::Server;
use cache_sqlx_tests::eventually;
use sqlx::{AssertSqlSafe, Executor};

use crate::generate::{Generator, SCHEMA};
use crate::rig::{Database, Instance, Query};

const ROUNDS: u64 = 8;
const WRITES: i32 = 6;

/// Each instance counts in a row of its own, which its readers reach through a join.
const COUNTERS: &str = "
CREATE TABLE owners (id int PRIMARY KEY, counter int);
CREATE TABLE counters (id int PRIMARY KEY, count int);
INSERT INTO owners VALUES (0, 10), (1, 11);
INSERT INTO counters VALUES (10, 0), (11, 0)";

fn count_of(owner: usize) -> Query {
    Query::new(&format!(
        "SELECT count::text FROM owners o JOIN counters c ON c.id = counter WHERE o.id = $1 <- {owner}"
    ))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn racing_writers_and_a_dead_leader_leave_nothing_stale() {
    let (database, redis) = (
        Database::start(&[SCHEMA, COUNTERS].concat()).await,
        Server::start(),
    );
    let (url, redis_url) = (database.server.url(), redis.url());
    let mut leader = database.leader_process(&redis_url).await;
    let instances = [
        Instance::start(&url, Some(&redis_url), "").await,
        Instance::start(&url, Some(&redis_url), "").await,
    ];
    let mut generator = Generator::new(1000);
    let queries = (0..16)
        .map(|_| generator.query())
        .chain([count_of(0), count_of(1)]);
    let queries: Arc<[Query]> = queries.collect();

    for round in 0..ROUNDS {
        let is_over = Arc::new(AtomicBool::new(false));
        let readers = instances
            .clone()
            .map(|it| tokio::spawn(keep_reading(it, queries.clone(), is_over.clone())));
        let writers = [0, 1].map(|owner| {
            let seed = 2 * round + owner as u64;
            tokio::spawn(write_and_read_back(instances[owner].clone(), owner, seed))
        });
        for step in 0..WRITES {
            // Two writers can deadlock, or meet on a key.
            _ = database
                .pool
                .execute(AssertSqlSafe(generator.write()))
                .await;
            if step == WRITES / 2 && round == ROUNDS / 4 {
                leader.kill().unwrap();
            } else if step == WRITES / 2 && round == ROUNDS / 2 {
                database
                    .run("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots")
                    .await;
            }
        }
        for writer in writers {
            writer.await.unwrap();
        }
        is_over.store(true, Relaxed);
        for reader in readers {
            reader.await.unwrap();
        }
        for instance in &instances {
            instance.catch_up().await;
            for query in &*queries {
                assert_eq!(
                    instance.read(query).await,
                    database.read(query).await,
                    "round {round}: {query:?}"
                );
            }
        }
    }
    leader.wait().unwrap();
    let feeds = || {
        instances
            .iter()
            .map(|it| it.caches.health().feeds()[0].clone())
    };
    eventually("another instance leads", async || {
        feeds().any(|it| it.is_leader())
    })
    .await;
    assert!(
        feeds().all(|it| it.clears() == 0),
        "a clear could hide a loss"
    );
    let stats = instances[0].caches.stats();
    assert!(stats.cache("rows").unwrap().l1_hits > 0);
}

async fn keep_reading(instance: Instance, queries: Arc<[Query]>, is_over: Arc<AtomicBool>) {
    while !is_over.load(Relaxed) {
        instance
            .read(&queries[fastrand::usize(..queries.len())])
            .await;
        tokio::time::sleep(std::time::Duration::from_millis(1)).await;
    }
}

async fn write_and_read_back(instance: Instance, owner: usize, seed: u64) {
    let mut generator = Generator::new(seed);
    for _ in 0..WRITES {
        _ = instance.db.execute(AssertSqlSafe(generator.write())).await;
        let raise =
            "UPDATE counters SET count = count + 1 WHERE id = 10 + $1 RETURNING count::text";
        let raise = sqlx::query_scalar(raise).bind(i32::try_from(owner).unwrap());
        let count: String = raise.fetch_one(&instance.db).await.unwrap();
        assert_eq!(instance.read(&count_of(owner)).await, [count]);
    }
}
