//! A process for the feed's tests to kill.
//!
//! `instance POSTGRES REDIS ROWS` runs the feed, and keeps reading the rows through the cache. To each
//! line of input it answers, in JSON, with the feed's health and the version of every row.
//!
//! `writer POSTGRES FIRST END` changes each of those rows in one short burst, and prints its id. It never
//! evicts, and never returns to a row, so no later write can hide an invalidation that was lost.

use std::time::Duration;

use anyhow::bail;
use cache_core::CacheManager;
use cache_postgres_tests::stock;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::time::sleep;
use tokio_postgres::{Client, NoTls};

const PAUSE: Duration = Duration::from_millis(5);

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["instance", postgres, redis, rows] => instance(postgres, redis, rows.parse()?).await,
        ["writer", postgres, first, end] => {
            write(postgres, first.parse()?..end.parse()?).await;
            Ok(())
        }
        _ => bail!("usage: feed-worker instance POSTGRES REDIS ROWS | writer POSTGRES FIRST END"),
    }
}

async fn connect(postgres: &str) -> Client {
    loop {
        if let Ok((client, connection)) = tokio_postgres::connect(postgres, NoTls).await {
            tokio::spawn(connection);
            return client;
        }
        sleep(10 * PAUSE).await;
    }
}

async fn instance(postgres: &str, redis: &str, rows: i64) -> anyhow::Result<()> {
    let caches = stock::instance(redis).await?;
    let _feed = stock::feed(postgres).start(&caches).await?;
    let mut db = connect(postgres).await;
    let mut requests = BufReader::new(tokio::io::stdin()).lines();
    loop {
        let request = tokio::time::timeout(4 * PAUSE, requests.next_line()).await;
        let versions = read_all(&caches, postgres, &mut db, rows).await;
        match request {
            Ok(Ok(Some(_))) => {
                println!("{}", serde_json::json!([stock::health(&caches), versions]));
            }
            Ok(_) => return Ok(()),
            Err(_) => {}
        }
    }
}

async fn read_all(
    caches: &CacheManager,
    postgres: &str,
    db: &mut Client,
    rows: i64,
) -> Vec<Option<i64>> {
    let mut versions = Vec::new();
    for id in 0..rows {
        versions.push(loop {
            match stock::version(caches, db, id).await {
                Ok(version) => break version,
                Err(_) => *db = connect(postgres).await,
            }
        });
    }
    versions
}

async fn write(postgres: &str, rows: std::ops::Range<i64>) {
    let mut db = connect(postgres).await;
    for id in rows {
        for _ in 0..fastrand::u8(1..=3) {
            let upsert = format!(
                "INSERT INTO stock VALUES ({id}, pg_current_xact_id()::text::int8)
                 ON CONFLICT (id) DO UPDATE SET version = excluded.version"
            );
            let (change, end) = match fastrand::u8(0..6) {
                0 => (format!("DELETE FROM stock WHERE id = {id}"), "COMMIT"),
                1 => (upsert, "ROLLBACK"),
                _ => (upsert, "COMMIT"),
            };
            let begun = db.batch_execute(&format!("BEGIN; {change}")).await;
            sleep(PAUSE).await;
            if begun.and(db.batch_execute(end).await).is_err() {
                db = connect(postgres).await;
            }
        }
        println!("{id}");
    }
}
