//! Turns the names that a user types or pastes into those that Redis has.

use std::sync::Arc;

use cache_core::__cli::escape;
use cache_core::store::Key;
use percent_encoding::percent_decode_str;

use crate::args::KeyArgs;
use crate::error::{Error, Result};
use crate::readings::Readings;

/// A namespace or a cache as the config spells it, given that or the form that Redis shows.
pub(crate) fn unescaped(name: &str) -> String {
    let decoded = percent_decode_str(name).decode_utf8();
    decoded.as_deref().unwrap_or(name).to_owned()
}

/// A namespace or a cache as Redis shows it, given either form.
pub(crate) fn escaped(name: &str) -> Arc<str> {
    escape(&unescaped(name))
}

/// The key that the user has named.
#[derive(Debug)]
pub(crate) struct GivenKey {
    pub(crate) cache: Arc<str>,
    /// Of the text without any prefix that was pasted with it.
    pub(crate) readings: Readings,
    /// Of the whole text, in case what looked like a prefix is part of the key, as in `("products", 7)`.
    with_prefix: Option<Readings>,
}

impl GivenKey {
    pub(crate) fn parse(namespace: &str, args: &KeyArgs) -> Result<Self> {
        let Some(key) = &args.key else {
            let whole = without(namespace, &args.cache).filter(|it| it.contains(':'));
            let (cache, key) = (whole.unwrap_or(&args.cache).split_once(':')).ok_or(
                Error::usage("give a cache and a key, as in: products acme:7"),
            )?;
            return Ok(Self {
                cache: escaped(cache),
                readings: Readings::of(key),
                with_prefix: None,
            });
        };
        let cache = escaped(&args.cache);
        let after_both = without(namespace, key).and_then(|it| without(&cache, it));
        let bare = after_both.or(without(&cache, key));
        Ok(Self {
            cache,
            readings: Readings::of(bare.unwrap_or(key)),
            with_prefix: bare.map(|_| Readings::of(key)),
        })
    }

    /// The likeliest of [`Self::keys`].
    pub(crate) fn key(&self) -> Key {
        self.in_cache(&self.readings.names[0])
    }

    /// The keys that it can mean, without a prefix.
    pub(crate) fn keys(&self) -> impl Iterator<Item = Key> {
        self.readings.names.iter().map(|it| self.in_cache(it))
    }

    /// The keys that it can mean if what looked like a prefix is none. The likeliest comes first.
    pub(crate) fn keys_with_prefix(&self) -> impl Iterator<Item = Key> {
        let names = self.with_prefix.iter().flat_map(|it| &it.names);
        names.map(|it| self.in_cache(it))
    }

    fn in_cache(&self, name: &str) -> Key {
        Key::new(format!("{}:{name}", self.cache))
    }
}

/// The tags that `text` can mean. It may be the name of a stamp.
pub(crate) fn tag(namespace: &str, text: &str) -> Readings {
    let bare = without(&format!("{namespace}:{{{namespace}}}:tag"), text);
    Readings::of(bare.unwrap_or(text))
}

/// What follows `prefix` and a colon, unless that is nothing.
fn without<'a>(prefix: &str, text: &'a str) -> Option<&'a str> {
    let rest = text.strip_prefix(prefix)?.strip_prefix(':');
    rest.filter(|it| !it.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(cache: &str, key: Option<&str>) -> Result<GivenKey> {
        let (cache, key) = (cache.into(), key.map(Into::into));
        GivenKey::parse("shop", &KeyArgs { cache, key })
    }

    #[test]
    fn a_key_is_the_same_with_any_prefix_or_none() {
        for (cache, key) in [
            ("products", Some("acme:7")),
            ("products", Some("products:acme:7")),
            ("products", Some("shop:products:acme:7")),
            ("products:acme:7", None),
            ("shop:products:acme:7", None),
        ] {
            assert_eq!(
                parse(cache, key).unwrap().key(),
                Key::new("products:acme:7")
            );
        }
    }

    #[test]
    fn a_key_that_starts_with_the_namespace_alone_has_no_prefix() {
        let given = parse("products", Some("shop:7")).unwrap();
        assert_eq!(given.key(), Key::new("products:shop:7"));
        assert_eq!(given.keys_with_prefix().count(), 0);
    }

    #[test]
    fn a_cache_may_be_spelled_as_in_the_config_or_as_in_redis() {
        for name in ["price list", "price%20list"] {
            assert_eq!(
                parse(name, Some("7")).unwrap().key(),
                Key::new("price%20list:7")
            );
        }
    }

    #[test]
    fn what_the_library_never_writes_is_read_only_as_text() {
        for (text, key) in [
            ("", "~"),
            ("a b", "a%20b"),
            ("{shop}", "%7Bshop%7D"),
            ("é\n", "%C3%A9%0A"),
        ] {
            let readings = tag("shop", text);
            assert_eq!(readings.names[0], key);
            assert!(readings.refuse_pattern().is_err(), "{text}");
        }
        assert!(parse("products", None).is_err());
    }
}
