//! The audit: hits that are checked against the origin.

use std::collections::{HashMap, HashSet};
use std::future::pending;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use cache_core::{
    Cache, CacheManager, Level, Settings, State, Value, cacheable, declare_cache, with_info,
};
use cache_tests::rig::{
    Failure, Fault, Fleet, Gate, Hearing, Held, Instance, Op, eventually, millis, seconds, timed,
};
use cache_tests::run_on;
use futures_util::FutureExt;
use futures_util::future::join_all;
use tokio::time::sleep;

run_on! {
    [local, memory, redis] a_right_hit_is_counted_as_such_and_is_still_a_hit,
    [memory, redis] a_forgotten_evict_is_counted_logged_and_evicted_for_the_fleet,
    [local, memory, redis] one_assertion_finds_a_forgotten_evict,
    [memory, redis] a_later_write_does_not_hide_a_stale_hit_from_the_assertion,
    [memory] a_write_that_began_before_the_hit_does_explain_it,
    [memory] the_assertion_refuses_to_pass_without_an_audit,
    [memory] a_key_that_lacks_an_argument_is_found,
    [memory] a_hit_in_l2_and_a_negative_hit_are_audited,
    [memory] a_difference_counts_after_its_entry_has_expired,
    [memory] a_write_on_its_way_is_no_alarm,
    [memory] a_write_during_the_audit_is_no_alarm,
    [memory] an_instance_that_cannot_hear_gives_no_verdict,
    [local] another_order_is_no_alarm_and_that_of_a_list_is_warned_of,
    [memory] an_allowed_stale_answer_is_no_alarm,
    [memory] a_stale_answer_inside_the_body_is_no_alarm,
    [memory] an_inner_entry_that_has_yet_to_hear_of_a_write_is_no_alarm,
    [memory] a_lagging_replica_is_no_alarm,
    [memory] a_hit_under_a_hold_off_is_not_audited,
    [local, memory] a_body_that_fails_hangs_or_panics_leaves_the_hit_alone,
    [local] audits_take_half_of_the_permits_and_give_them_up_to_loads,
    [local] audits_take_a_tenth_of_the_rate,
    [local] a_hit_inside_a_load_with_a_timeout_is_not_audited,
    [local, memory] an_audit_is_not_given_the_entry_that_it_checks,
    [local] nested_audits_check_each_key_once,
    [local] two_ids_with_one_key_need_no_origin,
    [local] a_declared_rule_that_panics_leaves_the_hit_alone,
    [memory] the_assertion_finds_a_forgotten_evict_under_row_versions,
    [local] an_audit_leaves_a_failing_origin_alone,
    [memory] a_function_can_turn_it_off,
    [memory] a_transaction_and_a_get_are_not_audited,
    [memory] a_batch_that_hits_is_audited_in_one_run,
    [memory] a_background_function_does_not_wait_for_its_audit,
}

const ALL: &str = "audit = 1.0";
const WARNING: &str = "an audited hit was stale";

/// Longer than `degraded_ttl` and a heartbeat.
const VERDICT: Duration = seconds(8);

fn audits(on: &Instance) -> (u64, u64) {
    (on.stats().audits_same, on.stats().audits_stale)
}

/// What `assert_fresh` panics with, if it does.
async fn complaint(caches: &CacheManager) -> Option<String> {
    let panic = AssertUnwindSafe(caches.assert_fresh()).catch_unwind().await;
    let panic = panic.err()?;
    let text = panic.downcast_ref::<&str>().map(ToString::to_string);
    text.or_else(|| panic.downcast_ref::<String>().cloned())
}

async fn a_right_hit_is_counted_as_such_and_is_still_a_hit(fleet: Fleet) {
    let a = fleet.join(ALL).await;
    a.read(7).await;
    for _ in 0..3 {
        let (value, info) = with_info(a.read(7)).await;
        assert_eq!((value, info.unwrap().level()), (1, Level::L1));
    }
    a.caches.assert_fresh().await;
    let stats = a.stats();
    assert_eq!((audits(&a), fleet.origin.loads()), ((3, 0), 4));
    assert_eq!((stats.l1_hits, stats.misses, stats.loads), (3, 1, 1));
}

