//! Sends the same requests to a blog with no cache, with hand-written rules, and with `cache-sqlx`.
//!
//! Each run has its own servers, a cold cache and one client. Requests come back to back, unless the
//! run is *paced*: the client then lets each miss be stored first, and so times that miss alone.

mod blog;

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::ensure;
use blog::{Read, Request, Rows, Write};
use cache_core::{CacheManager, Invalidate, cacheable};
use cache_postgres_tests::Postgres;
use cache_postgres_tests::server::Server;
use cache_sqlx::Db;
use cache_sqlx_tests::{connect, manager};
use sqlx::PgPool;

const REQUESTS: usize = 15_000;

enum Service {
    Uncached,
    ByHand,
    Followed(Db),
}

#[derive(Default)]
struct Run {
    /// How long each request took.
    times: Vec<Duration>,
    /// The positions of the reads that ran SQL.
    loads: Vec<usize>,
    /// In a paced run, how long each miss took until it was stored.
    stored: Vec<Duration>,
    writes: Vec<Duration>,
}

#[cacheable(cache = "pages", key = read, tags = |page| [..page.tags.iter().cloned()])]
async fn by_hand(pool: &PgPool, read: Read) -> sqlx::Result<Rows> {
    read.run(pool, true).await
}

#[cacheable(cache = "pages", key = read)]
async fn followed(db: &Db, read: Read) -> sqlx::Result<Rows> {
    read.run(db, false).await
}

impl Service {
    async fn read(&self, caches: &CacheManager, pool: &PgPool, read: Read) -> sqlx::Result<Rows> {
        match self {
            Self::Uncached => read.run(pool, false).await,
            Self::ByHand => caches.scope(by_hand(pool, read)).await,
            Self::Followed(db) => caches.scope(followed(db, read)).await,
        }
    }

    async fn write(&self, caches: &CacheManager, pool: &PgPool, write: Write) -> sqlx::Result<()> {
        if let Self::Followed(db) = self {
            return write.run(db).await;
        }
        write.run(pool).await?;
        if matches!(self, Self::ByHand) {
            write
                .tags()
                .iter()
                .fold(caches.invalidate(), Invalidate::tag)
                .await;
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    BackToBack,
    Paced,
    PacedWithoutRedis,
}

async fn run(
    (write_share, mode): (f64, Mode),
    service: impl AsyncFnOnce(&str, &CacheManager) -> Service,
) -> anyhow::Result<Run> {
    let (postgres, redis) = (
        Postgres::start("fsync = on\nshared_buffers = 128MB"),
        Server::start(),
    );
    let pool = PgPool::connect(&postgres.url()).await?;
    sqlx::raw_sql(include_str!("schema.sql"))
        .execute(&pool)
        .await?;
    let caches = manager(
        (mode != Mode::PacedWithoutRedis)
            .then(|| redis.url())
            .as_deref(),
        "l1_ttl = '1h'",
    )
    .await;
    let service = service(&postgres.url(), &caches).await;
    let (mut run, mut random, mut loaded) =
        (Run::default(), fastrand::Rng::with_seed(1), HashSet::new());
    let count_loads = || caches.stats().cache("pages").map(|it| it.loads);
    for position in 0..REQUESTS {
        let (request, loads_before) = (Request::random(&mut random, write_share), count_loads());
        let began = Instant::now();
        match request {
            Request::Read(read) => _ = service.read(&caches, &pool, read).await?,
            Request::Write(write) => service.write(&caches, &pool, write).await?,
        }
        let took = began.elapsed();
        run.times.push(took);
        match request {
            Request::Write(_) => run.writes.push(took),
            Request::Read(read) if count_loads() != loads_before => {
                run.loads.push(position);
                loaded.insert(read);
                if mode != Mode::BackToBack {
                    service.read(&caches, &pool, read).await?;
                    run.stored.push(began.elapsed());
                }
            }
            Request::Read(_) => {}
        }
    }
    // Rules that miss a write would win on loads.
    for read in loaded {
        let (given, now) = (
            service.read(&caches, &pool, read).await?,
            read.run(&pool, false).await?,
        );
        ensure!(given.rows == now.rows, "{read:?} is stale");
    }
    Ok(run)
}

/// In milliseconds.
fn median(times: impl IntoIterator<Item = Duration>) -> f64 {
    let mut times: Vec<_> = times.into_iter().collect();
    times.sort_unstable();
    times
        .get(times.len() / 2)
        .map_or(f64::NAN, |it| it.as_secs_f64() * 1000.0)
}

#[tokio::main(flavor = "current_thread")]
#[expect(clippy::cast_precision_loss, reason = "the counts are small")]
async fn main() -> anyhow::Result<()> {
    for share in [0.01, 0.05] {
        let with_db = async |url: &str, caches: &CacheManager| {
            Service::Followed(connect(url, None, caches).await)
        };
        let uncached = run((share, Mode::BackToBack), async |_, _| Service::Uncached).await?;
        let by_hand = run((share, Mode::BackToBack), async |_, _| Service::ByHand).await?;
        let followed = run((share, Mode::BackToBack), with_db).await?;
        let paced = run((share, Mode::Paced), with_db).await?;
        let alone = run((share, Mode::PacedWithoutRedis), with_db).await?;
        println!(
            "\n{}% writes | requests/s | loads | median miss / query | until stored | median write",
            share * 100.0
        );
        for (name, run) in [
            ("no cache", &uncached),
            ("by hand", &by_hand),
            ("cache-sqlx", &followed),
            ("the same, paced", &paced),
            ("paced, without Redis", &alone),
        ] {
            // The query's time is that of the same requests with no cache.
            let [miss, query] =
                [run, &uncached].map(|of| median(run.loads.iter().map(|&it| of.times[it])));
            let rate = REQUESTS as f64 / run.times.iter().sum::<Duration>().as_secs_f64();
            let cell = |is_known: bool, text: String| if is_known { text } else { String::new() };
            println!(
                "{name} | {} | {} | {} | {} | {:.2} ms",
                cell(run.stored.is_empty(), format!("{rate:.0}")),
                run.loads.len(),
                cell(
                    !run.loads.is_empty(),
                    format!("{miss:.2} / {query:.2} ms = {:.2}", miss / query)
                ),
                cell(
                    !run.stored.is_empty(),
                    format!("{:.2} ms", median(run.stored.clone()))
                ),
                median(run.writes.clone()),
            );
        }
    }
    Ok(())
}
