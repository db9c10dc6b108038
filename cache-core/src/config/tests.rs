use std::collections::HashSet;
use std::time::Duration;

use cache_settings::kind::{MAX_DURATION, MIN_DURATION};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const NO_CODE: Settings = Settings::new();

const fn secs(secs: u64) -> Duration {
    Duration::from_secs(secs)
}

fn config(text: &str) -> Config {
    Config::from_toml(text).unwrap()
}

#[test]
fn the_built_in_values_are_pinned() {
    let expected = config(
        r#"
        [defaults]
        l1 = true
        l2 = true
        bypass = false
        l1_ttl = "30s"
        l2_ttl = "5m"
        negative_ttl = "10s"
        jitter = 0.1
        l1_max_entries = 10000
        l1_max_bytes = "64MiB"
        l1_policy = "tinylfu"
        max_value_bytes = "8MiB"
        max_wait = "10s"
        degraded_ttl = "5s"
        consistency = "eventual"
        "#,
    );
    let built_in = Config::default().policy("any", &NO_CODE);
    assert_eq!(built_in, expected.policy("any", &NO_CODE));
    assert_eq!(
        built_in.codec == Codec::MessagePack,
        !cfg!(feature = "bincode")
    );
    assert_eq!(Config::default().timeout(), Duration::from_millis(250));
}

#[test]
fn a_cache_overrides_the_code_which_overrides_the_defaults() {
    let config = config(
        "defaults = { l2_ttl = '100s', l1_ttl = '1s', max_wait = '1s' }\n\
         caches.products.l2_ttl = '300s'",
    );
    let code = Settings::new().l2_ttl(secs(200)).l1_ttl(secs(2));
    let policy = config.policy("products", &code);
    assert_eq!(policy.l2_ttl, secs(300));
    assert_eq!(policy.l1_ttl, secs(2));
    assert_eq!(policy.max_wait, secs(1));
    assert_eq!(policy.degraded_ttl, secs(5));
    assert_eq!(config.policy("other", &code).l2_ttl, secs(200));
    assert_eq!(config.cache_names().collect::<Vec<_>>(), ["products"]);
}

#[test]
fn l2_ttl_caps_the_other_ttls() {
    let policy = config("defaults.l2_ttl = '2s'").policy("any", &NO_CODE);
    assert_eq!([policy.l1_ttl, policy.negative_ttl], [secs(2); 2]);
}

#[test]
fn a_config_built_in_code_is_refused_by_name() {
    let base = Config::default;
    let in_cache = |settings| base().cache("a", settings);
    let refused = |config: Config, path: &str| {
        let error = config.validate().unwrap_err().to_string();
        assert!(error.starts_with(&format!("`{path}`")), "{error}");
    };
    refused(base().namespace(""), "namespace");
    refused(base().store_timeout(Duration::ZERO), "store_timeout");
    refused(base().defaults(NO_CODE.jitter(f64::NAN)), "defaults.jitter");
    refused(in_cache(NO_CODE.l2_ttl(Duration::MAX)), "caches.a.l2_ttl");
    refused(in_cache(NO_CODE.l1_max_bytes(0)), "caches.a.l1_max_bytes");
    let at_the_limits = in_cache(NO_CODE.ttl(MAX_DURATION).jitter(0.0));
    assert_eq!(at_the_limits.validate(), Ok(()));
}

#[test]
fn a_reload_that_needs_a_restart_is_refused_by_name() {
    for (changed, path) in [
        ("namespace = 'shop'", "namespace"),
        ("defaults.l1_max_entries = 5", "defaults.l1_max_entries"),
        ("caches.a.l1_max_bytes = '1MiB'", "caches.a.l1_max_bytes"),
        // The built-in value, but the code may have declared another.
        ("caches.a.l1_policy = 'tinylfu'", "caches.a.l1_policy"),
    ] {
        let expected = format!("`{path}` cannot change without a restart");
        for (old, new) in [("", changed), (changed, "")] {
            let error = config(old).check_reload(&config(new)).unwrap_err();
            assert_eq!(error.to_string(), expected);
        }
    }
}

#[test]
fn other_settings_can_be_reloaded() {
    let old = config("caches.a.l1_max_entries = 5");
    let new = config(
        "store_timeout = '1s'\n\
         defaults = { l1_max_entries = 10000, l2_ttl = '1m' }\n\
         caches.a = { l1_max_entries = 5, bypass = true }\n\
         caches.b.l1 = false",
    );
    assert_eq!(old.check_reload(&new), Ok(()));
}

#[cfg(not(feature = "bincode"))]
#[test]
fn choosing_bincode_without_its_feature_names_the_feature() {
    let error = Config::from_toml("defaults.codec = 'bincode'").unwrap_err();
    assert!(error.to_string().contains("needs the `bincode` feature"));
}

#[test]
fn settings_can_key_a_map() {
    let layers = [
        NO_CODE,
        NO_CODE.jitter(f64::NAN),
        NO_CODE.jitter(0.2),
        NO_CODE.l1(true),
    ];
    assert_eq!(
        layers.iter().chain(&layers).collect::<HashSet<_>>().len(),
        layers.len()
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn whatever_the_code_declares_gives_a_policy_in_range(
        span in prop_oneof![Just(Duration::ZERO), Just(Duration::MAX), any::<Duration>()],
        jitter in prop_oneof![Just(1.0), prop::num::f64::ANY],
        size in prop_oneof![Just(0), any::<usize>()],
    ) {
        let code = NO_CODE.ttl(span).negative_ttl(span).max_wait(span).degraded_ttl(span)
            .jitter(jitter)
            .l1_max_entries(size as u64).l1_max_bytes(size as u64).max_value_bytes(size);
        let p = Config::default().policy("any", &code);
        for span in [p.l1_ttl, p.l2_ttl, p.negative_ttl, p.max_wait, p.degraded_ttl] {
            prop_assert!((MIN_DURATION..=MAX_DURATION).contains(&span));
        }
        prop_assert!((0.0..1.0).contains(&p.jitter));
        prop_assert!((1..=1_000_000_000).contains(&p.l1_max_entries));
        prop_assert!((1..=1 << 40).contains(&p.l1_max_bytes));
        prop_assert!((1..=256 << 20).contains(&p.max_value_bytes));
    }

    #[test]
    fn a_config_that_was_read_is_valid(
        name in "l2_ttl|jitter|l1_max_entries|l1_max_bytes|max_value_bytes",
        value in "(-?[0-9]{1,21}(\\.[0-9]{1,3})? ?(ns|ms|s|y|B|GiB|EiB|é|)){1,2}",
    ) {
        match Config::from_toml(&format!("defaults.{name} = '{value}'")) {
            Ok(config) => prop_assert_eq!(config.validate(), Ok(())),
            Err(error) => prop_assert!(error.to_string().contains(&name)),
        }
    }
}

#[test]
fn code_that_needs_write_behind_bypasses_its_cache_in_a_build_without_it() {
    let policy = Config::default().policy("views", &Settings::new().write_behind(true));
    assert_eq!(policy.bypass, !cfg!(feature = "write-behind"));
}
