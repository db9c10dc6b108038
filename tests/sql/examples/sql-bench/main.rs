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
    writes: Vec<Duration>,
    paced: Vec<PacedMiss>,
}

/// A miss, and then the same query twice more, so that all meet the same state of the machine.
struct PacedMiss {
    is_reload: bool,
    returned: Duration,
    stored: Duration,
    query: Duration,
    /// The least that a miss can do: it looks for a key that is not there, and runs the query.
    lookup_and_query: Duration,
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
    let absent = caches.cache::<u8>("absent");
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
                let is_reload = !loaded.insert(read);
                if mode != Mode::BackToBack {
                    service.read(&caches, &pool, read).await?;
                    let (stored, began) = (began.elapsed(), Instant::now());
                    read.run(&pool, false).await?;
                    let (query, began) = (began.elapsed(), Instant::now());
                    absent.get(&position).await;
                    read.run(&pool, false).await?;
                    run.paced.push(PacedMiss {
                        is_reload,
                        returned: took,
                        stored,
                        query,
                        lookup_and_query: began.elapsed(),
                    });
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
        println!(
            "\n{}% writes, paced | query | as ratios to it: miss, reload alone, until stored, lookup and query",
            share * 100.0
        );
        for (name, mode) in [
            ("with Redis", Mode::Paced),
            ("without", Mode::PacedWithoutRedis),
        ] {
            let misses = run((share, mode), with_db).await?.paced;
            let query = median(misses.iter().map(|it| it.query));
            let ratio = |time: fn(&PacedMiss) -> Option<Duration>| {
                let ratios = misses
                    .iter()
                    .filter_map(|it| Some(time(it)?.div_duration_f64(it.query)));
                let mut ratios: Vec<_> = ratios.collect();
                ratios.sort_unstable_by(f64::total_cmp);
                ratios.get(ratios.len() / 2).copied().unwrap_or(f64::NAN)
            };
            println!(
                "{name} | {query:.2} ms | {:.2}, {:.2}, {:.2}, {:.2}",
                ratio(|it| Some(it.returned)),
                ratio(|it| it.is_reload.then_some(it.returned)),
                ratio(|it| Some(it.stored)),
                ratio(|it| Some(it.lookup_and_query)),
            );
        }

        println!("back to back | requests/s | loads | median miss | median write");
        let mode = (share, Mode::BackToBack);
        for (name, run) in [
            ("no cache", run(mode, async |_, _| Service::Uncached).await?),
            ("by hand", run(mode, async |_, _| Service::ByHand).await?),
            ("cache-sqlx", run(mode, with_db).await?),
        ] {
            let rate = REQUESTS as f64 / run.times.iter().sum::<Duration>().as_secs_f64();
            let miss = median(run.loads.iter().map(|&it| run.times[it]));
            let miss = if run.loads.is_empty() {
                String::new()
            } else {
                format!("{miss:.2} ms")
            };
            let (loads, write) = (run.loads.len(), median(run.writes));
            println!("{name} | {rate:.0} | {loads} | {miss} | {write:.2} ms");
        }
    }
    Ok(())
}
