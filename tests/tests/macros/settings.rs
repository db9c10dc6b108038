//! Arguments that are settings, and what they give way to.

use std::time::Duration;

use cache_core::{Level, LoadError, LoadErrorKind, cache_put, cacheable, with_info};
use cache_tests::rig::{seconds, timed};
use tokio::join;

use crate::stage::{pass, run, stage, stage_with};

async fn fresh_for(read: impl Future) -> Duration {
    with_info(read).await.1.unwrap().fresh_for()
}

#[test]
fn the_caches_section_beats_the_attribute_which_beats_the_defaults() {
    #[cacheable(cache = "stated", ttl = "1m 10s")]
    async fn stated() {}

    #[cacheable(cache = "silent")]
    async fn silent() {}

    stage(async |_| assert_eq!(fresh_for(silent()).await, seconds(300)));
    stage_with("defaults.l2_ttl = '40s'", async |_| {
        assert_eq!(fresh_for(silent()).await, seconds(40));
        assert_eq!(fresh_for(stated()).await, seconds(70));
    });
    stage_with("caches.stated.l2_ttl = '90s'", async |_| {
        assert_eq!(fresh_for(stated()).await, seconds(90));
    });
}

#[test]
fn each_level_and_negative_entries_have_their_own_ttl() {
    #[cacheable(cache = "levels", l1_ttl = "2s", l2_ttl = "9s", negative_ttl = "1s")]
    async fn read(found: bool) -> Option<()> {
        found.then_some(())
    }

    stage(async |_| {
        let level = async |found| with_info(read(found)).await.1.unwrap().level();
        _ = (read(true).await, read(false).await);
        assert_eq!(level(false).await, Level::L1);
        pass(1).await;
        assert_eq!(
            (level(true).await, level(false).await),
            (Level::L1, Level::Origin)
        );
        pass(1).await;
        assert_eq!(level(true).await, Level::L2);
        pass(7).await;
        assert_eq!(level(true).await, Level::Origin);
    });
}

#[test]
fn a_ttl_from_the_value_only_shortens() {
    #[cacheable(cache = "tokens", key = life, l2_ttl = "1m", ttl = |life| seconds(*life))]
    async fn token(life: u64) -> Result<u64, String> {
        Ok(life)
    }

    #[cache_put(cache = "tokens", key = life, ttl = |_| seconds(life / 2))]
    async fn issue(life: u64) -> u64 {
        life
    }

    stage(async |_| {
        assert_eq!(fresh_for(token(5)).await, seconds(5));
        assert_eq!(fresh_for(token(500)).await, seconds(60));
        issue(8).await;
        assert_eq!(fresh_for(token(8)).await, seconds(4));
    });
}

#[test]
fn a_new_version_does_not_read_the_old_ones_entries() {
    #[cacheable(cache = "versions", key = (), version = 1)]
    async fn old() -> u64 {
        run()
    }

    #[cacheable(cache = "versions", key = (), version = 2)]
    async fn new() -> u64 {
        run()
    }

    stage(async |_| assert_eq!([old().await, new().await, new().await], [1, 2, 2]));
}

#[test]
fn a_stale_value_stands_in_for_any_error_but_an_exempt_one() {
    #[cacheable(
        cache = "stale", key = (), ttl = "1s", stale_if_error = "1m", retry_interval = "1s",
        exempt = |status| *status == 403,
    )]
    async fn read(answer: Result<u64, u16>) -> Result<u64, u16> {
        answer
    }

    stage(async |_| {
        assert_eq!(read(Ok(1)).await, Ok(1));
        pass(2).await;
        assert_eq!(read(Err(500)).await, Ok(1));
        pass(2).await;
        assert_eq!(read(Err(403)).await, Err(403));
    });
}

#[test]
fn off_cancels_an_inherited_setting() {
    #[cacheable(cache = "strict", key = (), ttl = "1s", stale_if_error = "off")]
    async fn read(answer: Result<u64, u16>) -> Result<u64, u16> {
        answer
    }

    stage_with("defaults.stale_if_error = '1h'", async |_| {
        assert_eq!(read(Ok(1)).await, Ok(1));
        pass(2).await;
        assert_eq!(read(Err(500)).await, Err(500));
    });
}

#[test]
fn an_idle_entry_ends_early() {
    #[cacheable(cache = "idle", ttl = "1m", idle_ttl = "10s", early_refresh = "off")]
    async fn read() -> u64 {
        run()
    }

    stage(async |_| {
        for _ in 0..4 {
            assert_eq!(read().await, 1);
            pass(5).await;
        }
        pass(20).await;
        assert_eq!(read().await, 2);
    });
}

