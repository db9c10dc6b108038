//! `explain` for a key that is given as text, and examples of such text.

use std::sync::Arc;

use crate::config::Policy;
use crate::entry::Owner;
use crate::instance::{CacheState, CacheView};
use crate::manager::CacheManager;
use crate::read;
use crate::read::Explanation;
use crate::store::Key;

/// Longer than any key that the library writes.
const MAX_KEY_LEN: usize = 512;
/// All that the library writes in a key, beside letters and digits.
const PUNCTUATION: &[u8] = b"-_.@+/%~:,()=#!|";

/// Whether `text` is not empty, and has only characters that the library writes in a key or a tag.
pub(super) fn is_spelt_as_key(text: &str) -> bool {
    let can_be_in_key = |byte: u8| byte.is_ascii_alphanumeric() || PUNCTUATION.contains(&byte);
    !text.is_empty() && text.bytes().all(can_be_in_key)
}

pub(super) fn can_be_key(text: &str) -> bool {
    text.len() <= MAX_KEY_LEN && is_spelt_as_key(text)
}

impl CacheManager {
    /// What each level holds for a key that is written as in the store, such as `acme:7`. `None` if no
    /// code has used the cache.
    pub async fn explain(&self, cache: &str, key: &str) -> Option<Explanation> {
        self.in_use(cache)?;
        Some(self.explain_any(cache, key).await)
    }

    /// Like [`explain`](Self::explain), also for a cache that only other instances have used. Its entry
    /// is then judged by the settings of the config and of its `#[cacheable]`, if it has one.
    pub async fn explain_any(&self, cache: &str, key: &str) -> Explanation {
        if !can_be_key(key) {
            return Explanation::default();
        }
        let (cache, policy) = self.in_use(cache).unwrap_or_else(|| {
            // The instance does not keep it: a mistyped name must not become a cache.
            let policy = Policy {
                l1_max_entries: 1,
                ..self.policy(cache)
            };
            let state = CacheState::new(cache, &policy, &self.instance().clock);
            (Arc::new(state), policy)
        });
        let view = CacheView {
            instance: self.instance(),
            cache: &cache,
            policy: &policy,
        };
        let key = Key::new([&cache.prefix, key].concat());
        read::explain(view, (&key, Owner::ANY), &[], cache.value_type()).await
    }

    /// A made-up key, such as `text:123`, for each form of key that reads of the cache have missed L1
    /// with on this instance, up to eight. It shows how to write a key for [`explain`](Self::explain),
    /// and holds nothing of a real one.
    #[must_use]
    pub fn example_keys(&self, cache: &str) -> Vec<String> {
        self.in_use(cache)
            .map(|(cache, _)| cache.mistakes.key_forms.examples())
            .unwrap_or_default()
    }
}
