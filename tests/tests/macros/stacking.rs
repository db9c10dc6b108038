//! Several attributes on one function, in either order.

use cache_core::{cache_evict, cache_put, cacheable};
use cache_tests::rig::Logs;
use tracing::instrument;

use crate::stage::{run, stage};

#[cacheable(cache = "rows", key = id, tags = [("row", id)])]
async fn read(id: u8) -> u64 {
    run()
}

#[test]
fn a_put_and_an_evict_both_apply() {
    #[cache_put(cache = "rows", key = 1, tags = [("row", 1)])]
    #[cache_evict(cache = "rows", key = 2)]
    async fn put_first() -> u64 {
        70
    }

    #[cache_evict(cache = "rows", key = 2)]
    #[instrument]
    #[cache_core::cache_put(cache = "rows", key = 1, tags = [("row", 1)])]
    async fn evict_first() -> u64 {
        80
    }

    stage(async |_| {
        _ = (read(2).await, put_first().await);
        assert_eq!((read(1).await, read(2).await), (70, 2));
        evict_first().await;
        assert_eq!((read(1).await, read(2).await), (80, 3));
    });
}

#[test]
fn an_evict_that_covers_the_put_wins() {
    #[cache_put(cache = "rows", key = 1, tags = [("row", 1)])]
    #[cache_evict(cache = "rows", all)]
    async fn by_cache() -> u64 {
        70
    }

    #[cache_evict(tags = [("row", 2)])]
    #[cache_put(cache = "rows", key = 2, tags = [("row", 2)])]
    async fn by_tag() -> u64 {
        70
    }

    #[cache_evict(cache = "rows", key = 3)]
    #[cache_put(cache = "rows", key = |_| 3, tags = [("row", 3)])]
    async fn by_key() -> u64 {
        70
    }

    stage(async |_| {
        assert_eq!((by_cache().await, read(1).await), (70, 1));
        assert_eq!((by_tag().await, read(2).await), (70, 2));
        assert_eq!((by_key().await, read(3).await), (70, 3));
    });
}

#[test]
fn a_hit_skips_the_writes_with_the_body() {
    #[cacheable(cache = "outer", key = 1)]
    #[cache_evict(cache = "rows", key = 1)]
    async fn read_first() {}

    #[cache_evict(cache = "rows", key = 1)]
    #[cacheable(cache = "outer", key = 2)]
    async fn evict_first() {}

    stage(async |_| {
        assert_eq!(read(1).await, 1);
        for _ in 0..2 {
            read_first().await;
            assert_eq!(read(1).await, 2);
        }
        for _ in 0..2 {
            evict_first().await;
            assert_eq!(read(1).await, 3);
        }
    });
}

#[test]
fn a_load_can_fill_a_second_key() {
    #[cacheable(cache = "rows", key = name)]
    #[cache_put(cache = "rows", key = |id| id, tags = |id| [("row", id)])]
    async fn by_name(name: &str) -> u64 {
        7
    }

    stage(async |_| assert_eq!((by_name("ann").await, read(7).await), (7, 7)));
}

#[test]
fn instrument_below_sees_every_call_and_above_only_the_loads() {
    #[cacheable(cache = "traced", key = (1, name))]
    #[instrument(ret)]
    async fn below(name: String) -> u64 {
        run()
    }

    #[instrument(ret, err)]
    #[cacheable(cache = "traced", key = (2, name))]
    async fn above(name: String) -> Result<u64, String> {
        Ok(run())
    }

    let logs = Logs::capture();
    stage(async |_| {
        for _ in 0..3 {
            assert_eq!(
                (below("a".into()).await, above("a".into()).await),
                (1, Ok(2))
            );
        }
    });
    assert_eq!((logs.count("return=1"), logs.count("return=2")), (3, 1));
}

#[test]
fn a_key_or_a_condition_may_consume_an_argument() {
    #[cache_core::cacheable(cache = "consumed", key = name.into_bytes(), condition = mode.is_none_or(|it| it.is_empty()))]
    #[cache_core::cache_evict(cache = "other", key = 1)]
    async fn read(name: String, mode: Option<String>) -> u64 {
        crate::stage::run()
    }

    crate::stage::stage(async |_| {
        assert_eq!(
            (read("a".into(), None).await, read("a".into(), None).await),
            (1, 1)
        );
    });
}
