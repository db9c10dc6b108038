//! Which other caches cut the life of a cache's entries short.

use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde::Serialize;

/// The loads whose values expire before their own TTL, because an entry that they read does.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(super) struct InputLimit {
    /// The cache of the entry that expires first.
    cache: String,
    /// Whether that entry is a negative one, which has its own TTL.
    negative: bool,
    loads: u64,
}

/// It has at most two limits for each cache, under the cache's escaped name.
#[derive(Default)]
pub(crate) struct InputLimits(Mutex<Vec<InputLimit>>);

impl InputLimits {
    pub(crate) fn add_load(&self, escaped_cache: &str, negative: bool) {
        let mut limits = self.0.lock();
        let is_same = |it: &&mut InputLimit| it.cache == escaped_cache && it.negative == negative;
        match limits.iter_mut().find(is_same) {
            Some(limit) => limit.loads += 1,
            None => limits.push(InputLimit {
                cache: escaped_cache.to_owned(),
                negative,
                loads: 1,
            }),
        }
    }

    /// Names each cache as the stats do.
    pub(super) fn snapshot(&self) -> Vec<InputLimit> {
        let unescaped = |it: &InputLimit| InputLimit {
            cache: percent_decode_str(&it.cache).decode_utf8_lossy().into(),
            ..*it
        };
        self.0.lock().iter().map(unescaped).collect()
    }
}
