//! Finds the cached keys that someone may have meant by a key that has no entry.
//!
//! A near key has every id and word of the typed one. So the search cannot be used to list keys, or to
//! complete a token or an address.

use futures_util::future::join_all;
use indexmap::IndexSet;

use super::explain::can_be_key;
use crate::manager::CacheManager;

/// How many entries of L1 one search looks at, which takes a few milliseconds.
const MAX_SCANNED: usize = 20_000;
/// How many keys one search looks up in the store.
const MAX_CANDIDATES: usize = 16;

/// What the library writes before a variant, before text that is all digits, and before a boolean.
const TYPE_MARKS: [char; 3] = ['#', '~', '!'];

impl CacheManager {
    /// Up to 16 keys with an entry that differ from `key` only in upper and lower case, in a mark such
    /// as `#` or `~`, or in parts that are unit variants, booleans or `None`.
    ///
    /// It looks through 20,000 entries of L1 at most, and asks the store for a few likely spellings.
    pub async fn near_keys(&self, cache: &str, key: &str) -> Vec<String> {
        if !can_be_key(key) {
            return Vec::new();
        }
        let examples = self.example_keys(cache);
        // A cache that this instance has not read has no examples.
        let with_integers = key.replace('~', "");
        let forms = examples
            .iter()
            .map(String::as_str)
            .chain([key, &with_integers]);
        let mut candidates: IndexSet<_, foldhash::fast::RandomState> =
            forms.flat_map(|form| respellings(key, form)).collect();
        candidates.extend(self.near_keys_in_l1(cache, key));
        candidates.shift_remove(key);
        // Another spelling is a likelier slip than another variant.
        candidates.sort_by_cached_key(|it| !key.split(':').all(|part| has_part(it, part)));
        candidates.truncate(MAX_CANDIDATES);

        let if_cached = async |key: String| {
            let found = self.explain_any(cache, &key).await;
            found.l1().or(found.l2()).map(|_| key)
        };
        let found = join_all(candidates.into_iter().map(if_cached)).await;
        found.into_iter().flatten().collect()
    }

    fn near_keys_in_l1(&self, cache: &str, typed: &str) -> Vec<String> {
        let Some((cache, _)) = self.in_use(cache) else {
            return Vec::new();
        };
        let entries = cache.l1.entries.iter().take(MAX_SCANNED);
        let near = entries.filter_map(|entry| {
            let key = std::str::from_utf8(entry.key_in_cache()).ok()?;
            is_near(typed, key).then(|| key.to_owned())
        });
        near.collect()
    }
}

fn is_near(typed: &str, cached: &str) -> bool {
    let mut typed = typed.split(':').peekable();
    let fits = |part| {
        let stands_for_it = |it: &&str| is_alike(it, part) || (is_choice(it) && is_choice(part));
        typed.next_if(stands_for_it).is_some() || is_choice(part)
    };
    cached.split(':').all(fits) && typed.next().is_none()
}

fn has_part(key: &str, part: &str) -> bool {
    key.split(':').any(|it| is_alike(it, part))
}

fn is_alike(one: &str, other: &str) -> bool {
    unmarked(one).eq_ignore_ascii_case(unmarked(other))
}

fn unmarked(part: &str) -> &str {
    part.trim_start_matches(TYPE_MARKS)
}

/// Whether the part is one of a few that the code names, and so holds no user's data.
fn is_choice(part: &str) -> bool {
    matches!(part, "!true" | "!false" | "!none") || (part.starts_with('#') && !part.contains('('))
}

/// `typed` with the marks of the key `form`, in the usual cases of text and of variants.
fn respellings(typed: &str, form: &str) -> Vec<String> {
    type Case = fn(&str) -> String;
    const CASES: [(Case, Case); 4] = [
        (str::to_owned, str::to_owned),
        (str::to_owned, str::to_ascii_lowercase),
        (str::to_owned, capitalized),
        (str::to_ascii_lowercase, str::to_ascii_lowercase),
    ];
    if typed.split(':').count() != form.split(':').count() {
        return Vec::new();
    }
    let is_integer = |part: &str| part.parse::<i128>().is_ok();
    let respell = |(text_case, variant_case): (Case, Case)| {
        let parts = typed.split(':').map(unmarked).zip(form.split(':'));
        let parts = parts.map(|(part, example)| match example.chars().next() {
            Some('#') => format!("#{}", variant_case(part)),
            Some('!') => format!("!{}", part.to_ascii_lowercase()),
            _ if is_integer(part) && !is_integer(example) => format!("~{part}"),
            _ => text_case(part),
        });
        parts.collect::<Vec<_>>().join(":")
    };
    CASES.map(respell).into()
}

fn capitalized(word: &str) -> String {
    let mut word = word.to_ascii_lowercase();
    if let Some(first) = word.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    word
}
