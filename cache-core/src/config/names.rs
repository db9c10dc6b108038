//! Which cache a table of the config is for.
//!
//! An environment variable cannot spell `user-roles`: it reaches the config as `user_roles`. So names
//! that look alike are one name here, although their keys in the store differ.

use unicode_normalization::UnicodeNormalization;

/// Whether an environment variable could have given this name.
pub(super) fn is_spelt_as_variable(name: &str) -> bool {
    name.bytes()
        .all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || it == b'_')
}

/// The same for names that differ only in case, punctuation, spaces or Unicode form.
pub(super) fn folded(name: &str) -> String {
    let name: String = name.to_lowercase().nfc().collect();
    let mut folded = String::new();
    for word in name.split(|it: char| it.is_ascii_punctuation() || it.is_whitespace()) {
        // `shard-1-12` is not `shard-11-2`.
        if folded.ends_with(char::is_numeric) && word.starts_with(char::is_numeric) {
            folded.push('_');
        }
        folded.push_str(word);
    }
    folded
}
