//! The name of a feed's publication, from which those of its slots and locks are made.

use xxhash_rust::xxh3::xxh3_64;

use crate::error::FeedError;
use crate::wire::{escape_identifier, escape_literal};

/// It has only the characters that PostgreSQL allows in the name of a slot.
#[derive(Clone, Debug)]
pub(crate) struct FeedName(String);

fn is_allowed(it: char) -> bool {
    matches!(it, 'a'..='z' | '0'..='9' | '_')
}

impl FeedName {
    pub(crate) fn new(name: &str) -> Result<Self, FeedError> {
        if (1..=63).contains(&name.len()) && name.chars().all(is_allowed) {
            return Ok(Self(name.to_owned()));
        }
        let message = format!("the feed's name {name:?} is not 1 to 63 of a-z, 0-9 and _");
        Err(FeedError::setup(message))
    }

    /// Two namespaces must not share a slot, and the names of slots are shared by all databases of
    /// a server. A release that changed the result would abandon every existing publication.
    pub(crate) fn derive(namespace: &str, database: &str) -> Self {
        let readable = namespace.chars().map(|it| it.to_ascii_lowercase());
        let readable: String = readable.filter(|&it| is_allowed(it)).take(32).collect();
        let hash = xxh3_64(format!("{namespace}\0{database}").as_bytes()) >> 32;
        Self(format!("cache_feed_{readable}_{hash:08x}"))
    }

    /// The name of a feed of all tables. A [`ChangeFeed`](crate::ChangeFeed) can run beside it.
    pub(crate) fn of_all_tables(&self) -> Self {
        Self(self.0.replacen("cache_feed_", "cache_sql_", 1))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    pub(super) fn identifier(&self) -> String {
        escape_identifier(&self.0)
    }

    pub(super) fn literal(&self) -> String {
        escape_literal(&self.0)
    }

    /// How the names of its slots begin. It leaves room for 19 more characters.
    pub(super) fn slot_prefix(&self) -> String {
        match self.0.get(..35).filter(|_| self.0.len() > 44) {
            Some(head) => format!("{head}_{:08x}", xxh3_64(self.0.as_bytes()) >> 32),
            None => self.0.clone(),
        }
    }

    /// The first half of the key of each advisory lock. It fits an `integer`.
    pub(super) fn lock_class(&self) -> u64 {
        xxh3_64(self.0.as_bytes()) >> 33
    }
}

#[test]
fn the_default_name_and_its_locks_stay_the_same_between_releases() {
    let name = FeedName::derive("shop", "shop");
    assert_eq!(
        (name.as_str(), name.lock_class()),
        ("cache_feed_shop_2e1a3995", 498_820_869)
    );
    let others = [("Shop!", "shop"), ("shop", "other")];
    for (namespace, database) in others {
        let other = FeedName::derive(namespace, database);
        assert!(other.0 != name.0 && FeedName::new(&other.0).is_ok());
    }
}
