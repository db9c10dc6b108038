//! How soon a commit shows on another instance, and whether the feed keeps up with PostgreSQL.
//!
//! PostgreSQL runs without `fsync`, so that the disk does not hold back the load.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use cache_core::{CacheManager, Invalidate};
use cache_postgres::ChangeFeed;
use cache_postgres_tests::server::Server;
use cache_postgres_tests::{Postgres, peak_memory, stock};
use tokio_postgres::Client;

const ROWS: i64 = 1_000_000;
const CONFIG: &str = "shared_buffers = 512MB\nmax_wal_size = 4GB\nautovacuum = off";
const LOAD_SECONDS: &str = "10";

/// An instance that does not run the feed, and its connection to the database.
struct Observer {
    caches: CacheManager,
    db: Client,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let (postgres, redis) = (Postgres::start(CONFIG), Server::start());
    let observer = Observer {
        caches: stock::instance(&redis.url()).await?,
        db: postgres.connect().await,
    };
    observer.db.batch_execute(&stock::schema(ROWS + 1)).await?;
    let alone = pgbench(&postgres, "off").await?;
    println!("single rows, with no feed: {alone:.0} commits/s");

    let leader = stock::instance(&redis.url()).await?;
    let feed = stock::feed(&postgres.url()).start(&leader).await?;
    let mut delays = Vec::new();
    for _ in 0..1000 {
        delays.push(observer.commit_to_fresh().await?);
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
    delays.sort();
    let (median, p99) = (delays[500], delays[990]);
    println!("commit to fresh, idle: median {median:.2?}, 99th percentile {p99:.2?}");

    for synchronous_commit in ["on", "off"] {
        let rate = pgbench(&postgres, synchronous_commit).await?;
        let behind = observer.commit_to_fresh().await?;
        println!(
            "single rows, synchronous_commit {synchronous_commit}: {rate:.0} commits/s, \
             then {behind:.2?} behind"
        );
    }
    println!(
        "clears so far, with the new slot's: {}",
        stock::health(&leader).clears()
    );
    for (rows, statements) in [(1000, 2000), (ROWS, 1), (ROWS, 4)] {
        bulk(&observer, &leader, rows, statements).await?;
    }

    println!("without `covers`, so that every row is evicted:");
    feed.stop();
    let evict = |id: i64, invalidate: Invalidate| invalidate.key("stock", &id);
    let feed = ChangeFeed::new(postgres.url())?.table("stock", ["id"], evict);
    let _feed = feed.start(&leader).await?;
    bulk(&observer, &leader, ROWS, 1).await?;
    Ok(())
}

/// Updates random rows from four connections, and gives the commits per second.
async fn pgbench(postgres: &Postgres, synchronous_commit: &str) -> anyhow::Result<f64> {
    let script = postgres.folder().join("update.sql");
    let update = "UPDATE stock SET version = version + 1 WHERE id = :id";
    std::fs::write(&script, format!("\\set id random(1, {ROWS})\n{update};"))?;
    let mut command = postgres.command("pgbench");
    command.env(
        "PGOPTIONS",
        format!("-c synchronous_commit={synchronous_commit}"),
    );
    command.args([
        "-n",
        "-M",
        "prepared",
        "-c",
        "4",
        "-j",
        "2",
        "-T",
        LOAD_SECONDS,
        "-f",
    ]);
    command.arg(script);
    let output = tokio::process::Command::from(command).output().await?;
    ensure!(output.status.success(), "pgbench failed: {output:?}");
    let report = String::from_utf8(output.stdout)?;
    let rate = report
        .split("tps = ")
        .nth(1)
        .context("pgbench gave no rate")?;
    Ok(rate.split(' ').next().unwrap_or(rate).parse()?)
}

/// Runs `statements` updates of `rows` rows each, one right after the other.
async fn bulk(
    observer: &Observer,
    leader: &CacheManager,
    rows: i64,
    statements: i64,
) -> anyhow::Result<()> {
    observer.db.batch_execute("VACUUM stock").await?;
    observer.commit_to_fresh().await?;
    let (began, clears) = (Instant::now(), stock::health(leader).clears());
    for turn in 0..statements {
        let first = 1 + turn * rows % ROWS;
        let range = format!("id >= {first} AND id < {first} + {rows}");
        let update = format!("UPDATE stock SET version = version + 1 WHERE {range}");
        observer.db.batch_execute(&update).await?;
    }
    let (took, behind) = (began.elapsed(), observer.commit_to_fresh().await?);
    let clears = stock::health(leader).clears() - clears;
    let memory = peak_memory(std::process::id()) >> 20;
    println!(
        "{statements} x {rows} rows: written in {took:.2?}, then {behind:.2?} behind; \
         {clears} clears; peak memory {memory} MiB"
    );
    Ok(())
}

impl Observer {
    /// Updates the cached row 0, and times how long after the commit a read gives the new version.
    /// The feed keeps the order of commits, so it has then caught up with all earlier ones.
    async fn commit_to_fresh(&self) -> anyhow::Result<Duration> {
        let read = || stock::version(&self.caches, &self.db, 0);
        let old = read().await?;
        let update = "UPDATE stock SET version = version + 1 WHERE id = 0";
        self.db.batch_execute(update).await?;
        let committed = Instant::now();
        while read().await? == old {
            // A timer would round up to a millisecond, and spinning would take the feed's core.
            std::thread::sleep(committed.elapsed() / 100 + Duration::from_micros(50));
        }
        Ok(committed.elapsed())
    }
}
