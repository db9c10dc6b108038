//! Arguments that are settings of the cache, checked at compile time.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use proc_macro2::{Literal, Span, TokenStream};
use quote::{ToTokens, quote};
use syn::spanned::Spanned;
use syn::{Error, Expr, ExprLit, Ident, Lit, Result};

use crate::arguments::{Arguments, string_literal};
use crate::generate::generate;

/// Checks the value of the named argument, and gives the expression to pass to its setter.
type ValueParser = fn(&str, &Expr) -> Result<TokenStream>;

/// Each argument, an example of its value, and its parser. An argument is named after the setter
/// of `Settings` that it calls. They are applied in this order, so `l1_ttl` refines `ttl`.
/// Only `bypass` is missing: code that set it could override the operator's `[defaults]`.
const SETTINGS: &[(&str, &str, ValueParser)] = &[
    ("ttl", "\"30s\"", duration),
    ("l1_ttl", "\"30s\"", duration),
    ("l2_ttl", "\"5m\"", duration),
    ("negative_ttl", "\"10s\"", duration),
    ("consistency", "\"strict\"", consistency),
    ("follow_nested", "true", boolean),
    ("audit", "0.001", share_or_off),
    ("version", "2", version),
    ("stale_while_revalidate", "\"1m\"", duration_or_off),
    ("stale_if_error", "\"1h\"", duration_or_off),
    ("early_refresh", "1.0", beta_or_off),
    ("idle_ttl", "\"1m\"", duration_or_off),
    ("load_timeout", "\"2s\"", duration_or_off),
    ("max_wait", "\"1s\"", duration),
    ("max_concurrent_loads", "16", count_or_off),
    ("max_loads_per_second", "100", count_or_off),
    ("max_load_failures", "5", count_or_off),
    ("retry_interval", "\"1s\"", duration),
    ("write_behind", "true", boolean),
    ("l1", "false", boolean),
    ("l2", "false", boolean),
    ("jitter", "0.2", fraction),
    ("degraded_ttl", "\"5s\"", duration),
    ("outage_ttl", "\"10m\"", duration_or_off),
    ("codec", "\"json\"", codec),
    ("max_value_bytes", "\"1MiB\"", value_size),
    ("l1_max_entries", "50000", count),
    ("l1_max_bytes", "\"64MiB\"", cache_size),
    ("l1_policy", "\"lru\"", l1_policy),
    ("flush_interval", "\"1s\"", duration),
    ("flush_batch", "500", count),
    ("flush_rate", "1000", count_or_off),
    ("flush_timeout", "\"10s\"", duration),
    ("flush_backoff", "\"100ms\"", duration),
    ("flush_attempts", "20", count),
    ("max_backlog", "100000", count),
    ("drain_timeout", "\"20s\"", duration),
];

/// The settings that an attribute gives, as a chain of setter calls such as `.ttl(..).version(..)`.
#[derive(Default)]
pub(crate) struct Settings(TokenStream);

