//! Stale serving, early refresh, timeouts, idle expiry and read modes.

use std::time::{Duration, SystemTime};

use cache_core::{Errors, Level, LoadError, LoadErrorKind, ReadMode, with_info};
use cache_tests::rig::{Failure, Fleet, Gate, Instance, Op, eventually, millis, seconds, timed};
use cache_tests::run_on;
use tokio::time::{sleep, timeout};

run_on! {
    [memory, redis] one_caller_in_the_fleet_refreshes_and_the_others_get_the_stale_value,
    [local, memory] past_the_window_callers_wait_again,
    [local, memory, redis] in_the_background_nobody_waits_and_a_first_load_outlives_its_caller,
    [local, memory] a_failing_origin_is_covered_for_a_time_and_retried_at_a_limited_rate,
    [local, memory] neither_an_exempt_error_nor_absence_is_covered,
    [local, memory] with_early_refresh_a_hot_key_never_expires,
    [local, memory] a_load_that_times_out_gives_the_stale_value_or_the_callers_own_error,
    [memory] l1_hits_keep_an_idle_entry_alive_in_l2_up_to_its_ttl,
    [redis] reads_extend_an_idle_entry_in_redis,
    [local, memory] a_value_can_shorten_its_own_ttl,
    [memory] a_read_tells_its_level_age_and_freshness,
    [local, memory, redis] every_read_of_an_entry_tells_the_same_time_of_loading,
    [memory, redis] a_scope_bypasses_or_refreshes_the_cache,
}

const BRIEF: &str = "l2_ttl = '10s'\njitter = 0";

async fn one_caller_in_the_fleet_refreshes_and_the_others_get_the_stale_value(fleet: Fleet) {
    let [a, b, c] = fleet
        .join_all("stale_while_revalidate = '1h'\nmax_wait = '1h'")
        .await;
    a.read(1).await;
    b.read(1).await;
    fleet.origin.commit(1, 2);
    a.caches.invalidate().key("rows", &1).soft().await;
    b.hears(&a).await;

    let refresh = a.hold_read(1).await;
    for instance in [&a, &b, &c] {
        let (value, info) = with_info(instance.read(1)).await;
        assert_eq!(
            (value, info.unwrap().is_stale(), instance.stats().stale),
            (1, true, 1)
        );
    }
    assert_eq!(
        (refresh.finish().await, b.read(1).await, c.read(1).await),
        (2, 2, 2)
    );
    assert_eq!((fleet.origin.loads(), a.stats().refreshes), (2, 1));
}

async fn past_the_window_callers_wait_again(mut fleet: Fleet) {
    let clock = fleet.stop_clock();
    let a = fleet
        .join(&format!("{BRIEF}\nstale_while_revalidate = '5s'"))
        .await;
    for (id, age, served) in [(1, 14, 1), (2, 15, 2)] {
        a.read(id).await;
        fleet.origin.commit(id, 2);
        clock.advance(seconds(age));
        let refresh = a.hold_read(id).await;
        let other = a.start_reads(id, 1).await.remove(0);
        refresh.finish().await;
        assert_eq!(other.await.unwrap(), served);
    }
}

async fn in_background(on: &Instance, id: u64, gate: &Gate) -> u64 {
    let (origin, gate) = (on.origin.clone(), gate.clone());
    let load = async move || {
        gate.pass().await;
        origin.load(id)
    };
    on.rows().get_or_spawn(&id, load).await
}

async fn in_the_background_nobody_waits_and_a_first_load_outlives_its_caller(fleet: Fleet) {
    let a = fleet.join("stale_while_revalidate = '1h'").await;
    let gate = Gate::default();
    tokio::select! {
        _ = in_background(&a, 1, &gate) => unreachable!("its gate is shut"),
        () = gate.reached() => gate.open(),
    }
    eventually("the first load fills", async || a.peek(1).await == Some(1)).await;

    fleet.origin.commit(1, 2);
    a.caches.invalidate().key("rows", &1).soft().await;
    let gate = Gate::default();
    assert_eq!(
        (
            in_background(&a, 1, &gate).await,
            in_background(&a, 1, &gate).await
        ),
        (1, 1)
    );
    gate.open();
    eventually("the refresh fills", async || a.peek(1).await == Some(2)).await;
    assert_eq!(fleet.origin.loads(), 2);
}

