//! Sends the same requests to a blog with no cache, with hand-written rules, and with `cache-sqlx`.
//!
//! Each run has its own servers, a cold cache and one client.

mod blog;

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::ensure;
use blog::{Page, Read, Request, Rows, Write};
use cache_core::{CacheManager, Invalidate, cacheable};
use cache_postgres_tests::Postgres;
use cache_postgres_tests::server::Server;
use cache_sqlx::Db;
use cache_sqlx_tests::{connect, manager};
use sqlx::PgPool;

const REQUESTS: u32 = 15_000;

enum Service {
    Uncached,
    ByHand,
    Followed(Db),
}

#[derive(Default)]
struct Run {
    /// The reads that ran SQL.
    loads: Vec<(Page, Duration)>,
    /// The same reads once more, without a cache.
    queries: Vec<(Page, Duration)>,
    writes: Vec<Duration>,
    took: Duration,
    /// The loads of keys that had been loaded before.
    reloads: usize,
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

async fn run(
    (write_share, has_redis): (f64, bool),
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
    let caches = manager(has_redis.then(|| redis.url()).as_deref(), "l1_ttl = '1h'").await;
    let service = service(&postgres.url(), &caches).await;
    let (mut run, mut random, mut loaded) =
        (Run::default(), fastrand::Rng::with_seed(1), HashSet::new());
    let count_loads = || caches.stats().cache("pages").map(|it| it.loads);
    for _ in 0..REQUESTS {
        let (request, loads_before) = (Request::random(&mut random, write_share), count_loads());
        let began = Instant::now();
        match request {
            Request::Read(read) => _ = service.read(&caches, &pool, read).await?,
            Request::Write(write) => service.write(&caches, &pool, write).await?,
        }
        let took = began.elapsed();
        run.took += took;
        match request {
            Request::Write(_) => run.writes.push(took),
            Request::Read(read) if count_loads() != loads_before => {
                let began = Instant::now();
                read.run(&pool, false).await?;
                run.queries.push((read.page, began.elapsed()));
                run.loads.push((read.page, took));
                run.reloads += usize::from(!loaded.insert(read));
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
        let uncached = run((share, true), async |_, _| Service::Uncached).await?;
        let by_hand = run((share, true), async |_, _| Service::ByHand).await?;
        let with_db = async |url: &str, caches: &CacheManager| {
            Service::Followed(connect(url, None, caches).await)
        };
        let followed = run((share, true), with_db).await?;
        let alone = run((share, false), with_db).await?;
        println!(
            "\n{}% writes | requests/s | loads, reloads | median miss / query | median write",
            share * 100.0
        );
        let of = |times: &[(Page, Duration)], page: Option<Page>| {
            median(
                times
                    .iter()
                    .filter(|it| page.is_none_or(|page| it.0 == page))
                    .map(|it| it.1),
            )
        };
        let miss = |run: &Run, page| {
            let (miss, query) = (of(&run.loads, page), of(&run.queries, page));
            format!("{miss:.2} / {query:.2} ms = {:.1}", miss / query)
        };
        for (name, run) in [
            ("no cache", &uncached),
            ("by hand", &by_hand),
            ("cache-sqlx", &followed),
            ("the same without Redis", &alone),
        ] {
            let (rate, write) = (
                f64::from(REQUESTS) / run.took.as_secs_f64(),
                median(run.writes.clone()),
            );
            match run.loads.len() {
                0 => println!("{name} | {rate:.0} | | | {write:.2} ms"),
                loads => println!(
                    "{name} | {rate:.0} | {loads}, {} | {} | {write:.2} ms",
                    run.reloads,
                    miss(run, None)
                ),
            }
        }
        println!(
            "loads, against those by hand: {:.3}",
            followed.loads.len() as f64 / by_hand.loads.len() as f64
        );
        for page in [
            Page::Profile,
            Page::Article,
            Page::Comments,
            Page::Newest,
            Page::ByAuthor,
            Page::Feed,
        ] {
            let count = |run: &Run| run.loads.iter().filter(|it| it.0 == page).count();
            let (own, theirs) = (miss(&followed, Some(page)), miss(&by_hand, Some(page)));
            println!(
                "  {page:?}: {} loads, {own}; by hand {}, {theirs}",
                count(&followed),
                count(&by_hand)
            );
        }
    }
    Ok(())
}
