use std::time::Duration;

use cache_core::{Codec, Config, ConfigError, Consistency, L1Policy, Settings};

const FILE: &str = r#"namespace = "shop"
store_timeout = "100ms"

[defaults]
l1_ttl = "1m 30s" # a comment
jitter = 0

[caches.products]
l1 = false
l2 = false
bypass = true
l2_ttl = "10years"
negative_ttl = "1ms"
l1_max_entries = 5_000
l1_max_bytes = "1.5 GB"
l1_policy = "LRU"
max_value_bytes = 4096
max_wait = "2s"
degraded_ttl = "3s"
consistency = "strict"
codec = "json"

[caches."user.roles"]
"#;

fn expected() -> Config {
    let products = Settings::new()
        .l1(false)
        .l2(false)
        .bypass(true)
        .l2_ttl(Duration::from_secs(315_576_000))
        .negative_ttl(Duration::from_millis(1))
        .l1_max_entries(5000)
        .l1_max_bytes(1_500_000_000)
        .l1_policy(L1Policy::Lru)
        .max_value_bytes(4096)
        .max_wait(Duration::from_secs(2))
        .degraded_ttl(Duration::from_secs(3))
        .consistency(Consistency::Strict)
        .codec(Codec::Json);
    Config::default()
        .namespace("shop")
        .store_timeout(Duration::from_millis(100))
        .defaults(Settings::new().l1_ttl(Duration::from_secs(90)).jitter(0.0))
        .cache("products", products)
        .cache("user.roles", Settings::new())
}

fn read(contents: impl AsRef<[u8]>) -> Result<Config, ConfigError> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("cache.toml");
    std::fs::write(&path, contents).unwrap();
    Config::from_file(path)
}

#[test]
fn a_file_can_say_all_that_code_can() {
    assert_eq!(read(FILE), Ok(expected()));
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let saved = format!("\u{feff}{}", FILE.trim_end().replace('\n', "\r\n"));
    assert_eq!(read(saved), Ok(expected()));
}

#[test]
fn an_empty_file_sets_nothing() {
    assert_eq!(read(""), Ok(Config::default()));
}

#[test]
fn code_adds_to_a_file_without_losing_its_settings() {
    let ttl = Settings::new().l2_ttl(Duration::from_secs(1));
    let config = read("caches.a = { l2_ttl = '9s', l1 = false }").unwrap();
    assert_eq!(
        config.cache("a", ttl),
        Config::default().cache("a", ttl.l1(false))
    );
}

#[test]
fn an_error_names_the_file_and_the_line() {
    let error = read("\u{feff}[defaults]\r\n\r\nl2_ttl = 30\r\n")
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("cache.toml: line 3: `defaults.l2_ttl` must be"),
        "{error}"
    );

    let error = read("[defaults]\nl2_ttl = 30s\n").unwrap_err().to_string();
    assert!(error.contains("cache.toml: line 2: "), "{error}");
}

#[test]
fn a_file_that_cannot_be_read_is_named() {
    let error = read(b"\xff\xfen\0").unwrap_err().to_string();
    assert!(
        error.contains("cache.toml") && error.contains("UTF-8"),
        "{error}"
    );

    let error = Config::from_file("no/such/cache.toml")
        .unwrap_err()
        .to_string();
    assert!(error.starts_with("no/such/cache.toml: "), "{error}");
}
