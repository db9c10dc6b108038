//! Values that PostgreSQL takes as equal, though their text differs.
//!
//! The log has a value as it is stored, and a reader may have found the row by any equal one.

use std::borrow::Cow;

/// A way in which equal values of a column differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Spelling {
    /// `char(n)` ignores spaces at the end.
    Padding,
    /// `citext` and `uuid` ignore case.
    Case,
    /// A nondeterministic collation may ignore case, accents, width and more.
    Collation,
    /// `numeric` ignores zeros at the end of its fraction.
    Scale,
}

pub(crate) type Spellings = &'static [Spelling];

/// Another text for the value, or `text` itself if there is none.
pub(super) fn respell(text: &str, ways: Spellings) -> Cow<'_, str> {
    let respell = |text: Cow<'_, str>, way: &Spelling| way.apply(&text).into();
    ways.iter().fold(text.into(), respell)
}

impl Spelling {
    fn apply(self, text: &str) -> String {
        let in_other_case = || {
            let both = [text.to_uppercase(), text.to_lowercase()];
            both.into_iter().find(|it| it != text)
        };
        match self {
            Self::Padding => format!("{text} "),
            Self::Case => in_other_case().unwrap_or_else(|| text.to_owned()),
            // Collations ignore a soft hyphen. It keeps a closure that only folds case from passing
            // for one that gives all equal values one key.
            Self::Collation => format!("{}\u{ad}", Self::Case.apply(text)),
            Self::Scale if text.contains('.') => format!("{text}0"),
            Self::Scale => format!("{text}.0"),
        }
    }
}
