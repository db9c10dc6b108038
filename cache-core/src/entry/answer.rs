//! What a body gave, in the cache's terms.

use std::time::Duration;

use super::value::AnyValue;
use crate::entry::key::{EncodedKey, KeyError};

/// How a body failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Failure {
    /// The origin is in trouble, so a stale value may stand in.
    Fault,
    /// The origin works and has said no, as with "forbidden". The caller must see that.
    Refusal,
}

/// The origin's answer for one key.
pub(crate) struct Answer {
    /// `None` says that there is no such thing.
    pub(crate) value: Option<AnyValue>,
    pub(crate) storable: bool,
    /// Whether the caller's closures have given it its tags and its TTL.
    pub(crate) follows_rules: bool,
    /// Tags that only the result could name.
    pub(crate) tags: Result<Vec<EncodedKey>, KeyError>,
    /// A TTL of the value's own, which only ever shortens the cache's.
    pub(crate) ttl: Duration,
    pub(crate) row_version: Option<u64>,
}

impl Answer {
    pub(crate) fn new(value: Option<AnyValue>) -> Self {
        Self {
            value,
            storable: true,
            follows_rules: false,
            tags: Ok(Vec::new()),
            ttl: Duration::MAX,
            row_version: None,
        }
    }
}
