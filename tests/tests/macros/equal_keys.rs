//! Equal values that serde spells in two ways.

use cache_core::{CacheManager, Secret};
use cache_tests::rig::Logs;
use chrono::{DateTime, FixedOffset, Utc};
use rust_decimal::Decimal;
use serde::{Serialize, Serializer};
use time::{OffsetDateTime, UtcOffset};

use crate::stage::{stage, stage_with};

/// An evict of either reaches the other, wherever it stands, and neither is given the other's value.
async fn assert_one_key<T: Serialize>(caches: &CacheManager, one: T, other: T) {
    #[derive(Serialize)]
    struct Query<T> {
        from: Option<T>,
    }
    async fn check<K: Serialize>(caches: &CacheManager, stored: K, evicted: K) {
        let cache = caches.cache::<u8>("equal");
        cache.put(&stored, 1).await;
        assert_eq!(
            (cache.get(&stored).await, cache.get(&evicted).await),
            (Some(1), None)
        );
        cache.evict(&evicted).await;
        assert_eq!(cache.get(&stored).await, None);

        cache.clone().with_tag(&stored).put(&0, 1).await;
        caches.invalidate().tag(&evicted).await;
        assert_eq!(cache.get(&0).await, None);
    }
    for (a, b) in [(&one, &other), (&other, &one)] {
        check(caches, a, b).await;
        check(caches, (7, a, b), (7, b, a)).await;
        check(caches, Secret(vec![a]), Secret(vec![b])).await;
        check(caches, Query { from: Some(a) }, Query { from: Some(b) }).await;
    }
}

fn decimal(text: &str) -> Decimal {
    text.parse().unwrap()
}

#[test]
fn equal_numbers_are_one_key() {
    /// It serializes as the type of this name in `bigdecimal` does.
    struct BigDecimal(&'static str);
    impl Serialize for BigDecimal {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_str(self.0)
        }
    }
    #[derive(Serialize)]
    struct Price(Decimal);

    stage(async |caches| {
        for (a, b) in [
            ("1.0", "1.00"),
            ("100", "100.0"),
            ("-0.050", "-0.05"),
            ("0", "0.0"),
        ] {
            assert_one_key(&caches, decimal(a), decimal(b)).await;
            assert_one_key(&caches, Price(decimal(a)), Price(decimal(b))).await;
        }
        for (a, b) in [
            ("12e+3", "12000"),
            ("1.50E-7", "0.00000015"),
            ("1e+5000", "10e+4999"),
        ] {
            assert_one_key(&caches, BigDecimal(a), BigDecimal(b)).await;
        }
        assert_one_key(&caches, 0.0, -0.0).await;
    });
}

#[test]
fn one_instant_in_two_offsets_is_one_key() {
    // The ends of a year and of a leap day, a fraction of a second, and a time before 1970.
    let instants = [
        (1_767_225_599, 0),
        (1_709_251_200, 120_000_000),
        (-86_401, 5),
    ];
    stage(async |caches| {
        for ((seconds, nanos), offset) in instants.into_iter().zip([19_800, -3600, 50_400]) {
            let utc = DateTime::<Utc>::from_timestamp(seconds, nanos).unwrap();
            let local = utc.with_timezone(&FixedOffset::east_opt(offset).unwrap());
            assert_one_key(&caches, utc.fixed_offset(), local).await;
            caches.cache("times").put(&utc, 1_u8).await;
            let as_text = serde_json::to_value(utc).unwrap();
            assert_eq!(caches.cache("times").get(&as_text).await, Some(1_u8));

            let utc = OffsetDateTime::from_unix_timestamp(seconds).unwrap();
            let local = utc.to_offset(UtcOffset::from_whole_seconds(offset).unwrap());
            assert_one_key(&caches, utc, local).await;
        }
    });
}

#[test]
fn text_that_looks_like_equal_numbers_is_two_keys() {
    stage(async |caches| {
        let versions = caches.cache::<u8>("versions");
        versions.put(&"1.1", 1).await;
        versions.put(&"1.10".to_owned(), 10).await;
        assert_eq!(
            (versions.get("1.1").await, versions.get("1.10").await),
            (Some(1), Some(10))
        );
    });
}

#[test]
fn a_pending_write_is_read_by_an_equal_decimal_and_never_by_other_text() {
    #[derive(Clone, Serialize, serde::Deserialize)]
    #[serde(transparent)]
    struct Version(String);

    stage_with("[caches.fees]\nwrite_behind = true", async |caches| {
        let fees = caches.cache::<u8>("fees");
        fees.write_behind()
            .unwrap()
            .set(&decimal("1.50"), &9)
            .await
            .unwrap();
        assert_eq!(fees.get_or_load(&decimal("1.5000"), async || 0).await, 9);

        let (writes, version) = (fees.write_behind().unwrap(), |it: &str| {
            Version(it.to_owned())
        });
        writes.set(&version("2.1"), &1).await.unwrap();
        assert!(writes.set(&version("2.10"), &10).await.is_err());
        assert_eq!(fees.get_or_load(&version("2.10"), async || 0).await, 0);
    });
}

/// After a read of `read`, each kind of write to `written` is seen.
async fn assert_reaches<R: Serialize + Sync, W: Serialize + Sync>(
    caches: &CacheManager,
    read: R,
    written: W,
) {
    let cache = caches.cache::<u8>("wrapped");
    cache.clear().await;
    cache.get_or_load(&read, async || 1).await;
    cache.evict(&written).await;
    assert_eq!(cache.get_or_load(&read, async || 2).await, 2);
    cache.put(&written, 3).await;
    assert_eq!(cache.get_or_load(&read, async || 3).await, 3);
    cache.put_many([(&written, 4)]).await;
    assert_eq!(cache.get_or_load(&read, async || 4).await, 4);

    cache.clone().with_tag(&read).put(&0, 1).await;
    assert_eq!(cache.get(&0).await, Some(1));
    caches.invalidate().tag(&written).await;
    assert_eq!(cache.get(&0).await, None);
}

#[test]
fn a_transparent_wrapper_is_never_stale_whether_it_holds_text_or_a_decimal() {
    #[derive(Serialize)]
    #[serde(transparent)]
    struct Version(&'static str);
    #[derive(Serialize)]
    #[serde(transparent)]
    struct Price(Decimal);

    let logs = Logs::capture();
    stage(async |caches| {
        for text in ["1.9", "1.10", "2.0"] {
            assert_reaches(&caches, Version(text), text).await;
            assert_reaches(&caches, text, Version(text)).await;
            assert_reaches(&caches, Secret(Version(text)), Secret(text)).await;
            assert_reaches(&caches, Secret(text), Secret(Version(text))).await;
        }
        for (a, b) in [("1.5", "1.50"), ("1.50", "1.5"), ("1.50", "1.500")] {
            assert_reaches(&caches, Price(decimal(a)), Price(decimal(b))).await;
            assert_reaches(&caches, Price(decimal(a)), decimal(b)).await;
            assert_reaches(&caches, decimal(a), Price(decimal(b))).await;
        }
    });
    assert_eq!(logs.count("drop `#[serde(transparent)]`"), 1);
}
