//! The kinds of value that settings take: how each is parsed and written, and its range.

use std::hash::Hash;
use std::marker::PhantomData;
use std::time::Duration;

use bytesize::{ByteSize, TIB};
use humantime::DurationError;

use crate::problem::Problem;

/// Redis counts in milliseconds.
pub const MIN_DURATION: Duration = Duration::from_millis(1);
/// What "10years" parses to: years of 365.25 days. Clocks overflow after a few centuries.
pub const MAX_DURATION: Duration = Duration::from_secs(315_576_000);

pub trait Kind {
    type Value: Copy;

    /// The valid values, as they follow "must be" in an error.
    const EXPECTED: &'static str;
    const INVALID: Problem = Problem::Expected(Self::EXPECTED);

    fn parse(text: &str) -> Option<Self::Value>;

    /// What to write instead, if `text` parses but may mean something else to its writer.
    #[must_use]
    fn ambiguity(_text: &str) -> Option<&'static str> {
        None
    }

    /// Text that parses back to `value`.
    fn write(value: Self::Value) -> String;

    /// The nearest value in range.
    fn clamp(value: Self::Value) -> Self::Value {
        value
    }

    /// The value in a form that has `Eq` and `Hash`, which a float lacks.
    fn comparable(value: Self::Value) -> impl Eq + Hash;

    /// Refuses a value that is out of range.
    fn check(value: Self::Value) -> Result<(), Problem> {
        let in_range = Self::comparable(Self::clamp(value)) == Self::comparable(value);
        in_range.then_some(()).ok_or(Self::INVALID)
    }

    /// Parses and checks. `text` is `None` if the config holds a table, a list or a null instead.
    fn read(text: Option<&str>) -> Result<Self::Value, Problem> {
        let value = text.and_then(Self::parse).ok_or(Self::INVALID)?;
        if let Some(remedy) = text.and_then(Self::ambiguity) {
            return Err(Problem::Ambiguous(remedy));
        }
        Self::check(value).map(|()| value)
    }
}

/// Declares a kind for each row. A row that names no `text` functions uses `FromStr` and `Display`.
macro_rules! numbers {
    (@text $parse:expr, $write:expr) => {
        fn parse(text: &str) -> Option<Self::Value> {
            $parse(text)
        }

        fn write(value: Self::Value) -> String {
            $write(value)
        }
    };
    (@text) => {
        numbers!(@text |text: &str| text.parse().ok(), |value: Self::Value| value.to_string());
    };
    ($($(#[$doc:meta])* $kind:ident($type:ty) {
        expected: $expected:literal,
        $(clamp: |$value:ident| $clamped:expr,)?
        $(text: ($parse:expr, $write:expr),)?
        $(ambiguity: $ambiguity:path,)?
        $(compare_by: $bits:ident,)?
    })*) => {$(
        $(#[$doc])*
        #[derive(Debug)]
        pub struct $kind;

        impl Kind for $kind {
            type Value = $type;

            const EXPECTED: &str = $expected;

            numbers!(@text $($parse, $write)?);

            $(fn ambiguity(text: &str) -> Option<&'static str> {
                $ambiguity(text)
            })?

            $(fn clamp($value: $type) -> $type {
                $clamped
            })?

            fn comparable(value: $type) -> impl Eq + Hash {
                value$(.$bits())?
            }
        }
    )*};
}

