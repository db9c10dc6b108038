//! Which cache a table is for.

use std::time::Duration;

use cache_core::{CacheManager, Config, Settings, cacheable, with_info};

use crate::layers::load;

async fn manager(config: Config) -> CacheManager {
    CacheManager::builder()
        .config(config)
        .build()
        .await
        .unwrap()
}

fn toml(text: &str) -> Config {
    Config::from_toml(text).unwrap()
}

/// For how long a new value of `cache` is fresh, in seconds. `None` if the cache is bypassed.
async fn ttl(caches: &CacheManager, cache: &str) -> Option<u64> {
    let (_, info) = with_info(caches.cache(cache).get_or_load(&7, async || 1)).await;
    info.map(|it| it.fresh_for().as_secs())
}

#[tokio::test(start_paused = true)]
async fn a_variable_reaches_a_cache_whose_name_it_cannot_spell() {
    let config = load(&[("APP__CACHE__CACHES__USER_ROLES__BYPASS", "true")], false).unwrap();
    for name in ["user-roles", "user.roles", "userRoles", "User Roles"] {
        let caches = manager(config.clone()).await;
        assert_eq!(ttl(&caches, name).await, None, "{name}");
        assert!(ttl(&caches, "user-role").await.is_some());
        assert_eq!(caches.stats().unused().collect::<Vec<_>>(), ["products"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_variable_overrides_single_settings_of_the_file() {
    let config = load(&[("APP__CACHE__CACHES__USER_ROLES__TTL", "7s")], false).unwrap();
    for name in ["user-roles", "user~roles"] {
        let in_file = Settings::new().ttl(Duration::from_secs(20)).jitter(0.0);
        let caches = manager(config.clone().cache(name, in_file)).await;
        assert_eq!(ttl(&caches, name).await, Some(7));
    }
}

#[tokio::test(start_paused = true)]
async fn unicode_forms_are_one_name_and_numbers_stay_apart() {
    let config =
        "defaults.jitter = 0\ncaches.'cafe\u{301} '.ttl = '7s'\ncaches.shard_1_12.ttl = '8s'";
    let caches = manager(toml(config)).await;
    for (name, seconds) in [("caf\u{e9}", 7), ("shard-1-12", 8), ("shard-11-2", 30)] {
        assert_eq!(ttl(&caches, name).await, Some(seconds), "{name}");
    }
}

#[test]
fn two_tables_of_which_neither_overrides_the_other_are_refused() {
    let error = Config::from_toml("[caches.user-roles]\n[caches.UserRoles]").unwrap_err();
    assert!(
        error.to_string().contains("name the same cache; keep one"),
        "{error}"
    );
}

#[cacheable(cache = "top-ten")]
async fn songs() -> u8 {
    1
}

#[cacheable(cache = "top_ten")]
async fn films() -> u8 {
    2
}

#[tokio::test]
async fn a_table_that_could_be_for_two_functions_is_refused() {
    let config = toml("caches.top_ten.bypass = true");
    let built = CacheManager::builder().config(config.clone()).build().await;
    let error = built.unwrap_err().to_string();
    assert!(
        error.contains(r#""top-ten" or "top_ten""#) && error.contains("rename"),
        "{error}"
    );

    let caches = manager(Config::default()).await;
    assert_eq!(caches.reload(config).unwrap_err().to_string(), error);
    assert_eq!(
        caches.scope(async { (songs().await, films().await) }).await,
        (1, 2)
    );
}

#[tokio::test]
async fn handles_that_turn_out_to_share_a_table_are_bypassed() {
    let config = toml("caches.a_b = { ttl = '1h', bypass = false }");
    let caches = manager(config.clone()).await;
    assert!(ttl(&caches, "a-b").await.is_some());
    for name in ["a_b", "a-b"] {
        assert_eq!(ttl(&caches, name).await, None, "{name}");
    }
    for name in ["c_d", "c-d"] {
        assert!(ttl(&caches, name).await.is_some(), "{name} has no table");
    }
    assert!(caches.reload(config).is_err());
}
