use std::time::Duration;

use cache_core::{Config, Settings};
use config::{Environment, File, FileFormat};
use serde::Deserialize;

#[derive(Debug, Deserialize)]
pub(crate) struct App {
    cache: Config,
}

const BASE: &str = r#"
[cache]
namespace = "shop"

[cache.defaults]
jitter = 0.05

[cache.caches.products]
l1_ttl = "10s"
l2_ttl = "1m"
"#;

const PRODUCTION: &str = r#"
[cache.caches.products]
l2_ttl = "15m"
"#;

pub(crate) fn load(
    variables: &[(&str, &str)],
    try_parsing: bool,
) -> Result<Config, config::ConfigError> {
    let variables = variables
        .iter()
        .map(|&(name, value)| (name.to_owned(), value.to_owned()));
    let environment = Environment::with_prefix("APP")
        .separator("__")
        .try_parsing(try_parsing)
        .source(Some(variables.collect()));
    let app: App = config::Config::builder()
        .add_source(File::from_str(BASE, FileFormat::Toml))
        .add_source(File::from_str(PRODUCTION, FileFormat::Toml))
        .add_source(environment)
        .build()?
        .try_deserialize()?;
    Ok(app.cache)
}

#[test]
fn later_files_and_the_environment_override_single_settings() {
    let variables = [
        ("APP__CACHE__NAMESPACE", "shop-eu"),
        ("APP__CACHE__DEFAULTS__JITTER", "0.2"),
        ("APP__CACHE__CACHES__PRODUCTS__BYPASS", "true"),
        ("APP__CACHE__CACHES__PRODUCTS__L1_MAX_ENTRIES", "5000"),
        ("APP__CACHE__CACHES__USER_ROLES__L1_MAX_BYTES", "1024"),
    ];
    let products = Settings::new()
        .l1_ttl(Duration::from_secs(10))
        .l2_ttl(Duration::from_secs(900))
        .bypass(true)
        .l1_max_entries(5000);
    let expected = Config::default()
        .namespace("shop-eu")
        .defaults(Settings::new().jitter(0.2))
        .cache("products", products)
        .cache("user_roles", Settings::new().l1_max_bytes(1024));
    for try_parsing in [false, true] {
        assert_eq!(load(&variables, try_parsing).unwrap(), expected);
    }
}

#[test]
fn a_bad_variable_is_named_by_its_setting() {
    for try_parsing in [false, true] {
        let error = load(
            &[("APP__CACHE__CACHES__PRODUCTS__L2_TTL", "30")],
            try_parsing,
        );
        let error = error.unwrap_err().to_string();
        assert!(
            error.contains("`caches.products.l2_ttl` must be a duration"),
            "{error}"
        );
    }
}

#[test]
fn a_section_can_come_from_json() {
    let app: App = serde_json::from_str(r#"{"cache": {"caches": {"a": {"l1": false}}}}"#).unwrap();
    assert_eq!(
        app.cache,
        Config::default().cache("a", Settings::new().l1(false))
    );
}

#[test]
fn ttl_sets_each_level_that_has_none_of_its_own() {
    let read = |lines| Config::from_toml(&format!("[defaults]\n{lines}")).unwrap();
    let expected = read("l1_ttl = '1s'\nl2_ttl = '1m'");
    assert_eq!(read("l1_ttl = '1s'\nttl = '1m'"), expected);
    assert_eq!(read("ttl = '1s'\nl2_ttl = '1m'"), expected);
}
