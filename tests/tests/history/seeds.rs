//! Simulated fleets. `HISTORY_SEEDS` picks other seeds: one (`17`) or a range (`0..100000`).

use std::ops::Range;

use cache_tests::history::sim::Run;
use cache_tests::history::{Promise, Tally};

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

#[test]
fn every_seed_keeps_every_promise() {
    let chosen = chosen_seeds();
    let mut tally = Tally::default();
    for seed in chosen.clone().unwrap_or(SEEDS) {
        let run = Run::of(seed);
        assert!(
            run.violation().is_none(),
            "{run}seed {seed} fails. To replay it:\n\
             HISTORY_SEEDS={seed} cargo test -p cache-tests --test history every_seed"
        );
        tally.add(&run.tally());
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