async fn a_forgotten_evict_is_counted_logged_and_evicted_for_the_fleet(fleet: Fleet) {
    let (a, b) = (
        fleet.join("audit = 1\ndegraded_ttl = '2s'").await,
        fleet.join("").await,
    );
    fleet.origin.commit(987_654, 123_456);
    assert_eq!(a.read(987_654).await, b.read(987_654).await);
    fleet.origin.commit(987_654, 2);
    for _ in 0..2 {
        assert_eq!(a.read(987_654).await, 123_456);
    }
    eventually("it is evicted", async || b.read(987_654).await == 2).await;

    assert_eq!(audits(&a), (0, 2));
    let log = fleet.logs.text();
    let line = log.lines().find(|it| it.contains(WARNING)).unwrap();
    for part in ["cache=\"rows\"", "read_with", "age="] {
        assert!(line.contains(part), "{line}");
    }
    assert!(!log.contains("987654") && !log.contains("123456"));
    let metric = r#"cache_audits_total{cache="rows",result="stale"} 2"#;
    assert!(a.caches.prometheus_text().contains(metric));
}

async fn one_assertion_finds_a_forgotten_evict(fleet: Fleet) {
    let a = fleet.join(ALL).await;
    a.read(7).await;
    a.update(7, 2).await;
    assert_eq!((a.read(7).await, a.read(7).await), (2, 2));
    assert_eq!(complaint(&a.caches).await, None);

    fleet.origin.commit(7, 3);
    a.read(7).await;
    let text = complaint(&a.caches).await.unwrap();
    assert!(text.contains("read_with in the cache \"rows\""), "{text}");
    assert_eq!((a.read(7).await, complaint(&a.caches).await), (3, None));
}

async fn a_later_write_does_not_hide_a_stale_hit_from_the_assertion(fleet: Fleet) {
    let [a, b] = fleet.join_all(ALL).await;
    for (id, writer) in (0..8).zip([&a, &b].into_iter().cycle()) {
        a.read(id).await;
        fleet.origin.commit(id, 2);
        assert_eq!(a.read(id).await, 1);
        match id / 2 {
            0 => _ = writer.update(id, 3).await,
            1 => _ = writer.rows().evict(&id).await,
            2 => _ = writer.rows().put(&id, 2).await,
            _ => _ = writer.rows().clear().await,
        }
        assert!(complaint(&a.caches).await.is_some(), "case {id}");
    }
}

async fn a_write_that_began_before_the_hit_does_explain_it(fleet: Fleet) {
    let [a, b] = fleet.join_all(ALL).await;
    for (id, writer) in [(1, &a), (2, &b)] {
        a.read(id).await;
        let committed = writer.tap.hold_request(Op::Write);
        let write = committed.stop(writer.update(id, 2)).await;
        assert_eq!(a.read(id).await, 1);
        write.finish().await;
        writer.update(id, 3).await;
        assert_eq!(complaint(&a.caches).await, None, "case {id}");
    }
}

async fn the_assertion_refuses_to_pass_without_an_audit(fleet: Fleet) {
    let a = fleet.join("audit = 0").await;
    a.read(7).await;
    assert!(complaint(&a.caches).await.unwrap().contains("audit = 1.0"));

    let b = fleet.join("audit = 1\n[caches.rows]\naudit = 'off'").await;
    b.read(7).await;
    b.caches.assert_fresh().await;
}

async fn a_key_that_lacks_an_argument_is_found(fleet: Fleet) {
    #[cacheable(cache = "greetings", key = id, manager = caches)]
    async fn greeting(caches: &CacheManager, id: u64, language: &str) -> String {
        format!("{language} {id}")
    }
    let a = fleet.join(ALL).await;
    greeting(&a.caches, 7, "en").await;
    greeting(&a.caches, 7, "de").await;
    assert!(complaint(&a.caches).await.unwrap().contains("::greeting"));
}

