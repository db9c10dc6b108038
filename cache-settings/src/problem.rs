//! What is wrong with one setting.

use std::fmt::{self, Display};

/// Its text follows the name of the setting, and quotes no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Problem {
    /// The valid values, as they follow "must be".
    Expected(&'static str),
    ExpectedOrOff(&'static str),
    /// What to write instead.
    Ambiguous(&'static str),
    /// Names the other setting, and says why.
    Conflicts(&'static str),
    Unknown {
        known: &'static [&'static str],
    },
    NeedsRestart,
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Expected(what) => write!(f, "must be {what}"),
            Self::ExpectedOrOff(what) => write!(f, r#"must be "off" or {what}"#),
            Self::Ambiguous(remedy) => write!(f, "is ambiguous: {remedy}"),
            Self::Conflicts(with) => write!(f, "conflicts with {with}"),
            Self::Unknown { known } => {
                write!(f, "is not a setting; expected one of: {}", known.join(", "))
            }
            Self::NeedsRestart => f.write_str("cannot change without a restart"),
        }
    }
}
