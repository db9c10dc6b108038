//! Arguments that are settings of the cache, checked at compile time by the rules of a config.

use std::time::Duration;

use cache_settings::Problem;
use cache_settings::kind::{
    self, Beta, CacheSize, Count, Fraction, Kind, OrOff, Share, TimeSpan, ValueSize, Version,
};
use humantime::DurationError;
use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::spanned::Spanned;
use syn::{Error, Expr, ExprLit, Ident, Lit, Result};

use crate::arguments::{Arguments, string_literal};
use crate::generate::generate;

/// How a kind of value is written in an attribute.
trait Argument {
    /// A value to suggest when there is none.
    const EXAMPLE: &str;

    /// Checks the value of the argument `name`, and gives the expression to pass to its setter.
    fn expand(name: &str, value: &Expr) -> Result<TokenStream>;
}

type Expand = fn(&str, &Expr) -> Result<TokenStream>;

macro_rules! arguments {
    ($($(#[$doc:meta])* $name:ident: $type:ty as $kind:ty = $built_in:expr, $applies:ident;)*) => {
        /// Each argument is named after the setter of `Settings` that it calls. They are applied in
        /// this order, so `l1_ttl` refines `ttl`.
        const ARGUMENTS: &[(&str, &str, Expand)] = &[
            ("ttl", TimeSpan::EXAMPLE, TimeSpan::expand),
            $((stringify!($name), <$kind>::EXAMPLE, <$kind>::expand),)*
        ];
    };
}

cache_settings::with_settings!(arguments);

/// This setting is no argument: code that set it could override the operator's `[defaults]`.
const OPERATORS_ONLY: &str = "bypass";

/// The settings that an attribute gives, as a chain of setter calls such as `.ttl(..).version(..)`.
#[derive(Default)]
pub(crate) struct Settings(TokenStream);

impl Settings {
    pub(crate) fn take(arguments: &mut Arguments) -> Result<Self> {
        let mut calls = TokenStream::new();
        let mut ttl = None;
        for &(name, example, parse) in ARGUMENTS.iter().filter(|it| it.0 != OPERATORS_ONLY) {
            if let Some(value) = arguments.value(name, example)? {
                match (name, parse_duration(name, &value)) {
                    ("ttl" | "l2_ttl", Ok(duration)) => ttl = Some((name, duration)),
                    ("idle_ttl", Ok(idle)) => check_idle_ttl(idle, ttl, &value)?,
                    _ => {}
                }
                let setter = Ident::new(name, Span::call_site());
                let value = parse(name, &value)?;
                calls.extend(quote!(.#setter(#value)));
            }
        }
        Ok(Self(calls))
    }
}

impl ToTokens for Settings {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        self.0.to_tokens(tokens);
    }
}

fn check_idle_ttl(idle: Duration, ttl: Option<(&str, Duration)>, value: &Expr) -> Result<()> {
    ttl.filter(|(_, ttl)| idle > *ttl).map_or(Ok(()), |(name, _)| {
        let message = format!("`idle_ttl` conflicts with a shorter `{name}`, which ends an entry however often it is read");
        Err(Error::new_spanned(value, message))
    })
}

/// Implements [`Argument`] for kinds whose value is one literal, of one of the given sorts.
macro_rules! literals {
    ($($kind:ty: $sorts:pat, $example:literal;)*) => {$(
        impl Argument for $kind {
            const EXAMPLE: &str = $example;

            fn expand(name: &str, value: &Expr) -> Result<TokenStream> {
                let text = match value {
                    Expr::Lit(ExprLit { lit: lit @ $sorts, .. }) => text_of(lit),
                    _ => None,
                };
                let read = Self::read(text.as_deref());
                Ok(read.map_err(|it| refuse(name, value, it))?.into_token_stream())
            }
        }
    )*};
}

literals! {
    bool: Lit::Bool(_), "true";
    Count: Lit::Int(_), "100";
    Version: Lit::Int(_), "2";
    Fraction: Lit::Int(_) | Lit::Float(_), "0.2";
    Share: Lit::Int(_) | Lit::Float(_), "0.001";
    Beta: Lit::Int(_) | Lit::Float(_), "1.0";
    CacheSize: Lit::Int(_) | Lit::Str(_), "\"64MiB\"";
    ValueSize: Lit::Int(_) | Lit::Str(_), "\"1MiB\"";
}

/// The literal as a config would have it.
fn text_of(literal: &Lit) -> Option<String> {
    Some(match literal {
        Lit::Bool(it) => it.value.to_string(),
        Lit::Int(it) => it.base10_digits().into(),
        Lit::Float(it) => it.base10_digits().into(),
        Lit::Str(it) => it.value(),
        _ => return None,
    })
}

fn refuse(name: &str, value: &Expr, problem: Problem) -> Error {
    Error::new_spanned(value, format!("`{name}` {problem}"))
}

fn is_string(value: &Expr, word: &str) -> bool {
    string_literal(value).is_some_and(|text| text.value() == word)
}

impl<K: Argument> Argument for OrOff<K> {
    const EXAMPLE: &str = K::EXAMPLE;

    fn expand(name: &str, value: &Expr) -> Result<TokenStream> {
        if is_string(value, "off") {
            return Ok(quote!(::core::option::Option::None));
        }
        K::expand(name, value).map(|value| quote!(::core::option::Option::Some(#value)))
    }
}

/// Declares a stand-in for each enum of `cache-core`, whose variants are written in lower case.
macro_rules! choices {
    ($($kind:ident: $($variant:ident)|+, $example:literal;)*) => {$(
        struct $kind;

        impl Argument for $kind {
            const EXAMPLE: &str = $example;

            fn expand(name: &str, value: &Expr) -> Result<TokenStream> {
                let variant = variant(name, value, &[$(stringify!($variant)),+])?;
                Ok(generate!(__cache_core::$kind::#variant))
            }
        }
    )*};
}

choices! {
    Consistency: Eventual | Strict, "\"strict\"";
    Codec: Bincode | MessagePack | Json, "\"json\"";
    L1Policy: TinyLfu | Lru, "\"lru\"";
}

/// The one of `variants` that `value` names in lower case.
fn variant(name: &str, value: &Expr, variants: &[&str]) -> Result<Ident> {
    let named = variants
        .iter()
        .find(|it| is_string(value, &it.to_lowercase()));
    named.map(|it| Ident::new(it, value.span())).ok_or_else(|| {
        let words: Vec<_> = variants
            .iter()
            .map(|it| format!("{:?}", it.to_lowercase()))
            .collect();
        Error::new_spanned(value, format!("`{name}` takes {}", words.join(" or ")))
    })
}

/// Parses the `hold_off` of an evict, which is no setting of the cache but has the same syntax.
pub(crate) fn hold_off(value: &Expr) -> Result<TokenStream> {
    if parse_duration("hold_off", value)? > Duration::from_secs(3600) {
        return Err(Error::new_spanned(value, "`hold_off` is at most \"1h\""));
    }
    TimeSpan::expand("hold_off", value)
}

impl Argument for TimeSpan {
    const EXAMPLE: &str = "\"30s\"";

    fn expand(name: &str, value: &Expr) -> Result<TokenStream> {
        let duration = parse_duration(name, value)?;
        let (seconds, nanos) = (duration.as_secs(), duration.subsec_nanos());
        Ok(quote!(::core::time::Duration::new(#seconds, #nanos)))
    }
}

/// Its errors say more than those of a config, which must not quote a value.
fn parse_duration(name: &str, value: &Expr) -> Result<Duration> {
    let problem = match string_literal(value).map(syn::LitStr::value) {
        None => "takes a string with a unit".into(),
        Some(text) => match (TimeSpan::read(Some(&text)), kind::parse_duration(&text)) {
            (Ok(duration), _) => return Ok(duration),
            (Err(problem @ Problem::Ambiguous(_)), _) => return Err(refuse(name, value, problem)),
            (_, Ok(_)) => "must be from 1ms to 10 years".into(),
            (_, Err(DurationError::NumberOverflow)) => "is too long".into(),
            (_, Err(DurationError::UnknownUnit { unit, .. })) if unit.is_empty() => {
                "has no unit".into()
            }
            (_, Err(DurationError::UnknownUnit { unit, .. })) => {
                format!("has the unknown unit `{unit}`")
            }
            (_, Err(other)) => format!("is not a duration ({other})"),
        },
    };
    let message = format!("`{name}` {problem}; write a duration such as \"30s\" or \"1h 30m\"");
    Err(Error::new_spanned(value, message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ambiguous_unit_is_refused_with_its_remedy() {
        let cases: [(Expand, _, _, _); 4] = [
            (TimeSpan::expand, "15m", "15M", "`m` for minutes"),
            (
                OrOff::<TimeSpan>::expand,
                "1h 30 m",
                "1 30m",
                "each number a unit",
            ),
            (CacheSize::expand, "64MB", "64m", "`MiB`"),
            (ValueSize::expand, "1 MiB", "1mb", "`MiB`"),
        ];
        for (parse, clear, ambiguous, remedy) in cases {
            parse("setting", &syn::parse_quote!(#clear)).unwrap();
            let error = parse("setting", &syn::parse_quote!(#ambiguous)).unwrap_err();
            assert!(error.to_string().contains(remedy), "{error}");
        }
    }
}
