//! What slots and stamps are called.
//!
//! Names arrive escaped: they hold no white space, control character or brace, and a namespace or
//! a cache name holds no colon.

use std::sync::Arc;

use smol_str::SmolStr;

/// The name of a slot within its namespace: the cache, a colon and the encoded key.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key(SmolStr);

impl Key {
    /// Wraps text such as `products:acme:7`.
    pub fn new(text: impl AsRef<str>) -> Self {
        Self(SmolStr::new(text))
    }

    /// The whole text.
    #[inline]
    #[must_use]
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn of_cache(cache: &str, in_cache: &str) -> Self {
        Self([cache, ":", in_cache].into_iter().collect())
    }

    /// What follows the name of the cache and its colon.
    pub(crate) fn in_cache(&self) -> &str {
        self.0.get(self.cache().len() + 1..).unwrap_or_default()
    }

    /// The escaped name of the cache.
    #[must_use]
    pub fn cache(&self) -> &str {
        let end = self.0.bytes().position(|byte| byte == b':');
        end.and_then(|end| self.0.get(..end)).unwrap_or(&self.0)
    }
}

impl std::borrow::Borrow<str> for Key {
    fn borrow(&self) -> &str {
        &self.0
    }
}

/// Entries that share a stamp, and so can be invalidated together.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Group {
    /// All entries of the cache with this escaped name.
    Cache(Arc<str>),
    /// All entries, in any cache, that carry this encoded tag.
    Tag(Arc<str>),
}

impl Group {
    pub(crate) fn name(&self) -> &str {
        let (Self::Cache(name) | Self::Tag(name)) = self;
        name
    }

    pub(crate) fn tag(&self) -> Option<&Arc<str>> {
        match self {
            Self::Tag(tag) => Some(tag),
            Self::Cache(_) => None,
        }
    }
}
