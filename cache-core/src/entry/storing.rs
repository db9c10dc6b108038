//! Decides whether a new entry is stored, by a fill or by a put. It reads no clock and changes nothing.

/// What is known of a new entry.
#[derive(Clone, Copy)]
#[expect(
    clippy::struct_excessive_bools,
    clippy::struct_field_names,
    reason = "each is an independent fact"
)]
pub(crate) struct StoreFacts {
    /// Its caller wants it cached, it was made from fresh values, and it fits.
    pub(crate) is_storable: bool,
    /// While its body ran, an invalidation reached something that it learned of only from that body: a
    /// dependency, a tag or its key.
    pub(crate) is_overtaken: bool,
    /// Its load began under a hold-off.
    pub(crate) is_held_off: bool,
    /// This instance knows of no newer row version. L2 knows better, if it answers.
    pub(crate) is_newest_row: bool,
    /// Whether L2 takes it. `None` if there is no answer from L2.
    pub(crate) is_taken_by_l2: Option<bool>,
}

/// Why an entry enters no cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    /// It may lack a write. A caller that came after its load began may have come after that write.
    Overtaken,
    /// It may lack a write that came after all who wait for it, or be from a replica that lags.
    Outdated,
    /// It is a right answer, and only not for the cache.
    Unstorable,
}

impl StoreFacts {
    pub(crate) fn verdict(self) -> Result<(), Refusal> {
        if self.is_overtaken {
            Err(Refusal::Overtaken)
        } else if self.is_held_off || !self.is_taken_by_l2.unwrap_or(self.is_newest_row) {
            Err(Refusal::Outdated)
        } else if self.is_storable {
            Ok(())
        } else {
            Err(Refusal::Unstorable)
        }
    }
}

impl Refusal {
    /// Whether what is made from the entry must not be stored either.
    pub(crate) fn spreads(self) -> bool {
        self != Self::Unstorable
    }
}
