//! Tags, `all` and `soft`.

use cache_core::{cache_evict, cache_put, cacheable};

use crate::stage::{run, runs, stage};

#[cache_evict(tags = [(kind, id)])]
async fn evict(kind: &str, id: u64) {}

#[test]
fn a_tag_from_the_arguments_spans_caches() {
    #[cacheable(cache = "details", tags = [("product", id)])]
    async fn detail(id: u8) -> u64 {
        run()
    }

    #[cacheable(cache = "searches", tags = ["search", ..ids.iter().map(|id| ("product", id))])]
    async fn search(ids: Vec<u8>) -> u64 {
        drop(ids);
        run()
    }

    stage(async |caches| {
        let all = async || [detail(1).await, detail(2).await, search(vec![1, 3]).await];
        assert_eq!(all().await, [1, 2, 3]);
        evict("product", 1).await;
        assert_eq!(all().await, [4, 2, 5]);
        caches.invalidate().tag("search").await;
        assert_eq!(all().await, [4, 2, 6]);
    });
}

#[test]
fn tags_may_come_from_the_result() {
    #[cacheable(cache = "lists", tags = |ids| [("shelf", shelf), ..ids.iter().map(|id| ("product", id))])]
    async fn list(shelf: u8) -> Option<Vec<u64>> {
        run();
        (shelf > 0).then(|| vec![7, 8])
    }

    stage(async |_| {
        list(1).await;
        for (kind, id, loads) in [("product", 9, 1), ("product", 8, 2), ("shelf", 1, 3)] {
            evict(kind, id).await;
            list(1).await;
            assert_eq!(runs(), loads);
        }
        // A tag that does not need the value covers its absence too.
        _ = (
            list(0).await,
            list(0).await,
            evict("shelf", 0).await,
            list(0).await,
        );
        assert_eq!(runs(), 5);
    });
}

#[test]
fn an_evict_takes_tags_from_a_list_or_its_result() {
    #[cacheable(cache = "shelves", tags = [name])]
    async fn shelf(name: &str) -> u64 {
        run()
    }

    #[cache_evict(tags = names)]
    async fn listed(names: Vec<String>) {
        drop(names);
    }

    #[cache_evict(tags = |left| { let name = left.to_lowercase(); [name] })]
    async fn moved() -> Result<String, ()> {
        Ok("B".into())
    }

    stage(async |_| {
        let both = async || (shelf("a").await, shelf("b").await);
        _ = (both().await, listed(vec!["a".into()]).await);
        assert_eq!(both().await, (3, 2));
        _ = moved().await;
        assert_eq!(both().await, (3, 4));
    });
}

#[test]
fn a_put_that_lacks_the_readers_tag_is_a_miss() {
    #[cacheable(cache = "rows", key = (), tags = ["rows"])]
    async fn read() -> u64 {
        run()
    }

    #[cache_put(cache = "rows", key = ())]
    async fn untagged() -> u64 {
        70
    }

    stage(async |_| assert_eq!((untagged().await, read().await), (70, 1)));
}

#[cacheable(cache = "pages", key = id, tags = ["pages"], stale_if_error = "1h")]
async fn page(id: u8, is_up: bool) -> Result<u64, ()> {
    is_up.then(run).ok_or(())
}

#[test]
fn all_clears_one_cache() {
    #[cache_evict(cache = "pages", all)]
    async fn clear() {}

    stage(async |caches| {
        let other = caches.cache::<u8>("other");
        _ = (
            page(1, true).await,
            page(2, true).await,
            other.put(&1, 9).await,
        );
        clear().await;
        assert_eq!(
            (page(1, false).await, page(2, true).await),
            (Err(()), Ok(3))
        );
        assert_eq!(other.get(&1).await, Some(9));
    });
}

#[test]
fn soft_leaves_a_stale_value_to_fall_back_on() {
    #[cache_evict(cache = "pages", key = 1, soft)]
    #[cache_evict(cache = "pages", key = 2, soft)]
    async fn by_key() {}

    #[cache_evict(tags = ["pages"], soft)]
    async fn by_tag() {}

    #[cache_evict(cache = "pages", all, soft)]
    async fn by_cache() {}

    fn check(purge: impl AsyncFn()) {
        stage(async |_| {
            _ = (page(1, true).await, page(2, true).await, purge().await);
            assert_eq!((page(1, false).await, page(2, true).await), (Ok(1), Ok(3)));
        });
    }

    check(by_key);
    check(by_tag);
    check(by_cache);
}
