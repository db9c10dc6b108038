//! When entries end.

use std::collections::BTreeSet;
use std::time::Duration;

use cache_core::{Level, with_info};
use cache_tests::rig::{Fleet, Instance, eventually, seconds};
use cache_tests::run_on;

run_on! {
    [local, memory] an_entry_is_fresh_a_nanosecond_before_its_deadline_and_gone_at_it,
    [memory] l1_expires_into_l2_and_never_outlives_it,
    [local, memory] a_negative_entry_has_its_own_ttl,
    [memory] jitter_spreads_deadlines_and_only_shortens_them,
    [memory] a_put_cannot_escape_the_readers_ttl,
    [redis] an_entry_leaves_both_levels_on_real_time,
}

const NANO: Duration = Duration::from_nanos(1);

async fn level(instance: &Instance, id: u64) -> Level {
    with_info(instance.read(id)).await.1.unwrap().level()
}

async fn an_entry_is_fresh_a_nanosecond_before_its_deadline_and_gone_at_it(mut fleet: Fleet) {
    let clock = fleet.stop_clock();
    let a = fleet.join("l1_ttl = '1m'\nl2_ttl = '1m'\njitter = 0").await;
    a.read(1).await;
    clock.advance(seconds(60).saturating_sub(NANO));
    assert_eq!(level(&a, 1).await, Level::L1);
    clock.advance(NANO);
    assert_eq!(level(&a, 1).await, Level::Origin);
}

async fn l1_expires_into_l2_and_never_outlives_it(mut fleet: Fleet) {
    let clock = fleet.stop_clock();
    let [a, b] = fleet
        .join_all("l1_ttl = '30s'\nl2_ttl = '40s'\njitter = 0")
        .await;
    a.read(1).await;
    clock.advance(seconds(30));
    assert_eq!(
        (level(&a, 1).await, level(&b, 1).await),
        (Level::L2, Level::L2)
    );
    clock.advance(seconds(10).saturating_sub(NANO));
    assert_eq!(
        (level(&a, 1).await, level(&b, 1).await),
        (Level::L1, Level::L1)
    );
    clock.advance(NANO);
    assert_eq!((a.peek(1).await, b.peek(1).await), (None, None));
}

async fn a_negative_entry_has_its_own_ttl(mut fleet: Fleet) {
    let clock = fleet.stop_clock();
    let a = fleet.join("negative_ttl = '2s'\njitter = 0").await;
    a.read_with(1, async { Ok(None) }).await.unwrap();
    clock.advance(seconds(2).saturating_sub(NANO));
    assert_eq!(a.read_with(1, async { Ok(Some(1)) }).await, Ok(None));
    clock.advance(NANO);
    assert_eq!(a.read_with(1, async { Ok(Some(1)) }).await, Ok(Some(1)));
}

async fn jitter_spreads_deadlines_and_only_shortens_them(mut fleet: Fleet) {
    fleet.stop_clock();
    let a = fleet.join("l2_ttl = '100s'\njitter = 0.2").await;
    let mut spread = BTreeSet::new();
    for id in 0..1000 {
        let fresh_for = with_info(a.read(id)).await.1.unwrap().fresh_for();
        assert!((seconds(80)..=seconds(100)).contains(&fresh_for));
        spread.insert(fresh_for.as_secs());
    }
    assert!(spread.len() >= 20, "{spread:?}");
}

async fn a_put_cannot_escape_the_readers_ttl(mut fleet: Fleet) {
    let clock = fleet.stop_clock();
    let (writer, reader) = (
        fleet.join("l2_ttl = '1h'").await,
        fleet.join("l2_ttl = '5s'").await,
    );
    writer.save(1, 2).await;
    assert_eq!(reader.peek(1).await, Some(2));
    clock.advance(seconds(5));
    assert_eq!(
        (reader.peek(1).await, writer.peek(1).await),
        (None, Some(2))
    );
}

async fn an_entry_leaves_both_levels_on_real_time(fleet: Fleet) {
    let a = fleet.join("l2_ttl = '200ms'").await;
    a.read(1).await;
    let gone = async || !fleet.server().command::<bool>(&["EXISTS", "shop:rows:1"]);
    eventually("Redis drops the entry", gone).await;
    eventually("L1 frees the entry", async || a.stats().l1_expired == 1).await;
    assert_eq!(level(&a, 1).await, Level::Origin);
}
