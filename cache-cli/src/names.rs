//! Turns the names that a user types or pastes into those that Redis has.

use std::sync::Arc;

use cache_core::__cli::{escape, is_spelt_as_key};
use cache_core::store::Key;
use percent_encoding::percent_decode_str;

use crate::args::KeyArgs;
use crate::error::{Error, Result};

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
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct GivenKey {
    /// Without any prefix that was pasted with it.
    pub(crate) key: Key,
    /// The key that is meant if what looked like a prefix is part of it, as in `("products", 7)`.
    pub(crate) literal: Option<Key>,
}

impl GivenKey {
    pub(crate) fn parse(namespace: &str, args: &KeyArgs) -> Result<Self> {
        let Some(key) = &args.key else {
            let whole = without(namespace, &args.cache).filter(|it| it.contains(':'));
            let (cache, key) = (whole.unwrap_or(&args.cache).split_once(':')).ok_or(
                Error::usage("give a cache and a key, as in: products acme:7"),
            )?;
            let key = Key::new(format!("{}:{}", escaped(cache), checked(key)?));
            return Ok(Self { key, literal: None });
        };
        let (cache, key) = (escaped(&args.cache), checked(key)?);
        let in_cache = |key| Key::new(format!("{cache}:{key}"));
        let after_both = without(namespace, key).and_then(|it| without(&cache, it));
        let bare = after_both.or(without(&cache, key));
        Ok(Self {
            key: in_cache(bare.unwrap_or(key)),
            literal: bare.map(|_| in_cache(key)),
        })
    }
}

/// The tag, which may be given as the name of its stamp.
pub(crate) fn tag<'a>(namespace: &str, text: &'a str) -> Result<&'a str> {
    let bare = without(&format!("{namespace}:{{{namespace}}}:tag"), text);
    checked(bare.unwrap_or(text))
}

/// What follows `prefix` and a colon, unless that is nothing.
fn without<'a>(prefix: &str, text: &'a str) -> Option<&'a str> {
    let rest = text.strip_prefix(prefix)?.strip_prefix(':');
    rest.filter(|it| !it.is_empty())
}

/// The evict of a pattern would seem to succeed, a space would make the broadcast unreadable, and
/// braces would name the library's own keys.
fn checked(text: &str) -> Result<&str> {
    if !is_spelt_as_key(text) {
        return Err(Error::usage(
            "no key or tag looks like that, and there are no patterns: use `evict-tag` or `clear` \
             for many keys. Give one as Redis shows it: with a colon between its parts, and with \
             all text but letters, digits and -_.@+/ percent-encoded, as in acme:a%20b",
        ));
    }
    Ok(text)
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
            assert_eq!(parse(cache, key).unwrap().key, Key::new("products:acme:7"));
        }
    }

    #[test]
    fn a_key_that_starts_with_the_namespace_alone_has_no_prefix() {
        let (key, literal) = (Key::new("products:shop:7"), None);
        assert_eq!(
            parse("products", Some("shop:7")).unwrap(),
            GivenKey { key, literal }
        );
    }

    #[test]
    fn a_cache_may_be_spelled_as_in_the_config_or_as_in_redis() {
        for name in ["price list", "price%20list"] {
            assert_eq!(
                parse(name, Some("7")).unwrap().key,
                Key::new("price%20list:7")
            );
        }
    }

    #[test]
    fn what_the_library_never_writes_is_refused() {
        for key in ["", "a b", "{shop}", "é", "a\nb"] {
            assert!(parse("products", Some(key)).is_err(), "{key}");
            assert!(tag("shop", key).is_err(), "{key}");
        }
        assert!(parse("products", None).is_err());
    }
}
