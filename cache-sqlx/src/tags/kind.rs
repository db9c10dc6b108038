//! The types whose equality can be reproduced from the text of their values.

use std::borrow::Cow;

use cache_postgres::__sql::ColumnSchema;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Equal values have the same text.
    Verbatim,
    /// The same, but a setting decides how the server prints it.
    Bytes,
    Numeric,
    Text,
    Citext,
    /// Text under the nondeterministic collation with this id.
    Collated(u32),
}

impl Kind {
    pub(super) fn of(column: &ColumnSchema) -> Option<Self> {
        // The log lacks generated columns.
        let output = column.output_function.as_deref();
        let kind = match output.filter(|_| !column.is_generated)? {
            "int2out" | "int4out" | "int8out" | "boolout" | "uuid_out" | "enum_out"
            | "date_out" | "timestamp_out" | "timestamptz_out" => Self::Verbatim,
            "byteaout" => Self::Bytes,
            "numeric_out" => Self::Numeric,
            "textout" | "varcharout" | "bpcharout" => Self::Text,
            "citextout" => Self::Citext,
            _ => return None,
        };
        match &column.collation {
            None => Some(kind),
            Some(it) => is_plain_locale(it.locale.as_ref()?).then_some(Self::Collated(it.oid)),
        }
    }

    /// Gives equal values one text, which some unequal ones share. `None` if it cannot tell.
    ///
    /// All text is folded alike, so one tag serves `=`, `lower(..) =` and casts between text types.
    pub(super) fn fold(self, text: &str) -> Option<Cow<'_, str>> {
        match self {
            Self::Numeric if text.contains('.') => {
                Some(text.trim_end_matches('0').trim_end_matches('.').into())
            }
            Self::Verbatim | Self::Bytes | Self::Numeric => Some(text.into()),
            // Such a collation can take any other character for an ASCII one, or for none.
            Self::Collated(_) if !text.bytes().all(|it| matches!(it, b' '..=b'~')) => None,
            Self::Text | Self::Citext | Self::Collated(_) => Some(fold_text(text).into()),
        }
    }
}

/// Drops case, and the padding of a `char(n)`. In Turkish and Lithuanian `lower` also adds or removes
/// marks above an i.
fn fold_text(text: &str) -> String {
    let lower = text.chars().flat_map(char::to_lowercase);
    let folded: String = lower
        .flat_map(char::to_uppercase)
        .filter(|it| !('\u{300}'..='\u{36f}').contains(it))
        .map(|it| if "ÌÍĨ".contains(it) { 'I' } else { it })
        .collect();
    folded.trim_end_matches(' ').to_owned()
}

/// Whether two printable ASCII texts that are equal in this ICU locale differ only in case. Other
/// locales can ignore punctuation or leading zeros, or take two letters for one.
fn is_plain_locale(locale: &str) -> bool {
    const WORDS: &str = "und en us u ks level1 level2 level3 kc true false \
                         colstrength primary secondary tertiary colcaselevel yes no";
    let locale = locale.to_ascii_lowercase();
    let (language, _) = locale.split_once(['-', '_', '@']).unwrap_or((&locale, ""));
    let mut words = locale.split(['-', '_', '@', '=', ';']);
    matches!(language, "" | "und" | "en")
        && words.all(|word| word.is_empty() || WORDS.split(' ').any(|it| it == word))
}

#[test]
fn equal_values_fold_to_one_text() {
    for (kind, one, other) in [
        (Kind::Numeric, "10.500", "10.5"),
        (Kind::Numeric, "100.0", "100"),
        (Kind::Text, "ab  ", "ab"),
        (Kind::Citext, "ΟΔΟΣ", "οδος"),
        (Kind::Citext, "İI", "iı"),
        (Kind::Collated(1), "Ann", "aNN"),
    ] {
        assert_eq!(kind.fold(one).unwrap(), kind.fold(other).unwrap());
    }
    assert_ne!(Kind::Numeric.fold("100"), Kind::Numeric.fold("10"));
    assert_eq!(Kind::Collated(1).fold("Änn"), None);
    assert!(is_plain_locale("und-u-ks-level2") && is_plain_locale("@colStrength=secondary"));
    assert!(!is_plain_locale("und-u-ka-shifted") && !is_plain_locale("no"));
}
