//! What a body gave, in the cache's terms.

use crate::key::Encoded;
use crate::value::AnyValue;

/// How a load ended.
pub(crate) enum Outcome {
    Failed,
    Answered(Answer),
}

/// The origin's answer for one key.
pub(crate) struct Answer {
    /// `None` says that there is no such thing.
    pub(crate) value: Option<AnyValue>,
    pub(crate) storable: bool,
    /// Tags that only the result could name.
    pub(crate) tags: Vec<Encoded>,
}

impl Answer {
    pub(crate) fn new(value: Option<AnyValue>) -> Self {
        Self {
            value,
            storable: true,
            tags: Vec::new(),
        }
    }

    pub(crate) fn unstored(mut self) -> Self {
        self.storable = false;
        self
    }

    pub(crate) fn tagged(mut self, tags: Vec<Encoded>) -> Self {
        self.tags = tags;
        self
    }
}