impl Settings {
    pub(crate) fn take(arguments: &mut Arguments) -> Result<Self> {
        let mut calls = TokenStream::new();
        let mut ttl = None;
        for &(name, example, parse) in SETTINGS {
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

fn literal(value: &Expr) -> Option<&Lit> {
    match value {
        Expr::Lit(ExprLit { lit, .. }) => Some(lit),
        _ => None,
    }
}

fn is_string(value: &Expr, word: &str) -> bool {
    string_literal(value).is_some_and(|text| text.value() == word)
}

fn or_off(value: &Expr, parse: impl FnOnce() -> Result<TokenStream>) -> Result<TokenStream> {
    if is_string(value, "off") {
        return Ok(quote!(::core::option::Option::None));
    }
    parse().map(|value| quote!(::core::option::Option::Some(#value)))
}

fn number<N: FromStr + PartialOrd + ToTokens + Display>(
    name: &str,
    value: &Expr,
    range: RangeInclusive<N>,
) -> Result<TokenStream> {
    let digits = match literal(value) {
        Some(Lit::Int(number)) => number.base10_digits(),
        Some(Lit::Float(number)) => number.base10_digits(),
        _ => "",
    };
    let number = digits.parse().ok().filter(|number| range.contains(number));
    number
        .map(|number: N| number.to_token_stream())
        .ok_or_else(|| {
            let (least, most) = range.into_inner();
            Error::new_spanned(
                value,
                format!("`{name}` takes a number from {least} to {most}"),
            )
        })
}

fn version(name: &str, value: &Expr) -> Result<TokenStream> {
    number(name, value, 0..=u32::MAX)
}

fn boolean(name: &str, value: &Expr) -> Result<TokenStream> {
    match literal(value) {
        Some(Lit::Bool(value)) => Ok(value.to_token_stream()),
        _ => Err(Error::new_spanned(
            value,
            format!("`{name}` takes `true` or `false`"),
        )),
    }
}

fn count(name: &str, value: &Expr) -> Result<TokenStream> {
    number(name, value, 1..=1_000_000_000_u64)
}

fn count_or_off(name: &str, value: &Expr) -> Result<TokenStream> {
    or_off(value, || count(name, value))
}

fn fraction(name: &str, value: &Expr) -> Result<TokenStream> {
    number(name, value, 0.0..=0.999_f64)
}

fn value_size(name: &str, value: &Expr) -> Result<TokenStream> {
    size(name, value, ByteSize::mib(256))
}

fn cache_size(name: &str, value: &Expr) -> Result<TokenStream> {
    size(name, value, ByteSize::tib(1))
}

fn size(name: &str, value: &Expr, most: ByteSize) -> Result<TokenStream> {
    let size = match literal(value) {
        Some(Lit::Int(bytes)) => bytes.base10_parse().ok().map(ByteSize),
        _ => string_literal(value).and_then(|text| text.value().parse().ok()),
    };
    let Some(ByteSize(bytes)) = size.filter(|size| (ByteSize(1)..=most).contains(size)) else {
        let message = format!("`{name}` takes a size such as \"500kB\", from 1 B to {most}");
        return Err(Error::new_spanned(value, message));
    };
    refuse_ambiguous(name, value, size_ambiguity)?;
    Ok(Literal::u64_unsuffixed(bytes).into_token_stream())
}

fn share_or_off(name: &str, value: &Expr) -> Result<TokenStream> {
    or_off(value, || number(name, value, 0.0..=1.0_f64))
}

fn beta_or_off(name: &str, value: &Expr) -> Result<TokenStream> {
    or_off(value, || number(name, value, 0.01..=1000.0_f64))
}

fn consistency(name: &str, value: &Expr) -> Result<TokenStream> {
    let variant = variant(name, value, &["Eventual", "Strict"])?;
    Ok(generate!(__cache_core::Consistency::#variant))
}

fn codec(name: &str, value: &Expr) -> Result<TokenStream> {
    let variant = variant(name, value, &["Bincode", "MessagePack", "Json"])?;
    Ok(generate!(__cache_core::Codec::#variant))
}

fn l1_policy(name: &str, value: &Expr) -> Result<TokenStream> {
    let variant = variant(name, value, &["TinyLfu", "Lru"])?;
    Ok(generate!(__cache_core::L1Policy::#variant))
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
    duration("hold_off", value)
}

fn duration_or_off(name: &str, value: &Expr) -> Result<TokenStream> {
    or_off(value, || duration(name, value))
}

fn duration(name: &str, value: &Expr) -> Result<TokenStream> {
    let duration = parse_duration(name, value)?;
    let (seconds, nanos) = (duration.as_secs(), duration.subsec_nanos());
    Ok(quote!(::core::time::Duration::new(#seconds, #nanos)))
}

fn parse_duration(name: &str, value: &Expr) -> Result<Duration> {
    const RANGE: RangeInclusive<Duration> =
        Duration::from_millis(1)..=Duration::from_secs(315_576_000);
    let refuse = |problem: &str| {
        let message = format!("`{name}` {problem}; write a duration such as \"30s\" or \"1h 30m\"");
        Error::new_spanned(value, message)
    };
    let text = string_literal(value).ok_or_else(|| refuse("takes a string with a unit"))?;
    // humantime panics on a sum of exactly 2^64 seconds, which takes more digits than this.
    if text.value().bytes().filter(u8::is_ascii_digit).count() > 12 {
        return Err(refuse("is too long"));
    }
    let duration = humantime::parse_duration(&text.value()).map_err(|error| match error {
        humantime::DurationError::UnknownUnit { unit, .. } if unit.is_empty() => {
            refuse("has no unit")
        }
        humantime::DurationError::UnknownUnit { unit, .. } => {
            refuse(&format!("has the unknown unit `{unit}`"))
        }
        other => refuse(&format!("is not a duration ({other})")),
    })?;
    refuse_ambiguous(name, value, duration_ambiguity)?;
    if !RANGE.contains(&duration) {
        return Err(refuse("must be from 1ms to 10 years"));
    }
    Ok(duration)
}

/// The rules are those of a config file, in `cache-core`.
fn refuse_ambiguous(
    name: &str,
    value: &Expr,
    ambiguity: fn(&str) -> Option<&'static str>,
) -> Result<()> {
    match string_literal(value).and_then(|text| ambiguity(&text.value())) {
        Some(remedy) => Err(Error::new_spanned(
            value,
            format!("`{name}` is ambiguous: {remedy}"),
        )),
        None => Ok(()),
    }
}

/// humantime reads `15M` as months, and `1 30m` as 130 minutes.
fn duration_ambiguity(text: &str) -> Option<&'static str> {
    let is_number = |it: char| it.is_ascii_digit() || it == '.';
    let words: Vec<_> = text.split_whitespace().collect();
    let splits_number =
        |pair: &[&str]| pair[0].ends_with(is_number) && pair[1].starts_with(is_number);
    if text.contains('M') {
        Some("write `m` for minutes, or `months`")
    } else if words.windows(2).any(splits_number) {
        Some(r#"give each number a unit, as in "1h 30m""#)
    } else {
        None
    }
}

/// Programs disagree on whether `64m` and `64mb` count in thousands or in 1,024s, and `Mb` may be bits.
fn size_ambiguity(text: &str) -> Option<&'static str> {
    let is_clear =
        text.ends_with(|it: char| it == 'B' || it.is_ascii_digit()) || text.contains(['i', 'I']);
    (!is_clear).then_some(
        "write `kB`, `MB` or `GB` for powers of 1000, or `KiB`, `MiB` or `GiB` for powers of 1024",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ambiguous_unit_is_refused_with_its_remedy() {
        let cases: [(ValueParser, _, _, _); 4] = [
            (duration, "15m", "15M", "`m` for minutes"),
            (duration_or_off, "1h 30 m", "1 30m", "each number a unit"),
            (cache_size, "64MB", "64m", "`MiB`"),
            (value_size, "1 MiB", "1mb", "`MiB`"),
        ];
        for (parse, clear, ambiguous, remedy) in cases {
            parse("setting", &syn::parse_quote!(#clear)).unwrap();
            let error = parse("setting", &syn::parse_quote!(#ambiguous)).unwrap_err();
            assert!(error.to_string().contains(remedy), "{error}");
        }
    }
}
