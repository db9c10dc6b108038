//! A service: three instances read and write skewed keys, of which a tenth fit in L1.

mod contenders;
mod origin;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use cache_benches::bench::Bench;
use cache_benches::cluster::Cluster;
use cache_benches::delay;
use cache_benches::race::{Outcome, SETTLE, is_chosen, median};
use futures_util::future::{join_all, try_join_all};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use rand_distr::Zipf;

use self::contenders::Contender;
use self::origin::Origin;
use crate::OURS;

const L1: u64 = 2_000;
const KEYS: u32 = 20_000;
const INSTANCES: usize = 3;
const TASKS_PER_INSTANCE: usize = 32;
/// Measured, after as many that warm up.
const CALLS: u64 = 50_000;
const ROUNDS: usize = 5;
const ROUND_TRIP: Duration = Duration::from_millis(1);

struct Figures {
    calls_per_second: f64,
    read_p99: Duration,
    write_p99: Duration,
    loads: u64,
    stale_reads: usize,
    /// The most that a read was behind.
    stalest: Duration,
}

/// Makes [`CALLS`] calls, of which the share `writes` are writes.
async fn traffic<C: Contender>(
    instances: &[Arc<C>],
    origin: &Arc<Origin>,
    writes: f64,
    seed: u64,
) -> Figures {
    let zipf = Zipf::new(f64::from(KEYS), 0.99).expect("a distribution");
    let (calls, start) = (Arc::new(AtomicU64::new(0)), Instant::now());
    let task = |number: usize| {
        let instance = Arc::clone(&instances[number % INSTANCES]);
        let (origin, calls) = (Arc::clone(origin), Arc::clone(&calls));
        let mut random = StdRng::seed_from_u64(seed << 32 | number as u64);
        tokio::spawn(async move {
            let (mut reads, mut writes_took, mut stale) = (Vec::new(), Vec::new(), Vec::new());
            while calls.fetch_add(1, SeqCst) < CALLS {
                let id = random.sample(zipf) as u64 - 1;
                if random.random_bool(writes) {
                    let began = Instant::now();
                    origin.write(id, instance.evict(id)).await;
                    writes_took.push(began.elapsed());
                    continue;
                }
                let (returned, began) = (origin.returned(id), Instant::now());
                let version = instance.read(&origin, id).await.version;
                reads.push(began.elapsed());
                if version < returned {
                    stale.push(origin.behind_by(id, version, began));
                }
            }
            [reads, writes_took, stale]
        })
    };
    let tasks = try_join_all((0..INSTANCES * TASKS_PER_INSTANCE).map(task)).await;
    let took = start.elapsed();
    let tasks = tasks.expect("a benchmark");
    let [reads, writes, stale] = [0, 1, 2].map(|kind| {
        let mut all: Vec<_> = tasks.iter().flat_map(|it| it[kind].clone()).collect();
        all.sort_unstable();
        all
    });
    Figures {
        calls_per_second: CALLS as f64 / took.as_secs_f64(),
        read_p99: reads[reads.len() * 99 / 100],
        write_p99: writes[writes.len() * 99 / 100],
        loads: origin.loads.swap(0, SeqCst),
        stale_reads: stale.len(),
        stalest: stale.into_iter().max().unwrap_or_default(),
    }
}

/// Where a round begins.
#[derive(Clone, Copy)]
struct Start {
    /// The share of the calls that are writes.
    writes: f64,
    /// Whether Redis has every key.
    is_warm: bool,
}

/// Runs one round on an empty Redis.
type Round<'a> = &'a dyn Fn(Start) -> Figures;

fn round<C: Contender>(bench: &Bench, start: Start, instance: impl Fn() -> C) -> Figures {
    bench.flush();
    std::thread::sleep(SETTLE);
    let instances: Vec<_> = (0..INSTANCES).map(|_| Arc::new(instance())).collect();
    let origin = Arc::new(Origin::new(KEYS));
    bench.run(async {
        let all: Vec<u64> = (0..KEYS.into()).filter(|_| start.is_warm).collect();
        for ids in all.chunks(500) {
            join_all(ids.iter().map(|&id| instances[0].read(&origin, id))).await;
        }
        traffic(&instances, &origin, start.writes, 1).await;
        let figures = traffic(&instances, &origin, start.writes, 2).await;
        for instance in instances {
            instance.close().await;
        }
        figures
    })
}

