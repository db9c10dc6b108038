//! The `outcome` field of a store operation's span.

use crate::store::{Claimed, Receipt, Stored};

pub(crate) trait SpanOutcome {
    fn outcome(&self) -> &'static str {
        "ok"
    }
}

impl SpanOutcome for () {}

impl SpanOutcome for Receipt {}

/// A pair goes by its first part.
impl<A: SpanOutcome, B> SpanOutcome for (A, B) {
    fn outcome(&self) -> &'static str {
        self.0.outcome()
    }
}

impl SpanOutcome for Option<Stored> {
    fn outcome(&self) -> &'static str {
        if self.is_some() { "hit" } else { "miss" }
    }
}

impl SpanOutcome for bool {
    fn outcome(&self) -> &'static str {
        if *self { "stored" } else { "refused" }
    }
}

impl SpanOutcome for Claimed {
    fn outcome(&self) -> &'static str {
        match self {
            Self::Granted => "granted",
            Self::Found(_) => "hit",
            Self::Loading(_) | Self::Writing => "taken",
        }
    }
}
