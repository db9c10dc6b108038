//! What a body gave, in the cache's terms.

use std::time::Duration;

use super::key::EncodedKey;
use super::value::AnyValue;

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
    /// Tags that only the result could name.
    pub(crate) tags: Vec<EncodedKey>,
    /// A TTL of the value's own, which only ever shortens the cache's.
    pub(crate) ttl: Duration,
    pub(crate) row_version: Option<u64>,
}

impl Answer {
    pub(crate) fn new(value: Option<AnyValue>) -> Self {
        Self {
            value,
            storable: true,
            tags: Vec::new(),
            ttl: Duration::MAX,
            row_version: None,
        }
    }

    pub(crate) fn unstored(mut self) -> Self {
        self.storable = false;
        self
    }

    pub(crate) fn lasting(mut self, ttl: Duration) -> Self {
        self.storable &= !ttl.is_zero();
        self.ttl = ttl;
        self
    }

    pub(crate) fn tagged(mut self, tags: Vec<EncodedKey>) -> Self {
        self.tags = tags;
        self
    }
}