#[test]
fn a_timeout_fails_through_an_error_that_can_hold_it_and_otherwise_waits() {
    #[cacheable(cache = "slow", key = 1, load_timeout = "2s")]
    async fn fails() -> anyhow::Result<()> {
        pass(5).await;
        Ok(())
    }

    #[cacheable(cache = "slow", key = 2, load_timeout = "2s")]
    async fn waits() -> Result<(), String> {
        pass(5).await;
        Ok(())
    }

    stage(async |_| {
        let (result, took) = timed(fails()).await;
        let error: LoadError = result.unwrap_err().downcast().unwrap();
        assert_eq!((error.kind(), took), (LoadErrorKind::TimedOut, seconds(2)));
        assert_eq!(timed(waits()).await, (Ok(()), seconds(5)));
    });
}

#[derive(Debug, PartialEq)]
struct Failed(Option<LoadErrorKind>);

impl From<LoadError> for Failed {
    fn from(error: LoadError) -> Self {
        Self(Some(error.kind()))
    }
}

#[test]
fn the_origins_limits_shed_through_the_functions_error() {
    #[cacheable(cache = "narrow", max_concurrent_loads = 1, max_wait = "1s")]
    async fn narrow(id: u8) -> Result<(), Failed> {
        pass(5).await;
        Ok(())
    }

    #[cacheable(cache = "metered", max_loads_per_second = 1, max_wait = "1ms")]
    async fn metered(id: u8) -> Result<(), Failed> {
        Ok(())
    }

    #[cacheable(cache = "broken", max_load_failures = 1)]
    async fn broken(id: u8) -> Result<(), Failed> {
        Err(Failed(None))
    }

    stage(async |_| {
        let shed = |kind| Err(Failed(Some(kind)));
        assert_eq!(
            join!(narrow(1), narrow(2)),
            (Ok(()), shed(LoadErrorKind::Overloaded))
        );
        assert_eq!(metered(1).await, Ok(()));
        assert_eq!(metered(2).await, shed(LoadErrorKind::RateLimited));
        assert_eq!(broken(1).await, Err(Failed(None)));
        assert_eq!(broken(2).await, shed(LoadErrorKind::BreakerOpen));
    });
}

#[test]
fn early_refresh_reloads_before_the_entry_expires() {
    #[cacheable(
        cache = "hot",
        ttl = "1m",
        early_refresh = 1000,
        consistency = "strict"
    )]
    async fn read() -> u64 {
        pass(5).await;
        run()
    }

    stage(async |_| {
        assert_eq!(read().await, 1);
        pass(50).await;
        // Each read passes up the refresh with a chance of one in 500.
        for _ in 0..5 {
            if read().await > 1 {
                return;
            }
        }
        panic!("nothing was refreshed");
    });
}

#[test]
fn an_attribute_and_a_declaration_can_describe_the_whole_cache() {
    #[cache_core::declare_cache(
        name = "local",
        l2 = false,
        l1_max_entries = 7,
        l1_max_bytes = "1MiB",
        l1_policy = "lru"
    )]
    const LOCAL: fn(id: u64) -> u64;

    #[cacheable(cache = LOCAL, key = id, jitter = 0.5, degraded_ttl = "2s", codec = "json", max_value_bytes = 900)]
    async fn local(id: u64) -> u64 {
        run()
    }

    #[cacheable(
        cache = "remote",
        l1 = false,
        flush_batch = 9,
        flush_rate = "off",
        drain_timeout = "3s"
    )]
    async fn remote(id: u64) -> u64 {
        run()
    }

    stage(async |caches| {
        assert_eq!([local(1).await, local(1).await, remote(1).await], [1, 1, 2]);
        assert_eq!(with_info(remote(1)).await.1.unwrap().level(), Level::L2);
        assert_eq!(caches.cache::<u64>("local").explain(&1).await.l2(), None);

        let settings = serde_json::json!(caches.settings("local"));
        let expected = [
            ("l1_max_entries", "7"),
            ("l1_policy", "lru"),
            ("jitter", "0.5"),
            ("degraded_ttl", "2s"),
            ("codec", "json"),
        ];
        for (name, value) in expected {
            assert_eq!(settings[name], value);
        }
    });
}

#[tokio::test]
async fn a_body_that_is_always_busy_times_out_too() {
    #[cacheable(cache = "streams", load_timeout = "20ms")]
    async fn drain() -> Result<u64, cache_core::LoadError> {
        // Far longer than the timeout, and then an end, so that the test fails and does not hang.
        let began = std::time::Instant::now();
        while began.elapsed().as_secs() < 20 {
            tokio::task::consume_budget().await;
        }
        Ok(1)
    }
    let caches = crate::stage::manager("", &cache_core::MemoryStore::new()).await;
    let error = caches.scope(drain()).await.unwrap_err();
    assert_eq!(error.kind(), cache_core::LoadErrorKind::TimedOut);
}
