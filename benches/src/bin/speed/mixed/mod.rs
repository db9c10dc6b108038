//! A service: three instances read and write skewed keys, of which a tenth fit in L1.

mod contenders;
mod origin;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use cache_benches::bench::Bench;
use cache_benches::race::{Outcome, SETTLE, is_chosen, median};
use futures_util::future::try_join_all;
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
const ROUNDS: usize = 3;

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

fn round<C: Contender>(bench: &Bench, writes: f64, instance: impl Fn() -> C) -> Figures {
    bench.flush();
    std::thread::sleep(SETTLE);
    let instances: Vec<_> = (0..INSTANCES).map(|_| Arc::new(instance())).collect();
    let origin = Arc::new(Origin::new(KEYS));
    bench.run(async {
        traffic(&instances, &origin, writes, 1).await;
        let figures = traffic(&instances, &origin, writes, 2).await;
        for instance in instances {
            instance.close().await;
        }
        figures
    })
}

pub fn run(bench: &Bench) -> Vec<Outcome> {
    let ours = |more| move || bench.instance(&format!("l1_max_entries = {L1}\n{more}"));
    let strict = "consistency = 'strict'";
    let contenders: [(&str, &dyn Fn(f64) -> Figures); 6] = [
        (OURS, &|it| round(bench, it, ours(""))),
        ("cache-core, strict", &|it| round(bench, it, ours(strict))),
        ("cached, on Redis", &|it| {
            round(bench, it, || bench.cached())
        }),
        ("multi-tier-cache", &|it| {
            round(bench, it, || bench.multi_tier(L1))
        }),
        ("amalgam-cache", &|it| {
            round(bench, it, || bench.amalgam(L1))
        }),
        ("cachet, in the process", &|it| {
            round(bench, it, || bench.cachet(L1))
        }),
    ];
    for percent in [1, 10] {
        let title = format!("A service with {percent}% writes");
        let chosen = contenders.iter().filter(|it| is_chosen(&title, it.0));
        let mut results: Vec<_> = chosen.map(|it| (it, Vec::new())).collect();
        for _ in 0..ROUNDS {
            for ((_, round), figures) in &mut results {
                figures.push(round(f64::from(percent) / 100.0));
            }
        }
        println!(
            "\n{title:<28} calls/s  read p99, ms  write p99, ms     loads  stale reads  stalest, ms"
        );
        for ((name, _), figures) in results {
            let typical = |figure: fn(&Figures) -> f64| median(figures.iter().map(figure));
            println!(
                "  {name:<24} {:>9.0} {:>13.1} {:>14.1} {:>9} {:>12} {:>12.1}",
                typical(|it| it.calls_per_second),
                typical(|it| it.read_p99.as_secs_f64() * 1e3),
                typical(|it| it.write_p99.as_secs_f64() * 1e3),
                typical(|it| it.loads as f64),
                typical(|it| it.stale_reads as f64),
                typical(|it| it.stalest.as_secs_f64() * 1e3),
            );
        }
    }
    Vec::new()
}
