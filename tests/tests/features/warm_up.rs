//! Filling a cache before the traffic comes.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use cache_core::WarmupState;
use cache_tests::rig::{Failure, Fleet, millis};
use cache_tests::run_on;
use futures_util::stream;
use parking_lot::Mutex;
use tokio::time::sleep;

run_on! {
    [memory, redis] a_warm_up_loads_in_bounded_batches_and_reports,
    [memory, redis] a_warm_up_never_overwrites_a_newer_write,
    [local] a_warm_up_that_fails_ends_the_wait_for_readiness,
}

async fn a_warm_up_loads_in_bounded_batches_and_reports(fleet: Fleet) {
    let a = fleet.join("").await;
    let reports = Arc::new(Mutex::new(Vec::new()));
    let report = Arc::clone(&reports);
    let warm_up = a.rows().warm_up().batch_size(100).concurrency(2);
    let warm_up = warm_up.on_progress(move |progress| report.lock().push(progress.keys));
    let (readiness, running) = (warm_up.readiness(), AtomicUsize::new(0));
    let load = async |ids: Vec<u64>| {
        assert!(running.fetch_add(1, SeqCst) < 2 && ids.len() == 100);
        assert_eq!(readiness.progress().state, WarmupState::Pending);
        sleep(millis(5)).await;
        running.fetch_sub(1, SeqCst);
        Ok::<_, Failure>(ids.into_iter().step_by(2).map(|id| (id, 1)).collect())
    };
    let (ran, ended) = tokio::join!(warm_up.run(stream::iter(0..500), load), readiness.ended());
    assert_eq!(
        (ran, ended.found, ended.state),
        (Ok(ended), 250, WarmupState::Complete)
    );
    assert_eq!(*reports.lock(), [100, 200, 300, 400, 500]);
    assert_eq!(fleet.in_l2(498).await, Some(1));
}

async fn a_warm_up_never_overwrites_a_newer_write(fleet: Fleet) {
    let [a, b] = fleet.join_all("").await;
    b.save(1, 2).await;
    let load = async |ids: Vec<u64>| {
        let rows: HashMap<_, _> = ids.into_iter().map(|id| (id, 1)).collect();
        tokio::spawn(b.save(2, 2)).await.unwrap();
        Ok::<_, Failure>(rows)
    };
    a.rows()
        .warm_up()
        .run(stream::iter(1..4), load)
        .await
        .unwrap();
    assert_eq!(
        [a.read(1).await, a.read(2).await, a.read(3).await],
        [2, 2, 1]
    );
    assert_eq!(fleet.origin.loads(), 0);
}

async fn a_warm_up_that_fails_ends_the_wait_for_readiness(fleet: Fleet) {
    let warm_up = fleet.join("").await.rows().warm_up();
    let readiness = warm_up.readiness();
    assert_eq!(
        warm_up
            .run(stream::iter(0..5), async |_| Err(Failure))
            .await,
        Err(Failure)
    );
    assert_eq!(readiness.ended().await.state, WarmupState::Aborted);
}
