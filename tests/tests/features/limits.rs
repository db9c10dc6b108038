//! Limits that protect the origin.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use cache_core::{Cache, Errors, LoadError, LoadErrorKind, State};
use cache_tests::rig::{Fault, Fleet, Instance, millis, seconds, timed};
use cache_tests::run_on;
use futures_util::future::{join_all, try_join_all};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

run_on! {
    [local, memory, redis] a_caller_that_cannot_fail_waits_for_its_place,
    [memory] ten_thousand_cold_calls_in_an_outage_keep_to_the_limit,
    [local, memory] past_the_wait_a_caller_gets_the_stale_value_or_is_shed,
    [local, memory] nested_loads_do_not_deadlock_on_the_limit,
    [local, memory] no_second_has_more_loads_than_the_rate,
    [local] callers_that_give_up_use_none_of_the_rate,
    [local, memory] an_origin_that_keeps_failing_is_left_alone_and_then_probed,
}

#[derive(Debug, PartialEq)]
enum Error {
    Shed(LoadErrorKind),
    Down,
    NotFound,
}

fn sheddable(on: &Instance) -> Cache<u64, &'static str, Errors<Error>> {
    let errors = Errors::new().shed(|error: LoadError| Error::Shed(error.kind()));
    on.rows()
        .with_errors(errors.not_found(|| Error::NotFound, |it| *it == Error::NotFound))
}

async fn load(on: &Instance, id: u64, answer: Result<u64, Error>) -> Result<u64, Error> {
    sheddable(on).get_or_load(&id, async || answer).await
}

/// Sends `calls` cold reads, and gives the most loads that ran at once.
async fn peak_of(on: &Instance, calls: u64) -> usize {
    let (running, peak) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let call = |id| {
        let (running, peak) = (Arc::clone(&running), Arc::clone(&peak));
        tokio::spawn(on.read_then(id, async move {
            peak.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
            sleep(millis(2)).await;
            running.fetch_sub(1, SeqCst);
        }))
    };
    try_join_all((0..calls).map(call)).await.unwrap();
    peak.load(SeqCst)
}

async fn a_caller_that_cannot_fail_waits_for_its_place(fleet: Fleet) {
    let a = fleet
        .join("max_concurrent_loads = 4\nmax_wait = '1ms'")
        .await;
    assert!((1..=4).contains(&peak_of(&a, 300).await));
    assert_eq!((fleet.origin.loads(), a.stats().shed), (300, 0));
}

async fn ten_thousand_cold_calls_in_an_outage_keep_to_the_limit(fleet: Fleet) {
    let a = fleet.join("max_concurrent_loads = 16").await;
    a.tap.fail(Fault::Dead);
    a.becomes(State::Down).await;
    assert_eq!(
        (peak_of(&a, 10_000).await, fleet.origin.loads()),
        (16, 10_000)
    );
}

async fn past_the_wait_a_caller_gets_the_stale_value_or_is_shed(fleet: Fleet) {
    let a = fleet
        .join("max_concurrent_loads = 1\nmax_wait = '1s'\nstale_if_error = '1h'")
        .await;
    a.read(1).await;
    a.caches.invalidate().key("rows", &1).soft().await;
    let _occupant = a.hold_read(0).await;
    assert_eq!(load(&a, 1, Ok(2)).await, Ok(1));
    let (shed, waited) = timed(load(&a, 2, Ok(2))).await;
    assert_eq!(
        (shed, a.stats().shed),
        (Err(Error::Shed(LoadErrorKind::Overloaded)), 2)
    );
    assert!((seconds(1)..millis(1010)).contains(&waited));
}

async fn nested_loads_do_not_deadlock_on_the_limit(fleet: Fleet) {
    let a = fleet
        .join("max_concurrent_loads = 2\nmax_wait = '1h'")
        .await;
    let caches = [a.rows(), a.caches.cache("others")];
    // Each cache loads from itself and from the other, and some inner keys are outer ones too.
    let nested = async |id: u64| {
        let (outer, inner) = (
            &caches[usize::from(id.is_multiple_of(2))],
            &caches[usize::from(id.is_multiple_of(3))],
        );
        let load = async || {
            sleep(millis(10)).await;
            inner.get_or_load(&(id + 10), async || 1).await
        };
        outer.get_or_load(&id, load).await
    };
    let (answers, took) = timed(join_all((0..40).map(nested))).await;
    assert_eq!((answers, took < seconds(5)), (vec![1; 40], true));
}

async fn no_second_has_more_loads_than_the_rate(fleet: Fleet) {
    let a = fleet
        .join("max_loads_per_second = 10\nmax_wait = '2500ms'")
        .await;
    let (rows, starts) = (sheddable(&a), Mutex::new(Vec::new()));
    let call = async |id: u64| {
        let load = async || {
            starts.lock().push(Instant::now());
            Ok::<u64, Error>(1)
        };
        rows.get_or_load(&id, load).await
    };
    let answers = join_all((0..100).map(call)).await;
    let shed = Err(Error::Shed(LoadErrorKind::RateLimited));
    assert_eq!(answers.iter().filter(|it| **it == shed).count(), 70);
    assert!(
        starts
            .lock()
            .windows(11)
            .all(|it| it[10] - it[0] >= seconds(1))
    );
}

async fn callers_that_give_up_use_none_of_the_rate(fleet: Fleet) {
    let a = fleet.join("max_loads_per_second = 10").await;
    join_all((0..200).map(|id| tokio::time::timeout(millis(400), a.read(id)))).await;
    assert_eq!(timed(a.read(200)).await, (1, millis(600)));
}

async fn an_origin_that_keeps_failing_is_left_alone_and_then_probed(fleet: Fleet) {
    let a = fleet
        .join("max_load_failures = 3\nretry_interval = '5s'")
        .await;
    let open = Err(Error::Shed(LoadErrorKind::BreakerOpen));
    for id in 10..20 {
        assert_eq!(
            load(&a, id, Err(Error::NotFound)).await,
            Err(Error::NotFound)
        );
    }
    for id in 0..3 {
        assert_eq!(load(&a, id, Err(Error::Down)).await, Err(Error::Down));
    }
    assert_eq!(load(&a, 3, Ok(1)).await, open);
    sleep(seconds(5)).await;
    assert_eq!(
        (
            load(&a, 3, Err(Error::Down)).await,
            &load(&a, 4, Ok(1)).await
        ),
        (Err(Error::Down), &open)
    );
    sleep(seconds(5)).await;
    assert_eq!(
        (load(&a, 3, Ok(1)).await, load(&a, 4, Ok(1)).await),
        (Ok(1), Ok(1))
    );
}

#[test]
fn an_impossible_combination_names_both_settings() {
    for (settings, names) in [
        ("idle_ttl = '1h'\nl2_ttl = '1m'", ["idle_ttl", "l2_ttl"]),
        (
            "l1 = false\nl2 = false\nstale_if_error = '1m'",
            ["stale_if_error", "l2 = false"],
        ),
    ] {
        let error = cache_core::Config::from_toml(&format!("[caches.rows]\n{settings}"));
        let error = error.unwrap_err().to_string();
        assert!(names.iter().all(|name| error.contains(name)), "{error}");
    }
}