async fn a_hit_in_l2_and_a_negative_hit_are_audited(fleet: Fleet) {
    let [a, b] = fleet.join_all(ALL).await;
    a.read_with(7, async { Ok(None) }).await.unwrap();
    assert_eq!(b.read_with(7, async { Ok(None) }).await, Ok(None));
    assert_eq!((b.stats().l2_hits, audits(&b)), (1, (1, 0)));
    assert_eq!(b.read_with(7, async { Ok(Some(1)) }).await, Ok(None));
    assert!(complaint(&b.caches).await.is_some());
}

async fn a_difference_counts_after_its_entry_has_expired(fleet: Fleet) {
    let a = fleet.join("audit = 1\nttl = '1s'").await;
    a.read(7).await;
    fleet.origin.commit(7, 2);
    a.read(7).await;
    sleep(VERDICT).await;
    assert_eq!(audits(&a), (0, 1));
}

async fn a_write_on_its_way_is_no_alarm(fleet: Fleet) {
    let [a, b] = fleet.join_all(ALL).await;
    let tagged = |on: &Instance| on.rows().with_tag("shelf");
    for (id, writer) in (0..10).zip([&a, &b].into_iter().cycle()) {
        let read = async || {
            tagged(&a)
                .get_or_load(&id, async || fleet.origin.load(id))
                .await
        };
        read().await;
        fleet.origin.commit(id, 2);
        assert_eq!(read().await, 1);
        sleep(seconds(4)).await;
        match id / 2 {
            0 => writer.rows().evict(&id).await,
            1 => writer.rows().put(&id, 2).await,
            2 => writer.caches.invalidate().tag("shelf").await,
            3 => writer.caches.invalidate().key("rows", &id).soft().await,
            _ => writer.rows().clear().await,
        };
        sleep(VERDICT).await;
        assert_eq!(audits(&a), (0, 0), "case {id}");
    }
    assert_eq!(fleet.logs.count(WARNING), 0);
}

async fn a_write_during_the_audit_is_no_alarm(fleet: Fleet) {
    let [a, b] = fleet.join_all(ALL).await;
    a.read(7).await;
    fleet.origin.commit(7, 2);
    let audited = a.hold_read(7).await;
    b.rows().evict(&7).await;
    a.hears(&b).await;
    assert_eq!(audited.finish().await, 1);
    a.caches.assert_fresh().await;
}

async fn an_instance_that_cannot_hear_gives_no_verdict(fleet: Fleet) {
    let [a, b] = fleet
        .join_all("audit = 1\noutage_ttl = '10m'\nl1_ttl = '5m'")
        .await;
    a.read(7).await;
    fleet.origin.commit(7, 2);
    a.read(7).await;
    a.tap.fail(Fault::Dead);
    b.rows().evict(&7).await;
    sleep(VERDICT).await;
    assert_eq!(a.state(), State::Down);
    let loads = fleet.origin.loads();
    assert_eq!((a.read(7).await, fleet.origin.loads()), (1, loads));

    a.tap.heal();
    a.recovers().await;
    sleep(VERDICT).await;
    assert_eq!(audits(&a), (0, 0));
}

async fn another_order_is_no_alarm_and_that_of_a_list_is_warned_of(fleet: Fleet) {
    async fn differs<T: Value>(on: &Instance, name: &str, first: T, second: T) -> bool {
        let cache: Cache<T, _> = on.caches.cache(name);
        cache.get_or_load(&0, async || first).await;
        cache.get_or_load(&0, async || second).await;
        complaint(&on.caches).await.is_some()
    }
    let a = fleet.join(ALL).await;
    let set = || (0..100).collect::<HashSet<u8>>();
    let map = || vec![(0..100).map(|it| (it, set())).collect::<HashMap<u8, _>>()];
    assert!(!differs(&a, "maps", map(), map()).await);
    assert_eq!(a.stats_of("maps").audits_same, 1);

    let pairs = |a: u8, b: u8| HashMap::from([(1, a), (2, b)]);
    assert!(differs(&a, "pairs", pairs(1, 2), pairs(2, 1)).await);
    assert_eq!(fleet.logs.count("only in the order"), 0);
    assert!(!differs(&a, "lists", vec![1, 2], vec![2, 1]).await);
    let slice = |it: [u8; 2]| Box::<[u8]>::from(it);
    assert!(!differs(&a, "slices", slice([1, 2]), slice([2, 1])).await);
    assert_eq!(
        (
            fleet.logs.count("only in the order"),
            a.stats_of("lists").audits_skipped
        ),
        (2, 1)
    );
}

