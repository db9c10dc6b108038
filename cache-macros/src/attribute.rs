//! One attribute: its arguments, checked against each other.

use proc_macro2::{Span, TokenStream};
use syn::{Error, Expr, Ident, Result};

use crate::arguments::{Arguments, ForEach, Source, ValueClosure, string_literal};
use crate::settings::{self, Settings};
use crate::tags::Tags;

/// Which of the three attributes it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AttributeKind {
    Cacheable,
    Put,
    Evict,
}

impl AttributeKind {
    pub(crate) const ALL: [Self; 3] = [Self::Cacheable, Self::Put, Self::Evict];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Cacheable => "cacheable",
            Self::Put => "cache_put",
            Self::Evict => "cache_evict",
        }
    }
}

/// Which entries of its cache an attribute applies to.
pub(crate) enum Key {
    /// No `key` was given, so it is all the variables of the signature.
    Implicit,
    FromArguments(Expr),
    FromResult(Box<ValueClosure<Expr>>),
    /// The whole cache.
    All,
}

/// An attribute's cache and key. Only an evict by tags alone has none.
pub(crate) struct Target {
    pub(crate) cache: Expr,
    pub(crate) key: Key,
}

/// A parsed `#[cacheable]`, `#[cache_put]` or `#[cache_evict]`. `lib.rs` documents the arguments.
pub(crate) struct CacheAttribute {
    pub(crate) kind: AttributeKind,
    pub(crate) span: Span,
    pub(crate) target: Option<Target>,
    pub(crate) tags: Tags,
    pub(crate) manager: Option<Expr>,
    pub(crate) condition: Option<Expr>,
    pub(crate) unless: Option<Expr>,
    pub(crate) not_found: Option<Expr>,
    pub(crate) settings: Settings,
    pub(crate) each: Option<ForEach>,
    pub(crate) ttl_from_value: Option<Expr>,
    pub(crate) row_version: Option<Expr>,
    pub(crate) hold_off: Option<TokenStream>,
    pub(crate) exempt: Option<Expr>,
    pub(crate) background: Option<Ident>,
    pub(crate) before: bool,
    pub(crate) soft: bool,
    pub(crate) autocommit: bool,
}

impl CacheAttribute {
    pub(crate) fn parse(kind: AttributeKind, span: Span, tokens: TokenStream) -> Result<Self> {
        let mut arguments = Arguments::parse(tokens)?;
        let cache = arguments.value("cache", "\"products\"")?;
        let key = arguments.value("key", "(tenant, id)")?;
        let tags = Tags::take(&mut arguments)?;
        let has_tags = tags.is_some();
        let mut attribute = Self {
            kind,
            span,
            target: None,
            tags: tags.unwrap_or_default(),
            manager: arguments.value("manager", "self.caches")?,
            condition: arguments.value("condition", "page < 10")?,
            unless: None,
            not_found: None,
            settings: Settings::default(),
            each: None,
            ttl_from_value: None,
            row_version: None,
            hold_off: None,
            exempt: None,
            background: None,
            before: false,
            soft: false,
            autocommit: false,
        };
        let mut all = None;
        if kind == AttributeKind::Evict {
            all = arguments.flag("all")?;
            attribute.before = arguments.flag("before")?.is_some();
            let soft = arguments.flag("soft")?;
            let hold_off = arguments.value("hold_off", "\"2s\"")?;
            if let (Some(soft), Some(_)) = (&soft, &hold_off) {
                let message =
                    "`soft` conflicts with `hold_off`, as it would serve the old row; remove one";
                return Err(Error::new(soft.span(), message));
            }
            attribute.soft = soft.is_some();
            attribute.hold_off = hold_off.as_ref().map(settings::hold_off).transpose()?;
        } else {
            attribute.unless = arguments.value("unless", "|list| list.is_empty()")?;
            attribute.not_found = arguments.value("not_found", "Error::NotFound")?;
            attribute.row_version = arguments.value("row_version", "|row| row.version")?;
            attribute.ttl_from_value = arguments.closure("ttl");
            attribute.settings = Settings::take(&mut arguments)?;
        }
        if kind == AttributeKind::Cacheable {
            attribute.exempt = arguments.value("exempt", "|error| error.is_forbidden()")?;
            attribute.background = arguments.flag("background")?;
        } else {
            attribute.autocommit = arguments.flag("autocommit")?.is_some();
        }
        if kind != AttributeKind::Put {
            attribute.each = arguments.each();
        }
        arguments.finish(kind.name())?;

        let key = match (key.map(Source::new).transpose()?, all) {
            (Some(_), Some(all)) => {
                let message = "`all` evicts every key of the cache; remove `all` or `key`";
                return Err(Error::new(all.span(), message));
            }
            (Some(Source::FromArguments(key)), None) => Key::FromArguments(key),
            (Some(Source::FromResult(key)), None) => Key::FromResult(key),
            (None, Some(_)) => Key::All,
            (None, None) => Key::Implicit,
        };
        let by_tags_alone =
            kind == AttributeKind::Evict && has_tags && matches!(key, Key::Implicit);
        attribute.target = match cache {
            None if by_tags_alone => None,
            Some(cache) if by_tags_alone => {
                let message = "tags span all caches; remove `cache`, or add `key` or `all` to \
                               evict from it as well";
                return Err(Error::new_spanned(cache, message));
            }
            Some(cache) => Some(Target {
                cache: cache_name(cache)?,
                key,
            }),
            None => {
                let message = format!("`#[{}]` needs a cache; add `cache = \"..\"`", kind.name());
                return Err(Error::new(span, message));
            }
        };
        Ok(attribute)
    }
}

/// A call site resolves its cache once, so the name cannot vary between calls.
pub(crate) const NAME_VARIES: &str =
    "name the cache with a string or a constant; what varies belongs in the key";

/// Accepts only a string that is not empty, or a path.
pub(crate) fn cache_name(name: Expr) -> Result<Expr> {
    let message = match string_literal(&name) {
        Some(text) if text.value().is_empty() => "the name of a cache cannot be empty",
        None if !matches!(name, Expr::Path(_)) => NAME_VARIES,
        _ => return Ok(name),
    };
    Err(Error::new_spanned(name, message))
}