async fn a_failing_origin_is_covered_for_a_time_and_retried_at_a_limited_rate(fleet: Fleet) {
    let a = fleet
        .join(&format!(
            "{BRIEF}\nstale_if_error = '10s'\nretry_interval = '2s'"
        ))
        .await;
    a.read(1).await;
    sleep(seconds(10)).await;
    for _ in 0..100 {
        assert_eq!(a.read_with(1, async { Err(Failure) }).await, Ok(Some(1)));
        sleep(millis(100)).await;
    }
    assert_eq!((a.stats().load_errors, a.stats().stale), (5, 100));
    assert_eq!(a.read_with(1, async { Err(Failure) }).await, Err(Failure));
    assert_eq!((a.read(1).await, a.stats().negative_hits), (1, 0));
}

async fn neither_an_exempt_error_nor_absence_is_covered(fleet: Fleet) {
    let a = fleet.join(&format!("{BRIEF}\nstale_if_error = '1h'")).await;
    let rows = a
        .rows()
        .with_errors(Errors::<u16>::new().exempt(|status| *status == 403));
    a.read(1).await;
    a.read(3).await;
    a.read_with(2, async { Ok(None) }).await.unwrap();
    sleep(seconds(10)).await;
    for (id, status, answer) in [
        (3, 500, Ok(Some(1))),
        (1, 403, Err(403)),
        (1, 500, Err(500)),
        (2, 500, Err(500)),
    ] {
        assert_eq!(
            rows.get_or_load(&id, async || Err::<Option<u64>, _>(status))
                .await,
            answer
        );
    }
}

async fn with_early_refresh_a_hot_key_never_expires(fleet: Fleet) {
    let a = fleet.join(&format!("{BRIEF}\nearly_refresh = 1")).await;
    let load = || a.read_then(1, sleep(millis(200)));
    load().await;
    let caller = async |_| {
        for _ in 0..3000 {
            let (_, info) = with_info(load()).await;
            assert!(!info.unwrap().is_stale());
            sleep(millis(20)).await;
        }
    };
    futures_util::future::join_all((0..10).map(caller)).await;
    let stats = a.stats();
    assert_eq!((stats.joined, stats.refreshes), (0, stats.loads - 1));
    assert!((6..12).contains(&stats.loads), "{stats:?}");
}

async fn a_load_that_times_out_gives_the_stale_value_or_the_callers_own_error(fleet: Fleet) {
    let a = fleet
        .join(&format!(
            "{BRIEF}\nload_timeout = '1s'\nstale_if_error = '1h'"
        ))
        .await;
    let rows = a
        .rows()
        .with_errors(Errors::<LoadError>::new().shed(From::from));
    let hang = std::future::pending::<Result<u64, LoadError>>;
    a.read(1).await;
    sleep(seconds(10)).await;
    assert_eq!(timed(rows.get_or_load(&1, hang)).await, (Ok(1), seconds(1)));
    let (error, took) = timed(rows.get_or_load(&2, hang)).await;
    assert_eq!(
        (error.unwrap_err().kind(), took),
        (LoadErrorKind::TimedOut, seconds(1))
    );
    assert_eq!(a.stats().load_timeouts, 2);

    // This caller has no way to fail.
    assert_eq!(
        timed(a.read_then(3, sleep(seconds(5)))).await,
        (1, seconds(5))
    );
    assert_eq!(fleet.logs.count("cannot fail a call"), 1);
}

