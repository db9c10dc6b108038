use cache_core::Config;
use config::{File, FileFormat};

use crate::layers::App;

/// Checks the error for one dotted line, both on its own and in a section of a larger config.
#[track_caller]
fn refused(line: &str, expected: &str) {
    let alone = Config::from_toml(line).unwrap_err().to_string();
    let as_section = config::Config::builder()
        .add_source(File::from_str(
            &format!("[cache]\n{line}"),
            FileFormat::Toml,
        ))
        .build()
        .and_then(config::Config::try_deserialize::<App>)
        .unwrap_err()
        .to_string();
    for error in [alone, as_section] {
        assert!(error.contains(expected), "{line}: {error}");
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[track_caller]
fn refuses_all(path: &str, values: &[&str], expected: &str) {
    for value in values {
        refused(
            &format!("{path} = {value}"),
            &format!("`{path}` must be {expected}"),
        );
    }
}

#[test]
fn a_duration_needs_a_unit_and_a_sane_length() {
    let values = [
        "30",
        "'30'",
        "0",
        "'0s'",
        "'-5s'",
        "'500us'",
        "'11years'",
        "'18446744073709551615s 1000000000ns'",
        "''",
        "'hunter2'",
        "true",
        "['5s']",
        "{ secs = 5 }",
        "07:30:00",
    ];
    for path in [
        "caches.products.l2_ttl",
        "defaults.negative_ttl",
        "store_timeout",
        "heartbeat_interval",
    ] {
        refuses_all(path, &values, "a duration with a unit");
    }
}

#[test]
fn an_ambiguous_unit_is_refused_with_its_remedy() {
    let durations = ["caches.a.ttl", "defaults.stale_if_error", "store_timeout"].as_slice();
    let sizes = ["caches.a.l1_max_bytes", "defaults.max_value_bytes"].as_slice();
    for (paths, values, remedy) in [
        (
            durations,
            ["15M", "1h 30M", "500M"],
            "write `m` for minutes",
        ),
        (
            durations,
            ["1 30m", "1 000ms", "1h 1 5s"],
            "give each number a unit",
        ),
        (sizes, ["64M", "64mb", "500 Kb"], "write `kB`, `MB` or `GB`"),
    ] {
        for (path, value) in paths.iter().flat_map(|path| values.map(|it| (path, it))) {
            refused(
                &format!("{path} = '{value}'"),
                &format!("`{path}` is ambiguous: {remedy}"),
            );
        }
    }
    let read = |ttl, size| {
        Config::from_toml(&format!(
            "defaults = {{ ttl = '{ttl}', l1_max_bytes = '{size}' }}"
        ))
        .unwrap()
    };
    assert_eq!(read("1 h 30 min", "64Mi"), read("90m", "67108864"));
    assert_eq!(read("12months", "64 KB"), read("31560192s", "64000B"));
}

#[test]
fn jitter_is_a_fraction_below_one() {
    refuses_all(
        "defaults.jitter",
        &["1", "1.0", "-0.1", "nan", "inf", "'10%'"],
        "a number",
    );
}

#[test]
fn a_size_is_positive_and_bounded() {
    let counts = ["0", "-1", "1.5", "'many'", "1000000001"];
    refuses_all("defaults.l1_max_entries", &counts, "a whole number");
    refuses_all(
        "defaults.l1_max_bytes",
        &["0", "'0MiB'", "-1", "'2TiB'", "'5 pages'"],
        "a size",
    );
    refuses_all("defaults.max_value_bytes", &["0", "'257MiB'"], "a size");
}

#[test]
fn a_wrong_word_lists_the_right_ones() {
    refuses_all("defaults.bypass", &["'maybe'", "2"], "true or false");
    refuses_all(
        "defaults.consistency",
        &["'strong'"],
        r#""eventual" or "strict""#,
    );
    refuses_all("defaults.l1_policy", &["'lfu'"], r#""tinylfu" or "lru""#);
    refuses_all(
        "defaults.codec",
        &["'cbor'"],
        r#""bincode", "messagepack" or "json""#,
    );
}

#[test]
fn a_namespace_is_text_that_is_not_empty() {
    refuses_all("namespace", &["''", "' '"], "a name that is not empty");
    refuses_all("namespace", &["7", "[]"], "text");
    refuses_all(
        "namespace",
        &["'shop '", "'cafe\u{301}'"],
        "without space around it, and in composed",
    );
}

#[test]
fn an_unknown_setting_is_named_and_its_value_is_not() {
    for path in [
        "url",
        "l2_ttl",
        "defaults.tti",
        "caches.a.l2_tll",
        r#"caches."a b".url"#,
    ] {
        let expected = format!("`{path}` is not a setting; expected one of: ");
        refused(&format!("{path} = 'redis://:hunter2@cache'"), &expected);
    }
}

#[test]
fn a_value_where_a_table_belongs_is_named() {
    refused("defaults = 5", "`defaults` to be a table");
    refused("caches = ['a']", "`caches` to be a table");
    refused("caches.l2_ttl = 'hunter2'", "`caches.l2_ttl` to be a table");
}

#[test]
fn a_heartbeat_must_suit_degraded_ttl_and_leases() {
    let slow = "heartbeat_interval = '10s'\n[defaults]\ndegraded_ttl = '30s'";
    Config::from_toml(slow).unwrap();
    for (setting, cause) in [
        ("degraded_ttl = '29s'", "`degraded_ttl`"),
        ("consistency = 'strict'", "lease"),
    ] {
        let error = Config::from_toml(&format!("{slow}\n[caches.rows]\n{setting}"));
        let error = error.unwrap_err().to_string();
        assert!(
            error.contains("`heartbeat_interval`") && error.contains(cause),
            "{error}"
        );
    }
}
