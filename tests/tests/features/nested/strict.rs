//! What is made from a strict read is strict, in a cache that is not.

use cache_core::{Level, cacheable};
use cache_tests::rig::{Fault, Fleet, Hearing, Instance, millis, seconds};
use cache_tests::run_on;
use tokio::time::sleep;

use super::{FOLLOW, answered, can_with, revoke};

run_on! {
    [memory] a_writer_waits_for_an_instance_that_has_only_read_the_outer_entry,
    [memory] without_a_lease_the_outer_entry_is_not_served_from_l1,
}

#[cacheable(cache = "roles", key = id, consistency = "strict", manager = on.caches)]
async fn role(on: &Instance, id: u64) -> u64 {
    on.origin.load(id)
}

async fn can(on: &Instance) -> u64 {
    can_with(on, 1, role(on, 1)).await
}

/// The reader has the outer entry in L1, and has never run code that is strict.
async fn warm(fleet: &Fleet, config: &str) -> [Instance; 2] {
    let [writer, reader] = fleet.join_all(&format!("{FOLLOW}\n{config}")).await;
    can(&writer).await;
    assert_eq!(answered(can(&reader)).await, (1, Level::L2));
    sleep(seconds(3)).await;
    for _ in 0..3 {
        assert_eq!(answered(can(&reader)).await, (1, Level::L1));
    }
    [writer, reader]
}

async fn a_writer_waits_for_an_instance_that_has_only_read_the_outer_entry(fleet: Fleet) {
    let [writer, reader] = &warm(&fleet, "").await;
    reader.tap.hear(Hearing::Lagging);
    revoke(writer, 1).await;
    assert_eq!(can(reader).await, 2);
}

async fn without_a_lease_the_outer_entry_is_not_served_from_l1(fleet: Fleet) {
    let [_writer, reader] = &warm(&fleet, "outage_ttl = '1h'\nstale_if_error = '1h'").await;
    reader.tap.fail(Fault::Dead);
    sleep(millis(2100)).await;
    fleet.origin.commit(1, 2);
    assert_eq!(can(reader).await, 2);
}
