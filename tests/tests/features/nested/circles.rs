//! Loads that read each other's keys do not wait for each other.

use std::collections::HashMap;

use cache_core::cacheable;
use cache_tests::rig::{Fleet, Gate, Instance, seconds, start};
use cache_tests::run_on;
use futures_util::future::BoxFuture;
use tokio::time::{sleep, timeout};

use super::{FOLLOW, can_with};

run_on! {
    [local, memory, redis] a_circle_on_one_instance_ends,
    [memory, redis] so_does_one_through_three_instances,
    [memory] so_does_one_through_the_keys_that_a_batch_leads,
    [memory] a_chain_that_is_no_circle_loads_each_key_once,
}

/// A body that waits at `gate`, and then reads the next of `ring` rows, which reads the next, and so on.
fn ring(
    on: &Instance,
    id: u64,
    size: u64,
    left: u64,
    gate: Option<Gate>,
) -> BoxFuture<'static, u64> {
    let on = on.clone();
    Box::pin(async move {
        let body = async {
            if let Some(gate) = gate {
                gate.pass().await;
            }
            match left {
                0 => 1,
                _ => ring(&on, (id + 1) % size, size, left - 1, None).await,
            }
        };
        can_with(&on, id, body).await
    })
}

/// Each instance begins to load one row of the ring, and only then do the bodies go on.
async fn close_the_ring(instances: &[&Instance]) {
    let (size, mut held) = (instances.len() as u64, Vec::new());
    for (id, on) in (0..).zip(instances) {
        let gate = Gate::default();
        held.push(
            gate.clone()
                .stop(ring(on, id, size, size, Some(gate.clone())))
                .await,
        );
    }
    let ended =
        futures_util::future::join_all(held.into_iter().map(cache_tests::rig::Held::finish));
    // `max_wait` is an hour.
    let values = timeout(seconds(60), ended)
        .await
        .expect("the circle is noticed");
    assert!(values.iter().all(|&it| it == 1));
}

async fn a_circle_on_one_instance_ends(fleet: Fleet) {
    let a = &fleet.join(FOLLOW).await;
    close_the_ring(&[a, a]).await;
}

async fn so_does_one_through_three_instances(fleet: Fleet) {
    let [a, b, c] = &fleet.join_all(FOLLOW).await;
    close_the_ring(&[a, a, b, c]).await;
}

async fn so_does_one_through_the_keys_that_a_batch_leads(fleet: Fleet) {
    #[cacheable(cache = "can", for id in ids, key = id, manager = on.caches)]
    async fn batch(on: Instance, ids: Vec<u64>) -> HashMap<u64, u64> {
        ids.into_iter().map(|id| (id, 1)).collect()
    }

    let (a, gate) = (&fleet.join(FOLLOW).await, Gate::default());
    let second_reads_first = gate
        .clone()
        .stop(ring(a, 1, 2, 1, Some(gate.clone())))
        .await;
    let both = start(batch(a.clone(), vec![0, 1])).await;
    sleep(seconds(1)).await;
    let ended = async { (second_reads_first.finish().await, both.await.unwrap().len()) };
    assert_eq!(timeout(seconds(60), ended).await, Ok((1, 2)));
}

async fn a_chain_that_is_no_circle_loads_each_key_once(fleet: Fleet) {
    let (instances, gate) = (fleet.join_all::<3>(FOLLOW).await, Gate::default());
    let last = gate
        .clone()
        .stop(ring(&instances[2], 2, 3, 0, Some(gate.clone())))
        .await;
    let middle = start(ring(&instances[1], 1, 3, 1, None)).await;
    sleep(seconds(1)).await;
    let first = start(ring(&instances[0], 0, 3, 2, None)).await;
    sleep(seconds(30)).await;
    assert_eq!(
        (
            last.finish().await,
            middle.await.unwrap(),
            first.await.unwrap()
        ),
        (1, 1, 1)
    );
    assert_eq!(instances.map(|it| it.stats_of("can").loads), [1; 3]);
}
