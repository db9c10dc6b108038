//! A process that flushes to SQLite, through a sink that fails at random.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use anyhow::ensure;
use cache_core::behind::Update;
use cache_tests::rig::seconds;
use sqlx::SqlitePool;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use tokio::io::{AsyncBufReadExt, BufReader, stdin};

use crate::Handles;

/// `updates` counts by how many rows they changed: 0 is a repeat.
const SCHEMA: &str = "
    CREATE TABLE seen (id INTEGER PRIMARY KEY, value INTEGER, sequence INTEGER);
    CREATE TABLE views (id INTEGER PRIMARY KEY, value INTEGER, sequence INTEGER);
    CREATE TABLE updates (id INTEGER PRIMARY KEY, value INTEGER);
    INSERT INTO updates VALUES (0, 0), (1, 0)";

const SET: &str = "INSERT INTO seen VALUES (?, ?, ?) ON CONFLICT (id) DO UPDATE
    SET value = excluded.value, sequence = excluded.sequence WHERE sequence < excluded.sequence";

const ADD: &str = "INSERT INTO views VALUES (?, ?, ?) ON CONFLICT (id) DO UPDATE
    SET value = value + excluded.value, sequence = excluded.sequence
    WHERE sequence < excluded.sequence";

/// Whether the test is waiting for a moment to kill this process.
static DOOMED: AtomicBool = AtomicBool::new(false);

async fn connect(file: &str) -> SqlitePool {
    let options = SqliteConnectOptions::new()
        .filename(file)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Off)
        .busy_timeout(seconds(60))
        .create_if_missing(true);
    let pool = SqlitePoolOptions::new().max_connections(1);
    pool.connect_with(options).await.unwrap()
}

pub(crate) async fn create(file: &str) -> SqlitePool {
    let pool = connect(file).await;
    sqlx::raw_sql(SCHEMA).execute(&pool).await.unwrap();
    pool
}

pub(crate) async fn run(url: &str, file: &str) {
    let (handles, pool) = (Handles::open(url).await, connect(file).await);
    let sink = |statement| {
        let pool = pool.clone();
        move |batch| flush(pool.clone(), statement, batch)
    };
    handles.seen.flush_to(sink(SET)).unwrap();
    handles.views.flush_to(sink(ADD)).unwrap();
    let mut input = BufReader::new(stdin()).lines();
    while input.next_line().await.unwrap().is_some() {
        DOOMED.store(true, SeqCst);
    }
}

async fn flush(
    pool: SqlitePool,
    statement: &'static str,
    batch: Vec<Update<i64, i64>>,
) -> anyhow::Result<()> {
    let mut transaction = pool.begin().await?;
    let mut counts = [0, 0];
    for update in batch {
        let query = sqlx::query(statement).bind(update.key).bind(update.value);
        let done = query
            .bind(update.sequence)
            .execute(&mut *transaction)
            .await?;
        counts[usize::from(done.rows_affected() > 0)] += 1;
    }
    let tally = sqlx::query("UPDATE updates SET value = value + IIF(id = 0, ?, ?)");
    let tally = tally.bind(counts[0]).bind(counts[1]);
    tally.execute(&mut *transaction).await?;

    hazard(fastrand::u8(..4) == 0).await?;
    transaction.commit().await?;
    hazard(fastrand::u8(..3) == 0).await
}

async fn hazard(may_stall: bool) -> anyhow::Result<()> {
    if may_stall && DOOMED.load(SeqCst) {
        println!("stalled");
        std::future::pending::<()>().await;
    }
    ensure!(fastrand::u8(..10) > 0, "a random failure");
    Ok(())
}