async fn an_allowed_stale_answer_is_no_alarm(fleet: Fleet) {
    let a = fleet
        .join("audit = 1\nttl = '1s'\nstale_while_revalidate = '1m'")
        .await;
    a.read(7).await;
    sleep(seconds(2)).await;
    fleet.origin.commit(7, 2);
    let refresh = a.hold_read(7).await;
    assert_eq!((a.read(7).await, fleet.origin.loads()), (1, 2));
    assert_eq!(refresh.finish().await, 2);
    a.caches.assert_fresh().await;
}

async fn a_stale_answer_inside_the_body_is_no_alarm(fleet: Fleet) {
    let a = fleet
        .join("audit = 1\n[caches.rows]\nttl = '1s'\nstale_if_error = '1m'")
        .await;
    let outer: Cache<u64> = a.caches.cache("outer");
    a.read(7).await;
    sleep(seconds(2)).await;
    outer.put(&7, 2).await;
    let inner = async || {
        a.read_with(7, async { Err(Failure) })
            .await
            .unwrap()
            .unwrap()
    };
    assert_eq!(outer.get_or_load(&7, inner).await, 2);
    assert_eq!(a.stats().stale, 1);
    a.caches.assert_fresh().await;
}

async fn an_inner_entry_that_has_yet_to_hear_of_a_write_is_no_alarm(fleet: Fleet) {
    let [a, b] = fleet.join_all("[caches.outer]\naudit = 1").await;
    let outer = async |on: &Instance| {
        let outer: Cache<u64> = on.caches.cache("outer");
        outer.get_or_load(&7, || on.read(7)).await
    };
    a.read(7).await;
    a.tap.hear(Hearing::Lagging);
    b.update(7, 2).await;
    assert_eq!((outer(&b).await, outer(&a).await), (2, 2));
    a.tap.hear(Hearing::Sound);
    a.caches.assert_fresh().await;
    assert_eq!(a.stats_of("outer").audits_same, 1);
}

async fn a_hit_under_a_hold_off_is_not_audited(fleet: Fleet) {
    let a = fleet.join(ALL).await;
    let hold_off = a.caches.invalidate().key("rows", &7).hold_off(seconds(2));
    hold_off.await;
    a.rows().put(&7, 2).await;
    assert_eq!((a.read(7).await, fleet.origin.loads()), (2, 0));
    a.caches.assert_fresh().await;
}

fn versioned(on: &Instance) -> Cache<u64> {
    on.rows().with_row_version(|version| *version)
}

async fn a_lagging_replica_is_no_alarm(fleet: Fleet) {
    let [a, b] = fleet.join_all(ALL).await;
    versioned(&a).put(&7, 2).await;
    for (on, in_replica) in [(&a, Some(1)), (&a, None), (&b, Some(1))] {
        assert_eq!(
            versioned(on).get_or_load(&7, async || in_replica).await,
            Some(2)
        );
    }
    sleep(VERDICT).await;
    assert_eq!((audits(&a), audits(&b)), ((0, 0), (0, 0)));

    assert_eq!(versioned(&b).get_or_load(&7, async || 3).await, 2);
    sleep(VERDICT).await;
    assert_eq!(audits(&b), (0, 1));
}

async fn the_assertion_finds_a_forgotten_evict_under_row_versions(fleet: Fleet) {
    let [a, b] = fleet.join_all(ALL).await;
    for (id, before, reader) in [(1, None, &a), (2, Some(1), &a), (3, Some(1), &b)] {
        versioned(&a).get_or_load(&id, async || before).await;
        versioned(reader).get_or_load(&id, async || Some(2)).await;
        assert!(complaint(&reader.caches).await.is_some(), "case {id}");
    }
}

