//! Simulated fleets. `HISTORY_SEEDS` picks other seeds: one (`17`) or a range (`0..100000`).

use std::collections::BTreeMap;
use std::ops::Range;
use std::thread;

use cache_tests::history::sim::Run;
use cache_tests::history::{Promise, Tally, Violation};
use parking_lot::Mutex;

const SEEDS: Range<u64> = 0..3_000;

fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("HISTORY_SEEDS").ok()?;
    let number = |text: &str| -> u64 {
        text.parse()
            .expect("HISTORY_SEEDS is a seed, or a range such as 0..1000")
    };
    Some(match text.split_once("..") {
        Some((start, end)) => number(start)..number(end),
        None => number(&text)..number(&text) + 1,
    })
}

/// Runs the seeds on every core. Gives what was checked, and the seeds that failed.
fn run_all(seeds: Range<u64>) -> (Tally, BTreeMap<u64, Violation>) {
    let seeds = Mutex::new(seeds);
    let next = || seeds.lock().next();
    let results = Mutex::<(Tally, BTreeMap<_, _>)>::default();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some(seed) = next() {
                    let run = Run::of(seed);
                    let (tally, failures) = &mut *results.lock();
                    tally.add(&run.tally());
                    failures.extend(run.violation().map(|violation| (seed, violation)));
                }
            });
        }
    });
    results.into_inner()
}

#[test]
fn every_seed_keeps_every_promise() {
    let chosen = chosen_seeds();
    let (tally, failures) = run_all(chosen.clone().unwrap_or(SEEDS));
    if let Some(&first) = failures.keys().next() {
        println!("{}", Run::of(first));
        for (seed, violation) in &failures {
            println!("seed {seed}: {violation}");
        }
        panic!(
            "{} seeds fail. To replay the first, whose history is above:\n\
             HISTORY_SEEDS={first} cargo test -p cache-tests --test history every_seed",
            failures.len()
        );
    }
    println!("{tally:#?}");

    if chosen.is_none() {
        for promise in Promise::ALL {
            let checks = tally.checks.get(&promise).copied().unwrap_or(0);
            assert!(checks > SEEDS.end, "{promise:?} applied {checks} times");
        }
    }
}

#[test]
fn a_seed_gives_the_same_history_twice() {
    let history = |seed| Run::of(seed).to_string();
    for seed in 0..100 {
        let (first, second) = (history(seed), history(seed));
        for (line, pair) in first.lines().zip(second.lines()).enumerate() {
            assert_eq!(pair.0, pair.1, "seed {seed} differs at line {line}");
        }
        assert_eq!(first.len(), second.len());
    }
    assert_ne!(history(0), history(1));
}