/// Has the contenders take turns. The ratios are to the first.
fn compare(setting: &str, is_warm: bool, contenders: &[(&str, Round<'_>)]) {
    for percent in [1, 10] {
        let (title, writes) = (
            format!("{setting}, {percent}% writes"),
            f64::from(percent) / 100.0,
        );
        let chosen = contenders.iter().filter(|it| is_chosen(&title, it.0));
        let mut results: Vec<_> = chosen.map(|it| (it, Vec::new())).collect();
        for _ in 0..ROUNDS {
            for ((_, round), figures) in &mut results {
                figures.push(round(Start { writes, is_warm }));
            }
        }
        let Some((_, baseline)) = results.first() else {
            continue;
        };
        println!(
            "\n{title:<32} calls/s  ratio  read p99, ms  ratio  write p99, ms   loads  stale reads  stalest, ms"
        );
        for ((name, _), figures) in &results {
            let typical = |figure: fn(&Figures) -> f64| median(figures.iter().map(figure));
            let ratio = |figure: fn(&Figures) -> f64| {
                median(
                    figures
                        .iter()
                        .zip(baseline)
                        .map(|(own, base)| figure(own) / figure(base)),
                )
            };
            println!(
                "  {name:<28} {:>9.0} {:>6.2} {:>13.1} {:>6.2} {:>14.1} {:>7} {:>12} {:>12.1}",
                typical(|it| it.calls_per_second),
                ratio(|it| it.calls_per_second),
                typical(|it| it.read_p99.as_secs_f64() * 1e3),
                ratio(|it| it.read_p99.as_secs_f64()),
                typical(|it| it.write_p99.as_secs_f64() * 1e3),
                typical(|it| it.loads as f64),
                typical(|it| it.stale_reads as f64),
                typical(|it| it.stalest.as_secs_f64() * 1e3),
            );
        }
    }
}

pub fn run(bench: &Bench) -> Vec<Outcome> {
    const CACHED: &str = "cached, on Redis";
    let ours_at = |url: &str, more: &str, start| {
        let defaults = format!("l1_max_entries = {L1}\n{more}");
        round(bench, start, || {
            Bench::instance_at(url, bench.runtime.handle(), &defaults)
        })
    };
    let cached_at = |url: &str, start| round(bench, start, || bench.cached(url));
    let (near, far) = (
        bench.redis.url(),
        delay::start(bench.redis.address().to_string(), ROUND_TRIP),
    );
    let (cached, ours) = (|it| cached_at(&near, it), |it| ours_at(&near, "", it));

    compare(
        "A service",
        false,
        &[
            (CACHED, &cached),
            (OURS, &ours),
            ("strict cache-core", &|it| {
                ours_at(&near, "consistency = 'strict'", it)
            }),
            ("multi-tier-cache", &|it| {
                round(bench, it, || bench.multi_tier(L1))
            }),
            ("cachet, in the process", &|it| {
                round(bench, it, || bench.cachet(L1))
            }),
        ],
    );
    compare("A warm Redis", true, &[(CACHED, &cached), (OURS, &ours)]);
    compare(
        "A round trip of 1 ms",
        false,
        &[
            (CACHED, &|it| cached_at(&far, it)),
            (OURS, &|it| ours_at(&far, "", it)),
        ],
    );

    // `cached` cannot use a Cluster, so it stays on the one server.
    let cluster = std::cell::LazyCell::new(Cluster::start);
    let on_cluster = |start| {
        cluster
            .nodes()
            .iter()
            .for_each(|node| node.run(&["FLUSHALL"]));
        ours_at(&cluster.url(), "", start)
    };
    compare(
        "A Cluster",
        false,
        &[("cached, on one server", &cached), (OURS, &on_cluster)],
    );
    Vec::new()
}
