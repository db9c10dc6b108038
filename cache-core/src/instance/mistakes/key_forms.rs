//! The forms of the keys that a cache's reads have used, such as "text, then an integer".
//!
//! A form holds only the kind of each part, so nothing that is made from it can reveal a key.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

/// How many forms are kept for a cache. Keys that are lists, or have optional parts, can have more.
const MAX_FORMS: usize = 8;
const BITS_PER_PART: u32 = 4;

#[derive(Default)]
pub(crate) struct KeyForms {
    /// Filled from the front. Zero is a free slot.
    forms: [AtomicU64; MAX_FORMS],
    /// Whether a read has used a form for which there was no slot.
    overflowed: AtomicBool,
}

impl KeyForms {
    /// Notes the key of a read, without the cache's prefix.
    pub(super) fn note(&self, key: &str) {
        let Some(Form(form)) = Form::of(key) else {
            return;
        };
        // Loads before it writes, so that reads of a known form do not contend.
        let takes = |slot: &AtomicU64| match slot.load(Relaxed) {
            0 => slot
                .compare_exchange(0, form, Relaxed, Relaxed)
                .map_or_else(|other| other == form, |_| true),
            known => known == form,
        };
        if !self.overflowed.load(Relaxed) && !self.forms.iter().any(takes) {
            self.overflowed.store(true, Relaxed);
        }
    }

    /// Whether the forms of all reads are known, and `key` has none of them.
    pub(crate) fn rules_out(&self, key: &str) -> bool {
        let is_complete = self.known().next().is_some() && !self.overflowed.load(Relaxed);
        is_complete && Form::of(key).is_some_and(|form| self.known().all(|it| it != form))
    }

    /// A made-up key of each form, in the order of their first use.
    pub(crate) fn examples(&self) -> Vec<String> {
        self.known().map(Form::example).collect()
    }

    fn known(&self) -> impl Iterator<Item = Form> {
        let forms = self.forms.iter().map(|slot| slot.load(Relaxed));
        forms.take_while(|&form| form != 0).map(Form)
    }
}

/// The [`PartKind`] of each part of a key, with the first in the lowest bits. Never zero.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Form(u64);

impl Form {
    /// `None` for a key that was shortened, or has more parts than fit.
    fn of(key: &str) -> Option<Self> {
        if key.contains('|') {
            return None;
        }
        let mut form = 0;
        for (part, index) in key.split(':').zip(0..) {
            form |= (PartKind::of(part) as u64).checked_shl(index * BITS_PER_PART)?;
        }
        Some(Self(form))
    }

    fn example(self) -> String {
        let example_at = |shift| {
            let code = self.0 >> shift & ((1 << BITS_PER_PART) - 1);
            let found = EXAMPLES.iter().find(|(kind, _)| *kind as u64 == code);
            found.map(|(_, example)| *example)
        };
        let shifts = (0..u64::BITS).step_by(BITS_PER_PART as usize);
        shifts.map_while(example_at).collect::<Vec<_>>().join(":")
    }
}

/// What a part of a key is, as far as its spelling tells. `entry/key` documents the spellings.
#[derive(Clone, Copy)]
enum PartKind {
    Integer = 1,
    Text,
    Bool,
    Float,
    None,
    Secret,
    Variant,
    Unit,
    List,
    Fields,
    /// What follows the colon that ends a list of one.
    Empty,
}

const EXAMPLES: [(PartKind, &str); 11] = [
    (PartKind::Integer, "123"),
    (PartKind::Text, "text"),
    (PartKind::Bool, "!true"),
    (PartKind::Float, "!1.5"),
    (PartKind::None, "!none"),
    (PartKind::Secret, "!secret(hash)"),
    (PartKind::Variant, "#Variant"),
    (PartKind::Unit, "()"),
    (PartKind::List, "(a,b)"),
    (PartKind::Fields, "(field=value)"),
    (PartKind::Empty, ""),
];

impl PartKind {
    fn of(part: &str) -> Self {
        match part.as_bytes() {
            [] => Self::Empty,
            b"()" => Self::Unit,
            b"!true" | b"!false" => Self::Bool,
            [b'!', ..] if part.starts_with("!secret(") => Self::Secret,
            [b'!', ..] if part.contains("!none") => Self::None,
            [b'!', ..] => Self::Float,
            [b'#', ..] => Self::Variant,
            [b'(', inside @ ..] => match inside.iter().find(|it| b"=,(".contains(it)) {
                Some(b'=') => Self::Fields,
                _ => Self::List,
            },
            [b'-', digits @ ..] | digits if digits.iter().all(u8::is_ascii_digit) => Self::Integer,
            _ => Self::Text,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde::Serialize;

    use super::*;
    use crate::entry::key::{Secret, encode};

    #[derive(Serialize)]
    enum Sort {
        Newest,
    }

    #[derive(Serialize)]
    struct Page {
        size: u8,
    }

    fn after_reading(key: &impl Serialize) -> KeyForms {
        let forms = KeyForms::default();
        forms.note(encode("", key).unwrap().as_str());
        forms
    }

    #[test]
    fn an_example_has_the_form_of_the_key_and_none_of_its_content() {
        for (forms, example) in [
            (after_reading(&("ann", -7)), "text:123"),
            (after_reading(&("7", "", "-")), "text:text:text"),
            (after_reading(&(false, 2.5, None::<u8>)), "!true:!1.5:!none"),
            (after_reading(&Secret("token")), "!secret(hash)"),
            (after_reading(&(Sort::Newest, [4, 5])), "#Variant:(a,b)"),
            (after_reading(&Page { size: 20 }), "(field=value)"),
            (after_reading(&vec![9]), "123:"),
            (after_reading(&()), "()"),
        ] {
            assert_eq!(forms.examples(), [example]);
            assert!(!forms.rules_out(example));
        }
    }

    #[test]
    fn a_key_with_other_parts_is_ruled_out() {
        let forms = after_reading(&("ann", 7));
        assert!(!forms.rules_out("bob:8"));
        for key in ["", "ann", "ann:", "7:ann", "ann:~7", "ann:7:8", "é"] {
            assert!(forms.rules_out(key), "{key}");
        }
    }

    #[test]
    fn nothing_is_ruled_out_on_partial_knowledge() {
        assert!(!KeyForms::default().rules_out("7"));
        let forms = after_reading(&7);
        assert!(!forms.rules_out("shortened|0f") && !forms.rules_out(&"1:".repeat(16)));
        (1..=20).for_each(|parts| forms.note(&"1:".repeat(parts)));
        assert_eq!(forms.examples().len(), MAX_FORMS);
        assert!(!forms.rules_out("text"));
    }
}