async fn l1_hits_keep_an_idle_entry_alive_in_l2_up_to_its_ttl(fleet: Fleet) {
    let a = fleet
        .join("l1_ttl = '1m'\nl2_ttl = '1m'\njitter = 0\nidle_ttl = '10s'")
        .await;
    a.read(1).await;
    a.read(2).await;
    for _ in 0..590 {
        sleep(millis(100)).await;
        a.read(1).await;
    }
    assert_eq!((fleet.in_l2(1).await, fleet.origin.loads()), (Some(1), 2));
    assert_eq!((fleet.in_l2(2).await, a.peek(2).await), (None, None));
    assert!(a.tap.count(Op::Touch) <= 12, "{}", a.tap.count(Op::Touch));
    sleep(seconds(1)).await;
    assert_eq!(a.peek(1).await, None);
}

async fn reads_extend_an_idle_entry_in_redis(fleet: Fleet) {
    let a = fleet.join("idle_ttl = '1h'\nl2_ttl = '2h'").await;
    let ttl = || fleet.server().command::<u64>(&["TTL", "shop:rows:1"]);
    a.read(1).await;
    assert!((3000..=3600).contains(&ttl()));
    fleet.server().run(&["EXPIRE", "shop:rows:1", "600"]);
    let b = fleet.join("idle_ttl = '1h'\nl2_ttl = '2h'").await;
    b.read(1).await;
    eventually("the read reaches Redis", async || ttl() > 3000).await;
}

async fn a_value_can_shorten_its_own_ttl(fleet: Fleet) {
    let a = fleet.join(BRIEF).await;
    let tokens = a
        .rows()
        .with_ttl_from(|valid_for| Duration::from_secs(*valid_for));
    for (valid_for, fresh_for) in [(3, 3), (3600, 10), (0, 0)] {
        let (_, info) = with_info(tokens.get_or_load(&valid_for, async || valid_for)).await;
        let info = info.unwrap();
        assert_eq!(
            (info.fresh_for(), info.is_stored()),
            (seconds(fresh_for), fresh_for > 0)
        );
    }
    sleep(seconds(3)).await;
    assert_eq!((a.peek(3).await, a.peek(3600).await), (None, Some(3600)));
}

async fn a_read_tells_its_level_age_and_freshness(fleet: Fleet) {
    let [a, b] = fleet.join_all("jitter = 0").await;
    let first = with_info(a.read(1)).await.1.unwrap();
    sleep(seconds(120)).await;
    let info = with_info(b.read(1)).await.1.unwrap();
    assert_eq!(
        (info.level(), info.age(), info.fresh_for()),
        (Level::L2, seconds(120), seconds(180))
    );
    assert_eq!(
        (info.loaded_at(), info.is_stale()),
        (first.loaded_at(), false)
    );
}

async fn every_read_of_an_entry_tells_the_same_time_of_loading(fleet: Fleet) {
    let a = fleet.join("").await;
    let loaded_at = async || with_info(a.read(1)).await.1.unwrap().loaded_at();
    let first = loaded_at().await;
    assert!(first > SystemTime::now() - seconds(3600), "{first:?}");
    sleep(millis(50)).await;
    assert_eq!(loaded_at().await, first);
}

async fn a_scope_bypasses_or_refreshes_the_cache(fleet: Fleet) {
    let [a, b] = fleet.join_all("stale_while_revalidate = '1h'").await;
    b.read(1).await;
    fleet.origin.commit(1, 2);
    assert_eq!(
        (ReadMode::Bypass.scope(a.read(1)).await, a.read(1).await),
        (2, 1)
    );
    assert_eq!(ReadMode::Refresh.scope(a.read(1)).await, 2);
    b.hears(&a).await;
    assert_eq!((b.read(1).await, fleet.origin.loads()), (2, 3));
    let failing = ReadMode::Refresh.scope(a.read_with(1, async { Err(Failure) }));
    assert_eq!(timeout(seconds(60), failing).await, Ok(Err(Failure)));
}