numbers! {
    TimeSpan(Duration) {
        expected: r#"a duration with a unit, such as "30s", from 1ms to 10 years"#,
        clamp: |it| it.clamp(MIN_DURATION, MAX_DURATION),
        text: (|text| parse_duration(text).ok(), write_duration),
        ambiguity: duration_ambiguity,
    }
    Count(u64) {
        expected: "a whole number from 1 to 1000000000",
        clamp: |it| it.clamp(1, 1_000_000_000),
    }
    Version(u32) {
        expected: "a whole number from 0 to 4294967295",
    }
    Fraction(f64) {
        expected: "a number that is at least 0 and less than 1",
        clamp: |it| if it.is_nan() { 0.0 } else { it.clamp(0.0, 1.0_f64.next_down()) },
        compare_by: to_bits,
    }
    Share(f64) {
        expected: "a number from 0 to 1, such as 0.001",
        clamp: |it| if it.is_nan() { 0.0 } else { it.clamp(0.0, 1.0) },
        compare_by: to_bits,
    }
    /// The factor by which XFetch scales how early a value is refreshed.
    Beta(f64) {
        expected: "a number from 0.01 to 1000, usually 1",
        clamp: |it| if it.is_nan() { 1.0 } else { it.clamp(0.01, 1000.0) },
        compare_by: to_bits,
    }
    CacheSize(u64) {
        expected: r#"a size such as "64MiB", from 1 byte to 1TiB"#,
        clamp: |it| it.clamp(1, TIB),
        text: (parse_size, write_size),
        ambiguity: size_ambiguity,
    }
    /// Redis drops a connection that sends it more than 512 MiB at once.
    ValueSize(usize) {
        expected: r#"a size such as "8MiB", from 1 byte to 256MiB"#,
        clamp: |it| it.clamp(1, 256 << 20),
        text: (parse_size, write_size),
        ambiguity: size_ambiguity,
    }
}

/// The error may quote `text`.
pub fn parse_duration(text: &str) -> Result<Duration, DurationError> {
    // humantime panics on a sum of exactly 2^64 seconds, which takes more digits than this.
    if text.bytes().filter(u8::is_ascii_digit).count() > 12 {
        return Err(DurationError::NumberOverflow);
    }
    humantime::parse_duration(text)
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

fn write_duration(value: Duration) -> String {
    humantime::format_duration(value).to_string()
}

fn parse_size<T: TryFrom<u64>>(text: &str) -> Option<T> {
    text.parse::<ByteSize>().ok()?.as_u64().try_into().ok()
}

/// Uses a unit such as MiB only if that needs no rounding.
fn write_size(value: impl TryInto<u64>) -> String {
    let bytes = value.try_into().unwrap_or(u64::MAX);
    let with_unit = Some(ByteSize(bytes).to_string());
    let exact = with_unit.filter(|text| parse_size(text) == Some(bytes));
    exact.unwrap_or_else(|| bytes.to_string())
}

/// A value of kind `K`, or `"off"`. Unlike leaving a setting out, `"off"` overrides a lower layer.
#[derive(Debug)]
pub struct OrOff<K>(PhantomData<K>);

impl<K: Kind> Kind for OrOff<K> {
    type Value = Option<K::Value>;

    const EXPECTED: &str = K::EXPECTED;
    const INVALID: Problem = Problem::ExpectedOrOff(K::EXPECTED);

    fn parse(text: &str) -> Option<Self::Value> {
        if text.eq_ignore_ascii_case("off") {
            return Some(None);
        }
        K::parse(text).map(Some)
    }

    fn ambiguity(text: &str) -> Option<&'static str> {
        K::ambiguity(text)
    }

    fn write(value: Self::Value) -> String {
        value.map_or("off".to_owned(), K::write)
    }

    fn clamp(value: Self::Value) -> Self::Value {
        value.map(K::clamp)
    }

    fn comparable(value: Self::Value) -> impl Eq + Hash {
        value.map(K::comparable)
    }
}

/// Implements `Kind` on a type whose every value is written as one word.
#[doc(hidden)]
#[macro_export]
macro_rules! words {
    ($type:ty, $expected:expr, { $($(#[$cfg:meta])* $word:literal => $value:expr,)* }) => {
        #[doc(hidden)]
        impl $crate::kind::Kind for $type {
            type Value = Self;

            const EXPECTED: &str = $expected;

            fn parse(text: &str) -> Option<Self> {
                match text.to_ascii_lowercase().as_str() {
                    $($(#[$cfg])* $word => Some($value),)*
                    _ => None,
                }
            }

            fn write(value: Self) -> String {
                let words = [$($(#[$cfg])* ($word, $value),)*];
                words.into_iter().filter(|it| it.1 == value).map(|it| it.0).collect()
            }

            fn comparable(value: Self) -> impl Eq + ::std::hash::Hash {
                value
            }
        }
    };
}

words!(bool, "true or false", {
    "true" => true,
    "false" => false,
});
