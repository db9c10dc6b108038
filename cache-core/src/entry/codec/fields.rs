//! Finds a field that a struct reads but never writes, as with `#[serde(skip_serializing)]`.
//!
//! Such a field comes back as its default, and the shape hash does not cover it. bincode notices by
//! itself, because it runs out of bytes. The other codecs need this check.
//!
//! `Deserialize` lists the names that it reads, but with the aliases among them. So the value is
//! decoded once more, and a struct that accounts for `n` fields in `Serialize` is offered the field
//! with index `n`. It must not know that one. A thread does this once for each struct.

use std::cell::{Cell, RefCell};
use std::hash::BuildHasher;

use foldhash::HashSet;

use super::outline::Outline;

pub(super) type Names = &'static [&'static str];

thread_local! {
    /// The structs that have passed the check. It is per thread so that a hit takes no lock.
    static CHECKED: RefCell<HashSet<StructId>> = RefCell::default();
}

/// The part that one decoding has in the check.
#[derive(Default)]
pub(super) struct FieldCheck<'a> {
    /// Set by a first decoding that meets a struct which is not checked yet.
    pub(super) is_needed: Cell<bool>,
    /// Given to the second decoding: the outline of the value that the first one made.
    pub(super) outline: Option<&'a Outline>,
}

/// Identifies a struct, or a struct variant of an enum.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct StructId(u64);

impl StructId {
    pub(super) fn new(type_name: &str, fields: Names) -> Self {
        Self(foldhash::quality::FixedState::default().hash_one((type_name, fields)))
    }

    pub(super) fn is_checked(self) -> bool {
        CHECKED.try_with(|it| it.borrow().contains(&self)) == Ok(true)
    }

    pub(super) fn set_checked(self) {
        // While the thread exits, nothing is remembered.
        let _ = CHECKED.try_with(|it| it.borrow_mut().insert(self));
    }
}

/// How many of `fields` a struct accounts for in `Serialize`, if it wrote `written` entries.
///
/// Its `name` can differ between the two directions. Then it is recognized by its fields alone.
pub(super) fn count_serialized(
    outline: &Outline,
    name: &str,
    fields: Names,
    written: usize,
) -> usize {
    let is_named = outline.structs.iter().any(|it| it.name == name);
    let candidates = outline
        .structs
        .iter()
        .filter(|it| it.written == written && (it.name == name || !is_named));
    let counts = candidates.map(|it| it.names.iter().filter(|it| fields.contains(it)).count());
    match counts.max().unwrap_or(0) {
        // A hand-written `Serialize` may have written the struct as a map.
        0 if outline.has_map => written,
        count => count,
    }
}
