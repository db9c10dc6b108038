//! An entry's age and freshness as headers (RFC 9111, RFC 5861 and RFC 9211).
//!
//! A downstream cache subtracts `Age` from `max-age`, so `max-age` is the whole lifetime and not
//! the time that is left. All rounding is towards less time left.
//!
//! nginx serves a stored response with a new `Date` and the old `Age`, so a browser behind it would
//! get all of the time again that was left when nginx stored it. A public response therefore has
//! `Expires`, a fixed time, and no `max-age`, which would override that.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use cache_core::{Level, ReadInfo};
use headers::{Age, CacheControl, Expires, Header, HeaderMapExt};
use http::header::{CACHE_CONTROL, CACHE_STATUS};
use http::{HeaderMap, HeaderName, HeaderValue};

/// nginx ignores `Age` and would start the lifetime anew. This header tells it the time that is
/// left, and is not passed on. It overrides `private`, so only public responses have it.
const X_ACCEL_EXPIRES: HeaderName = HeaderName::from_static("x-accel-expires");

/// The longest lifetime that every cache can read (RFC 9111, 1.2.2). It also keeps `Expires` within
/// the years that a date can have.
const MAX_LIFETIME: Duration = Duration::from_secs(1 << 31);

/// What the application allows browsers and proxies to do with a response.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct DownstreamPolicy {
    pub(super) public: bool,
    pub(super) reuse: Reuse,
    pub(super) max_age: Option<Duration>,
    pub(super) shared_max_age: Option<Duration>,
}

/// Ordered from the strictest, so `min` gives the stricter of two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reuse {
    NoStore,
    NoCache,
    #[default]
    WhileFresh,
}

impl DownstreamPolicy {
    /// The response's `Date`. A public one is dated back by its `Age`, as a proxy's hit is, because
    /// its whole lifetime is counted from `Date` to `Expires`.
    pub(super) fn date(&self, info: Option<&ReadInfo>) -> SystemTime {
        let age = info
            .filter(|_| self.public)
            .map_or(0, |it| it.age().as_secs());
        let now = UNIX_EPOCH.elapsed().unwrap_or_default();
        UNIX_EPOCH + now.saturating_sub(Duration::from_secs(age))
    }

    /// Sets `Cache-Control`, `Expires`, `Age` and `Cache-Status`. `info` is `None` if no cached read
    /// was made.
    pub(super) fn write_headers(
        &self,
        info: Option<&ReadInfo>,
        date: SystemTime,
        headers: &mut HeaderMap,
    ) {
        let control = if self.public {
            CacheControl::new().with_public()
        } else {
            CacheControl::new().with_private()
        };
        // If the cache did not store the value, the application excluded it or a write overtook it.
        // Nobody downstream may store it either.
        match (self.reuse, info.filter(|it| it.is_stored())) {
            (Reuse::NoStore, _) | (_, None) => {
                headers.typed_insert(CacheControl::new().with_no_store());
            }
            (Reuse::NoCache, _) => headers.typed_insert(control.with_no_cache()),
            (Reuse::WhileFresh, Some(info)) => self.write_lifetimes(control, info, date, headers),
        }
        if let Some(info) = info {
            headers.typed_insert(Age::from_secs(info.age().as_secs()));
        }
        headers.insert(CACHE_STATUS, header_value(&cache_status(info)));
    }

    fn write_lifetimes(
        &self,
        mut control: CacheControl,
        info: &ReadInfo,
        date: SystemTime,
        headers: &mut HeaderMap,
    ) {
        let left = |limit: Option<Duration>| info.fresh_for().min(limit.unwrap_or(Duration::MAX));
        let lifetime = |limit| {
            let end = info.age().as_secs() + left(limit).as_secs();
            Duration::from_secs(end.saturating_sub(stale_seconds(info))).min(MAX_LIFETIME)
        };
        if self.public {
            headers.typed_insert(Expires::from(date + lifetime(self.max_age)));
            let left = left(self.shared_max_age.or(self.max_age));
            headers.insert(X_ACCEL_EXPIRES, left.as_secs().into());
        } else {
            control = control.with_max_age(lifetime(self.max_age));
        }
        if self.shared_max_age.is_some() {
            control = control.with_s_max_age(lifetime(self.shared_max_age));
        }

        // `CacheControl` does not know the directives of RFC 5861.
        let mut lines = Vec::new();
        control.encode(&mut lines);
        let known = lines.iter().filter_map(|line| line.to_str().ok());
        let windows = [
            ("stale-while-revalidate", info.stale_while_revalidate()),
            ("stale-if-error", info.stale_if_error()),
        ];
        let windows = windows
            .into_iter()
            .filter(|(_, window)| window.as_secs() > 0)
            .map(|(name, window)| format!("{name}={}", window.as_secs()));
        let directives: Vec<_> = known.map(str::to_owned).chain(windows).collect();
        headers.insert(CACHE_CONTROL, header_value(&directives.join(", ")));
    }
}

/// For how many seconds the value has been stale, rounded up. At least 1 if it is stale.
fn stale_seconds(info: &ReadInfo) -> u64 {
    let stale_for = info.stale_for();
    let seconds = stale_for.as_secs() + u64::from(stale_for.subsec_nanos() > 0);
    seconds.max(info.is_stale().into())
}

fn cache_status(info: Option<&ReadInfo>) -> String {
    let Some(info) = info else {
        return "cache-web; fwd=bypass".to_owned();
    };
    let ttl = i128::from(info.fresh_for().as_secs()) - i128::from(stale_seconds(info));
    match info.level() {
        Level::L1 => format!("cache-web; hit; ttl={ttl}; detail=l1"),
        Level::L2 => format!("cache-web; hit; ttl={ttl}; detail=l2"),
        _ if info.is_stored() => format!("cache-web; fwd=miss; stored; ttl={ttl}"),
        _ => "cache-web; fwd=miss".to_owned(),
    }
}

fn header_value(text: &str) -> HeaderValue {
    HeaderValue::from_str(text).expect("it is made of fixed words and numbers")
}