async fn a_body_that_fails_hangs_or_panics_leaves_the_hit_alone(fleet: Fleet) {
    let a = fleet.join("audit = 1\nmax_load_failures = 1").await;
    a.read(7).await;
    assert_eq!(a.read_with(7, async { Err(Failure) }).await, Ok(Some(1)));
    assert_eq!(
        a.read_with(7, async { panic!("on purpose") }).await,
        Ok(Some(1))
    );
    assert_eq!(
        timed(a.read_with(7, pending())).await,
        (Ok(Some(1)), seconds(1))
    );
    a.caches.assert_fresh().await;
    assert_eq!((audits(&a), a.stats().load_errors), ((0, 0), 0));

    a.caches
        .reload(fleet.config("audit = 1\nload_timeout = '20ms'"))
        .unwrap();
    assert_eq!(
        timed(a.read_with(7, pending())).await,
        (Ok(Some(1)), millis(20))
    );
}

async fn audits_take_half_of_the_permits_and_give_them_up_to_loads(fleet: Fleet) {
    let a = fleet.join("audit = 1\nmax_concurrent_loads = 4").await;
    a.read(7).await;
    let audits = [a.hold_read(7).await, a.hold_read(7).await];
    assert_eq!(timed(a.read(7)).await, (1, Duration::ZERO));
    assert_eq!((fleet.origin.loads(), a.stats().audits_skipped), (3, 1));
    let (_loads, took) = timed(join_all((10..14).map(|id| a.hold_read(id)))).await;
    assert_eq!((took, a.stats().audits_skipped), (Duration::ZERO, 3));
    assert_eq!(join_all(audits.map(Held::finish)).await, [1, 1]);
}

async fn audits_take_a_tenth_of_the_rate(fleet: Fleet) {
    for (limit, audited) in [(9, 0), (50, 4)] {
        let a = fleet
            .join(&format!("audit = 1\nmax_loads_per_second = {limit}"))
            .await;
        let ((), took) = timed(async {
            for id in [0; 50].into_iter().chain(1..limit - audited) {
                a.read(id).await;
            }
        })
        .await;
        assert_eq!((audits(&a), took), ((audited, 0), Duration::ZERO));
    }
}

async fn a_hit_inside_a_load_with_a_timeout_is_not_audited(fleet: Fleet) {
    let a = fleet
        .join("audit = 1\n[caches.outer]\nload_timeout = '500ms'")
        .await;
    a.read(7).await;
    let outer: Cache<u64> = a.caches.cache("outer");
    let read = outer.get_or_load(&7, || a.read_then(7, sleep(millis(700))));
    assert_eq!(timed(read).await, (1, Duration::ZERO));
}

async fn an_audit_is_not_given_the_entry_that_it_checks(fleet: Fleet) {
    let a = fleet.join(ALL).await;
    let through_itself = || {
        a.read_with(7, async {
            a.peek(8).await;
            Ok(Some(a.read(7).await))
        })
    };
    through_itself().await.unwrap();
    // It is not audited, so the thread remembers it.
    a.peek(7).await;
    fleet.origin.commit(7, 2);
    assert_eq!(through_itself().await, Ok(Some(1)));
    assert!(complaint(&a.caches).await.is_some());
}

async fn nested_audits_check_each_key_once(fleet: Fleet) {
    #[cacheable(cache = "rows", key = n, manager = on.caches)]
    async fn fibonacci(on: &Instance, n: u64) -> u64 {
        on.origin.load(n);
        if n < 2 {
            return n;
        }
        Box::pin(fibonacci(on, n - 1)).await + Box::pin(fibonacci(on, n - 2)).await
    }
    let a = fleet.join(ALL).await;
    assert_eq!(fibonacci(&a, 12).await, 144);
    assert!(fleet.origin.loads() <= 2 * 13, "{}", fleet.origin.loads());
}

