//! The keys or tags that typed text can stand for.
//!
//! A shell has no types. `42` may be a number or text, and a colon may separate two parts or belong to
//! a URL. Redis has each of those under another name.

use cache_core::__cli::{escape, is_spelt_as_key, join_key, key_part, respelled};
use cache_core::Secret;

use crate::error::{Error, Result};

/// Enough for five parts. Each further part multiplies the readings by about four.
const MAX_READINGS: usize = 1024;

#[derive(Debug)]
pub(crate) struct Readings {
    /// As Redis would have them, with the text as typed first if it is spelt so. Never empty.
    pub(crate) names: Vec<String>,
    is_spelt_as_key: bool,
    is_complete: bool,
}

impl Readings {
    pub(crate) fn of(text: &str) -> Self {
        let parts: Vec<_> = text.split(':').collect();
        let all = combinations(&parts);
        let is_complete = all.is_some();
        // Without the rest, there is still the text as typed, and as a single part.
        let all = all.unwrap_or_else(|| forms(text).into_iter().map(|it| vec![it]).collect());
        let as_typed = join_key(&[text.to_owned()]);
        let mut names = Vec::from_iter(as_typed);
        for name in all.iter().filter_map(|parts| join_key(parts)) {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        Self {
            names,
            is_spelt_as_key: is_spelt_as_key(text),
            is_complete,
        }
    }

    /// For text that Redis has nothing for. The evict of a pattern would otherwise seem to succeed.
    pub(crate) fn refuse_pattern(&self) -> Result<()> {
        if self.is_spelt_as_key {
            return Ok(());
        }
        Err(Error::usage(
            "Redis has nothing under that text, and there are no patterns: use `evict-tag` or `clear` \
             for many keys. For an entry that is only in L1, write it as Redis would: with a colon \
             between its parts, and with all text but letters, digits and -_.@+/ percent-encoded, as \
             in acme:a%20b",
        ))
    }

    /// For text that Redis has nothing for, and whose entry may be under a reading that was left out.
    pub(crate) fn require_complete(&self) -> Result<()> {
        if self.is_complete {
            return Ok(());
        }
        Err(Error::usage(
            "that was evicted as typed, but Redis had nothing under it, and it has too many colons to \
             try every reading. Write a colon within a part as %3A, and put ~ before digits that are text",
        ))
    }
}

/// Every way to join neighbours of `parts` into one part and to write each. `None` if there are too many.
fn combinations(parts: &[&str]) -> Option<Vec<Vec<String>>> {
    // At each index, the combinations of that many leading parts.
    let mut by_len = vec![vec![Vec::<String>::new()]];
    for end in 1..=parts.len() {
        let mut all = Vec::new();
        for (start, heads) in by_len.iter().enumerate().rev() {
            for form in forms(&parts[start..end].join(":")) {
                all.extend(
                    heads
                        .iter()
                        .map(|head| [&head[..], std::slice::from_ref(&form)].concat()),
                );
            }
        }
        if all.len() > MAX_READINGS {
            return None;
        }
        by_len.push(all);
    }
    by_len.pop()
}

/// How Redis may have one part that was typed as `text`.
fn forms(text: &str) -> Vec<String> {
    let mut forms = forms_as_spelt(text);
    if let Some(respelled) = respelled(text) {
        forms.extend(key_part(&respelled));
        forms.extend(key_part(&Secret(&respelled)));
        forms.extend(text.parse::<f64>().ok().and_then(|it| key_part(&it)));
    }
    forms
}

fn forms_as_spelt(text: &str) -> Vec<String> {
    let as_text = key_part(&text).unwrap_or_else(|| escape(text).to_string());
    let is_as_stored = is_spelt_as_key(text) && !text.contains(':');
    let is_scalar = ["true", "false", "none"].contains(&text)
        || (text.contains('.') && text.parse::<f64>().is_ok());
    let is_variant = text.starts_with(char::is_alphabetic) && text == as_text;
    let forms = [
        (is_as_stored && text != as_text).then(|| text.to_owned()),
        Some(as_text),
        is_scalar.then(|| format!("!{text}")),
        is_variant.then(|| format!("#{text}")),
        key_part(&Secret(text)),
    ];
    forms.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_or_an_instant_is_also_read_in_its_stored_spelling() {
        for (typed, stored) in [
            ("1.50", "1.50"),
            ("1.50", "1.5"),
            ("1.50", "!1.5"),
            ("acme:2.0", "acme:~2"),
            ("2024-01-01T10:00:00+02:00", "2024-01-01T08%3A00%3A00Z"),
        ] {
            assert!(
                Readings::of(typed).names.contains(&stored.to_owned()),
                "{stored}"
            );
        }
    }
}
