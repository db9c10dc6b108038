//! Promise 10: after every write, each cached read of a generated query equals the query itself.
//!
//! `SQL_SEEDS=0..200` searches further.

use crate::generate::{Generator, SCHEMA};
use crate::rig::Database;

const QUERIES: usize = 40;
const WRITES: usize = 30;

#[tokio::test]
async fn no_generated_write_leaves_a_generated_query_stale() {
    let seeds = std::env::var("SQL_SEEDS").unwrap_or("0..3".to_owned());
    let (first, end) = seeds.split_once("..").expect("a range");
    let (mut reads, mut changes, mut loads) = (0, 0, 0);
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let (database, mut generator) = (Database::start(SCHEMA).await, Generator::new(seed));
        let instance = database.instance().await;
        let mut queries = Vec::new();
        for query in (0..QUERIES).map(|_| generator.query()) {
            let rows = instance.read(&query).await;
            assert!(
                !instance.loads(&query).await,
                "seed {seed}: {query:?} is not stored"
            );
            queries.push((query, rows));
        }
        for step in 0..WRITES {
            let write = generator.write();
            if step % 2 == 0 {
                instance.write(&write).await;
            } else {
                database.run(&write).await;
                instance.catch_up().await;
            }
            for (query, earlier) in &mut queries {
                let (cached, now) = tokio::join!(instance.read(query), database.read(query));
                assert_eq!(
                    cached, now,
                    "seed {seed}: after {write}, {query:?} is stale"
                );
                (reads, changes) = (reads + 1, changes + u64::from(*earlier != now));
                *earlier = now;
            }
        }
        loads += instance.count("rows");
    }
    println!("{reads} reads, of which {changes} had changed and {loads} loaded");
    assert!(
        changes > reads / 50,
        "too few results changed to show anything"
    );
    assert!(
        loads < reads / 2,
        "too few reads were hits to show anything"
    );
}
