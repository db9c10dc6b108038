//! Finds the fields of a key that serde does not show, such as a tenant under `#[serde(skip)]`.
//!
//! They stay out of the key's text, so an evict reaches the entry whatever they hold. Their hash goes
//! into the entry's owner, so a caller with other ones has a miss. A key that hides nothing gets no
//! such hash, and so shares its entry with a handle, which cannot look.

#![allow(
    missing_docs,
    missing_debug_implementations,
    reason = "these are public only for generated code"
)]

use std::collections::HashMap;
use std::fmt::Debug;
use std::hash::BuildHasher;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::buffer::Buffer;
use super::serializer::encode_nested;
use crate::entry::debug_text;

/// Generated code that calls [`HiddenFields::add`] for each part of a key.
pub type ShowParts<K> = fn(&K, &mut HiddenFields);

/// What `Debug` prints for a field that `skip_serializing_if` usually leaves out. No type has two.
const EMPTY: [&str; 6] = ["None", "[]", "{}", "\"\"", "false", "PhantomData"];

/// The outlines of keys that were found to have no hidden field, so that their hits print nothing.
static WHOLE: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; 1024];

#[derive(Default)]
pub struct HiddenFields {
    hashes: Vec<u64>,
    /// Whether a part has such a field, even an empty one.
    are_possible: bool,
}

impl HiddenFields {
    /// Takes one part of a key, through each trait that it has.
    pub fn add(
        &mut self,
        part: Option<&dyn erased_serde::Serialize>,
        debug: Option<&dyn Debug>,
        hash: Option<u64>,
    ) {
        let written = part.and_then(|it| encode_nested(it, 0).ok());
        let Some(written) = written.filter(|it| it.outline != 0) else {
            return;
        };
        let printed = debug.map(|it| format!("{it:?}"));
        // A hash does not tell what went into it, so without `Debug` it always counts.
        let finding = match &printed {
            Some(printed) => compare(printed, written.as_str()),
            None if hash.is_some() => Finding::Hidden,
            None => Finding::Whole,
        };
        self.are_possible |= finding != Finding::Whole;
        if finding == Finding::Hidden {
            self.hashes
                .extend(printed.as_deref().map(debug_text::digest));
            self.hashes.extend(hash);
        }
    }
}

/// Adds to `key` what `show` finds. `site` is the same only for calls that show the same types.
pub(super) fn add_to(key: &mut Buffer, site: [usize; 2], show: &dyn Fn(&mut HiddenFields)) {
    let id = foldhash::quality::FixedState::default().hash_one((site, key.outline));
    let slot = &WHOLE[(id >> 54) as usize];
    if slot.load(Relaxed) == id {
        return;
    }
    let mut found = HiddenFields::default();
    show(&mut found);
    if !found.are_possible {
        slot.store(id, Relaxed);
    }
    for hash in found.hashes {
        key.add_to_order(&hash.to_be_bytes());
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Finding {
    Whole,
    /// All the fields that serde left out are empty.
    Empty,
    Hidden,
}

/// Compares what `Debug` has `printed` of a part with what serde has `written`. A field that serde
/// renames beyond its case looks hidden too, which is safe.
fn compare(printed: &str, written: &str) -> Finding {
    // For each name: how much more often it is printed than written, and whether ever with a value.
    let mut fields = HashMap::<String, (isize, bool)>::new();
    for (name, value) in printed_fields(printed) {
        let (surplus, has_value) = fields.entry(letters(name)).or_default();
        *surplus += 1;
        *has_value |= !EMPTY.iter().any(|it| value.starts_with(it));
    }
    for item in written.split([',', '(']) {
        if let Some((name, _)) = item.split_once('=') {
            fields.entry(letters(name)).or_default().0 -= 1;
        }
    }
    fields.retain(|_, (surplus, _)| *surplus > 0);
    let empty: usize = fields.values().map(|it| it.0.unsigned_abs()).sum();

    // The fields of a tuple struct have no names, so they are counted by the commas between them.
    let count = |text: &str, pattern: &str| text.matches(pattern).count();
    let commas = count(written, ",") - count(written, "(,)") + count(written, "%2C%20");
    if fields.values().any(|it| it.1) || count(printed, ", ") > commas + empty {
        Finding::Hidden
    } else if empty > 0 {
        Finding::Empty
    } else {
        Finding::Whole
    }
}

/// The name of each field in `Name { name: value, name: value }`, and the text from its value on.
fn printed_fields(printed: &str) -> impl Iterator<Item = (&str, &str)> {
    printed.match_indices(": ").filter_map(|(at, _)| {
        let before = printed[..at].trim_end_matches(|it: char| it.is_alphanumeric() || it == '_');
        let name = &printed[before.len()..at];
        let is_field = (before.ends_with("{ ") || before.ends_with(", "))
            && name.starts_with(|it: char| !it.is_ascii_digit());
        is_field.then(|| (name, &printed[at + 2..]))
    })
}

/// What `rename_all` leaves of a name.
fn letters(name: &str) -> String {
    name.replace(['_', '-'], "").to_ascii_lowercase()
}
