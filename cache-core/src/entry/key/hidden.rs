//! Finds the fields of a key that serde does not show, such as a tenant under `#[serde(skip)]`.
//!
//! They stay out of the key's text, so an evict reaches the entry whatever they hold. They go into the
//! entry's owner, so a caller with other ones has a miss. That happens in two ways:
//!
//! - Every part that is not plain has a *look*, a hash of its `Debug` and its `Hash`. Looks count only
//!   between two callers that both have one, so the entry is still shared with a handle, which has none.
//! - A field that `Debug` names and serde does not is certainly hidden. That counts against everyone.

#![allow(
    missing_docs,
    missing_debug_implementations,
    reason = "these are public only for generated code"
)]

use std::collections::HashMap;
use std::fmt::{Debug, Write};
use std::hash::BuildHasher;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::buffer::Buffer;
use super::plain;
use super::serializer::examine;
use crate::entry::debug_text;

/// Generated code that calls [`HiddenFields::add`] for each part of a key.
pub type ShowParts<K> = fn(&K, &mut HiddenFields);

/// What `Debug` prints for a field that `skip_serializing_if` usually leaves out. No type has two.
const EMPTY: [&str; 6] = ["None", "[]", "{}", "\"\"", "false", "PhantomData"];

/// For a site and an outline: their hash, with the [`FINDINGS`] in its last bits. A key in which a field
/// is left out is never here.
static KNOWN: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; 1024];
/// No part has a look, so a hit prints nothing. Only the types of the parts decide this.
const IS_PLAIN: u64 = 1;
const PARTS_KEPT: u32 = 7;
/// [`IS_PLAIN`], and then whether each of the first parts is plain.
const FINDINGS: u64 = (2 << PARTS_KEPT) - 1;

/// A part of a key that can be serialized.
pub trait Examinable {
    /// Its text, if it has a struct, and whether it is a newtype around a plain type.
    fn examine(&self) -> (Option<String>, bool);
}

impl<T: Serialize> Examinable for T {
    fn examine(&self) -> (Option<String>, bool) {
        examine(self).map_or((None, false), |it| {
            let text = (it.outline != 0).then(|| it.as_str().to_owned());
            (text, it.is_plain_newtype)
        })
    }
}

#[derive(Default)]
pub struct HiddenFields {
    /// Whether keys of this outline are known to have only a look.
    is_known: bool,
    /// One bit for each of the first parts that is plain.
    plain_parts: u64,
    parts: u32,
    look: Option<u64>,
    /// Whether a part has a field that serde leaves out, even an empty one.
    are_possible: bool,
    are_found: bool,
}

impl HiddenFields {
    /// Takes one part of a key, through each trait that it has.
    pub fn add(
        &mut self,
        type_name: &'static str,
        part: Option<&dyn Examinable>,
        debug: Option<&dyn Debug>,
        hash: &dyn Fn() -> Option<u64>,
    ) {
        let bit = if self.parts < PARTS_KEPT {
            2 << self.parts
        } else {
            0
        };
        self.parts += 1;
        let mut written = None;
        if !self.is_known || bit == 0 {
            let is_plain;
            (written, is_plain) = match part {
                Some(part) if !plain::is_plain(type_name) => part.examine(),
                _ => (None, true),
            };
            if is_plain {
                self.plain_parts |= bit;
                return;
            }
        } else if self.plain_parts & bit != 0 {
            return;
        }

        let (mut printed, hash) = (Buffer::new(), hash());
        let printed = debug.map(|it| {
            // What was printed before an error is still a look.
            write!(printed, "{it:?}").ok();
            printed.as_str()
        });
        let digest = printed.map(|it| debug_text::digest(plain::unwrap_newtype(it, type_name)));
        for next in [digest, hash].into_iter().flatten() {
            self.look = Some(xxh3_64_with_seed(
                &next.to_be_bytes(),
                self.look.unwrap_or(0),
            ));
        }
        // A hash does not tell what went into it, so without `Debug` it always counts.
        let finding = match (written, printed) {
            (Some(written), Some(printed)) => compare(printed, &written),
            (Some(_), None) if hash.is_some() => Finding::Hidden,
            _ => Finding::Whole,
        };
        self.are_possible |= finding != Finding::Whole;
        self.are_found |= finding == Finding::Hidden;
    }
}

/// Adds to `key` what `show` finds. `site` is the same only for calls that show the same types.
#[inline]
pub(super) fn add_to(key: &mut Buffer, site: [usize; 2], show: &dyn Fn(&mut HiddenFields)) {
    let id = foldhash::fast::FixedState::default().hash_one((site, key.outline)) & !FINDINGS;
    let slot = &KNOWN[(id >> 54) as usize];
    if slot.load(Relaxed) != id | IS_PLAIN {
        look_at(key, id, slot, show);
    }
}

#[inline(never)]
fn look_at(key: &mut Buffer, id: u64, slot: &AtomicU64, show: &dyn Fn(&mut HiddenFields)) {
    let (known, mut found) = (slot.load(Relaxed), HiddenFields::default());
    if known & !FINDINGS == id {
        (found.is_known, found.plain_parts) = (true, known & FINDINGS);
    }
    show(&mut found);
    if !found.is_known && !found.are_possible {
        let is_plain = u64::from(found.look.is_none());
        slot.store(id | found.plain_parts | is_plain, Relaxed);
    }
    key.is_ambiguous |= found.are_found;
    match found.look {
        // An owner has room for an order or a look.
        Some(look) if found.are_found || key.order != 0 => key.add_to_order(&look.to_be_bytes()),
        Some(look) => key.look = ((look >> 32) as u32).max(1),
        None => {}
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
    // The key of a map is written as a field is, and must not pass for a field of its name.
    for (at, _) in printed.match_indices("\": ") {
        let name = printed[..at].rsplit('"').next().unwrap_or_default();
        fields.entry(letters(name)).and_modify(|it| it.0 += 1);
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
