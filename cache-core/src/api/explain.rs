//! `explain` for a key that is given as text.

use crate::entry::Owner;
use crate::instance::CacheView;
use crate::manager::CacheManager;
use crate::read;
use crate::read::Explanation;
use crate::store::Key;

/// Longer than any key that the library writes.
const MAX_KEY_LEN: usize = 512;

impl CacheManager {
    /// What each level holds for a key that is written as in the store, such as `acme:7`. `None` if no
    /// code has used the cache.
    pub async fn explain(&self, cache: &str, key: &str) -> Option<Explanation> {
        let (cache, policy) = self.in_use(cache)?;
        let can_be_in_key = |byte: u8| byte.is_ascii_graphic() && !b"{}".contains(&byte);
        if key.len() > MAX_KEY_LEN || !key.bytes().all(can_be_in_key) {
            return Some(Explanation::default());
        }
        let view = CacheView {
            instance: self.instance(),
            cache: &cache,
            policy: &policy,
        };
        let key = Key::new([&cache.prefix, key].concat());
        Some(read::explain(view, (&key, Owner::ANY), &[], cache.value_type()).await)
    }
}
