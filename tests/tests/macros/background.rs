//! `background`.

use std::sync::Arc;

use cache_core::{CacheManager, cacheable};
use cache_tests::rig::{seconds, timed};
use tokio::time::timeout;

use crate::stage::{pass, run, runs, stage};

/// Checks that a stale value is served at once, and is replaced without another call.
async fn refreshes_behind(read: impl AsyncFn() -> String, prefix: &str) {
    assert_eq!(read().await, format!("{prefix} 1"));
    pass(11).await;
    assert_eq!(timed(read()).await, (format!("{prefix} 1"), seconds(0)));
    pass(3).await;
    assert_eq!((runs(), read().await), (2, format!("{prefix} 2")));
}

#[test]
fn a_function_refreshes_on_copies_of_its_arguments() {
    /// Not `Clone`: an owned argument moves to the task.
    struct Owned(u8);

    #[cacheable(
        cache = "slow", key = name, ttl = "10s", stale_while_revalidate = "1m", background,
        tags = |text| [(name, text.len(), owned.0)],
    )]
    async fn read(name: &str, ids: &[u8], shared: &Arc<u8>, mut owned: Owned) -> String {
        pass(2).await;
        owned.0 += 1;
        format!("{name} {ids:?} {shared} {} {}", owned.0, run())
    }

    stage(async |_| {
        let read = async || read(&String::from("a"), &[1], &Arc::new(2), Owned(2)).await;
        refreshes_behind(read, "a [1] 2 3").await;
    });
}

#[test]
fn a_method_refreshes_on_a_copy_of_self() {
    #[derive(Clone)]
    struct Shop {
        name: String,
        caches: CacheManager,
    }

    impl Shop {
        #[cacheable(
            cache = "slow", key = self.name, manager = self.caches, background,
            ttl = "10s", stale_while_revalidate = "1m", unless = |text| *text == self.name,
        )]
        async fn read(&self) -> String {
            use std::fmt::{self, Display};

            struct Nested(u64);
            impl Display for Nested {
                fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                    self.0.fmt(f)
                }
            }

            self::pass(2).await;
            format!("{} {}", self.name, Nested(run()))
        }
    }

    stage(async |caches| {
        let name = "acme".to_owned();
        let shop = Shop { name, caches };
        refreshes_behind(async || shop.read().await, "acme").await;
    });
}

#[test]
fn a_receiver_in_an_arc_need_not_be_clone() {
    struct Shop(&'static str);

    impl Shop {
        #[cacheable(cache = "slow", key = self.0, ttl = "10s", stale_while_revalidate = "1m", background)]
        async fn read(self: &Arc<Self>) -> String {
            pass(2).await;
            format!("{} {}", self.0, run())
        }
    }

    stage(async |_| refreshes_behind(async || Arc::new(Shop("acme")).read().await, "acme").await);
}

#[test]
fn a_first_load_outlives_a_caller_that_gives_up() {
    #[cacheable(cache = "slow", background)]
    async fn read(name: &str) -> Option<u64> {
        pass(5).await;
        Some(run())
    }

    stage(async |_| {
        assert!(timeout(seconds(1), read("a")).await.is_err());
        pass(5).await;
        assert_eq!(timed(read("a")).await, (Some(1), seconds(0)));
    });
}

#[test]
fn the_task_has_its_callers_manager() {
    #[cacheable(cache = "inner")]
    async fn inner() -> u64 {
        run()
    }

    #[cacheable(cache = "outer", background)]
    async fn outer() -> u64 {
        inner().await
    }

    stage(async |_| assert_eq!((outer().await, inner().await), (1, 1)));
}