async fn two_ids_with_one_key_need_no_origin(fleet: Fleet) {
    #[cacheable(cache = "rows", for id in ids, key = id % 10, manager = on.caches)]
    async fn many(on: &Instance, ids: Vec<u64>) -> Result<HashMap<u64, u64>, Failure> {
        drop(ids);
        Err(Failure)
    }
    let a = fleet.join(ALL).await;
    a.read(7).await;
    assert_eq!(
        many(&a, vec![7, 17]).await,
        Ok(HashMap::from([(7, 1), (17, 1)]))
    );
}

async fn a_declared_rule_that_panics_leaves_the_hit_alone(fleet: Fleet) {
    #[declare_cache(name = "lists", tags = |list| [("first", list[0])])]
    const LISTS: fn(id: u64) -> Vec<u8>;
    let a = fleet.join(ALL).await;
    let lists = a.caches.declared(LISTS);
    lists.get_or_load(&7, async || vec![1]).await;
    assert_eq!(lists.get_or_load(&7, async || Vec::new()).await, [1]);
}

async fn an_audit_leaves_a_failing_origin_alone(fleet: Fleet) {
    let a = fleet.join("audit = 1\nmax_load_failures = 1").await;
    a.read(7).await;
    a.read_with(8, async { Err(Failure) }).await.unwrap_err();
    assert_eq!((a.read(7).await, fleet.origin.loads()), (1, 1));
}

async fn a_function_can_turn_it_off(fleet: Fleet) {
    #[cacheable(cache = "dice", key = (), audit = "off", manager = on.caches)]
    async fn roll(on: &Instance) -> u64 {
        on.origin.load(0)
    }
    let a = fleet.join(ALL).await;
    let handle = a.rows().with_settings(Settings::new().audit(None));
    for _ in 0..3 {
        roll(&a).await;
        handle.get_or_load(&7, async || a.origin.load(7)).await;
    }
    assert_eq!(fleet.origin.loads(), 2);
}

async fn a_transaction_and_a_get_are_not_audited(fleet: Fleet) {
    let a = fleet.join(ALL).await;
    a.read(7).await;
    assert_eq!(cache_core::transaction(async |_| a.read(7).await).await, 1);
    assert_eq!((a.peek(7).await, fleet.origin.loads()), (Some(1), 1));
}

async fn a_batch_that_hits_is_audited_in_one_run(fleet: Fleet) {
    let a = fleet.join(ALL).await;
    let load = async |ids: Vec<u64>| -> Result<HashMap<_, _>, Failure> {
        Ok(ids.into_iter().map(|id| (id, a.origin.load(id))).collect())
    };
    let first = a.rows().get_many([1, 2, 3], load).await;
    fleet.origin.commit(2, 2);
    assert_eq!(a.rows().get_many([1, 2, 3], load).await, first);
    let failing = async |_| Err::<HashMap<u64, u64>, _>(Failure);
    assert_eq!(a.rows().get_many([1, 2, 3], failing).await, first);
    assert!(complaint(&a.caches).await.is_some());
    assert_eq!(
        (audits(&a), a.peek(2).await, a.peek(3).await),
        ((2, 1), None, Some(1))
    );
}

async fn a_background_function_does_not_wait_for_its_audit(fleet: Fleet) {
    let (a, gate) = (fleet.join(ALL).await, Gate::default());
    a.read(7).await;
    let pause = gate.clone();
    let load = async move || {
        pause.pass().await;
        sleep(millis(10)).await;
        2
    };
    assert_eq!(
        timed(a.rows().get_or_spawn(&7, load)).await,
        (1, Duration::ZERO)
    );
    gate.open();
    assert!(complaint(&a.caches).await.is_some());
}

/// The thread cache answers most hits on a runtime whose clock cannot be paused.
#[tokio::test(flavor = "multi_thread")]
async fn the_share_holds_for_repeated_hits() {
    for (share, hits, expected) in [(0.3, 20_000, 6000), (0.002, 500_000, 1000)] {
        fastrand::seed(7);
        let a = Fleet::local()
            .join(&format!("audit = {share}\nttl = '1h'"))
            .await;
        for hit in 0..hits {
            a.read(hit % 3).await;
        }
        let audited = a.stats().audits_same;
        assert!(
            audited.abs_diff(expected) < expected / 6,
            "{audited} at {share}"
        );
    }
}
