//! The kinds of value that settings take: how each is written, and its range.

use std::hash::Hash;
use std::marker::PhantomData;
use std::time::Duration;

use bytesize::{ByteSize, TIB};

use super::choice::{Codec, Consistency, L1Policy};
use super::error::Problem;

pub(super) trait Kind {
    type Value: Copy;

    /// Completes "must be".
    const EXPECTED: &'static str;

    const OR_OFF: bool = false;

    fn parse(text: &str) -> Option<Self::Value>;

    fn write(value: Self::Value) -> String;

    fn problem() -> Problem {
        if Self::OR_OFF {
            Problem::ExpectedOrOff(Self::EXPECTED)
        } else {
            Problem::Expected(Self::EXPECTED)
        }
    }

    /// The nearest value in range.
    fn clamp(value: Self::Value) -> Self::Value {
        value
    }

    /// Stands for the value where it is compared or hashed, which a float cannot be.
    fn identity(value: Self::Value) -> impl Eq + Hash;

    fn check(value: Self::Value) -> Result<(), Problem> {
        if Self::identity(Self::clamp(value)) == Self::identity(value) {
            Ok(())
        } else {
            Err(Self::problem())
        }
    }

    /// `text` is `None` where the source holds a table, a list or a null.
    fn read(text: Option<&str>) -> Result<Self::Value, Problem> {
        let value = text.and_then(Self::parse).ok_or_else(Self::problem)?;
        Self::check(value).map(|()| value)
    }
}

/// A duration. Redis counts in milliseconds, and clocks overflow after a few centuries.
pub(super) struct Span;

impl Span {
    pub(super) const MIN: Duration = Duration::from_millis(1);
    /// Ten years of 365.25 days, which is how "10years" is read.
    pub(super) const MAX: Duration = Duration::from_secs(315_576_000);
}

impl Kind for Span {
    type Value = Duration;

    const EXPECTED: &str = r#"a duration with a unit, such as "30s", from 1ms to 10 years"#;

    fn parse(text: &str) -> Option<Duration> {
        // humantime panics on a sum of exactly 2^64 seconds, which takes more digits than this.
        if text.bytes().filter(u8::is_ascii_digit).count() > 12 {
            return None;
        }
        humantime::parse_duration(text).ok()
    }

    fn clamp(value: Duration) -> Duration {
        value.clamp(Self::MIN, Self::MAX)
    }

    fn write(value: Duration) -> String {
        humantime::format_duration(value).to_string()
    }

    fn identity(value: Duration) -> impl Eq + Hash {
        value
    }
}

pub(super) struct Fraction;

impl Kind for Fraction {
    type Value = f64;

    const EXPECTED: &str = "a number that is at least 0 and less than 1";

    fn parse(text: &str) -> Option<f64> {
        text.parse().ok()
    }

    fn clamp(value: f64) -> f64 {
        if value.is_nan() {
            0.0
        } else {
            value.clamp(0.0, 1.0_f64.next_down())
        }
    }

    fn write(value: f64) -> String {
        value.to_string()
    }

    fn identity(value: f64) -> impl Eq + Hash {
        value.to_bits()
    }
}

pub(super) struct Count;

impl Kind for Count {
    type Value = u64;

    const EXPECTED: &str = "a whole number from 1 to 1000000000";

    fn parse(text: &str) -> Option<u64> {
        text.parse().ok()
    }

    fn clamp(value: u64) -> u64 {
        value.clamp(1, 1_000_000_000)
    }

    fn write(value: u64) -> String {
        value.to_string()
    }

    fn identity(value: u64) -> impl Eq + Hash {
        value
    }
}

pub(super) struct Number;

impl Kind for Number {
    type Value = u32;

    const EXPECTED: &str = "a whole number from 0 to 4294967295";

    fn parse(text: &str) -> Option<u32> {
        text.parse().ok()
    }

    fn write(value: u32) -> String {
        value.to_string()
    }

    fn identity(value: u32) -> impl Eq + Hash {
        value
    }
}

pub(super) struct Beta;

impl Kind for Beta {
    type Value = f64;

    const EXPECTED: &str = "a number from 0.01 to 1000, usually 1";

    fn parse(text: &str) -> Option<f64> {
        text.parse().ok()
    }

    fn clamp(value: f64) -> f64 {
        if value.is_nan() {
            1.0
        } else {
            value.clamp(0.01, 1000.0)
        }
    }

    fn write(value: f64) -> String {
        value.to_string()
    }

    fn identity(value: f64) -> impl Eq + Hash {
        value.to_bits()
    }
}

/// A setting that can be `"off"`, which also overrides what a lower layer sets.
pub(super) struct OrOff<K>(PhantomData<K>);

impl<K: Kind> Kind for OrOff<K> {
    type Value = Option<K::Value>;

    const EXPECTED: &str = K::EXPECTED;
    const OR_OFF: bool = true;

    fn parse(text: &str) -> Option<Self::Value> {
        if text.eq_ignore_ascii_case("off") {
            return Some(None);
        }
        K::parse(text).map(Some)
    }

    fn clamp(value: Self::Value) -> Self::Value {
        value.map(K::clamp)
    }

    fn write(value: Self::Value) -> String {
        value.map_or("off".to_owned(), K::write)
    }

    fn identity(value: Self::Value) -> impl Eq + Hash {
        value.map(K::identity)
    }
}

/// The size of a cache.
pub(super) struct Capacity;

impl Kind for Capacity {
    type Value = u64;

    const EXPECTED: &str = r#"a size such as "64MiB", from 1 byte to 1TiB"#;

    fn parse(text: &str) -> Option<u64> {
        text.parse().ok().map(|size: ByteSize| size.as_u64())
    }

    fn clamp(value: u64) -> u64 {
        value.clamp(1, TIB)
    }

    fn write(value: u64) -> String {
        let short = ByteSize(value).to_string();
        if Self::parse(&short) == Some(value) {
            short
        } else {
            value.to_string()
        }
    }

    fn identity(value: u64) -> impl Eq + Hash {
        value
    }
}

/// The size of a value. Redis drops a connection that sends it more than 512 MiB at once.
pub(super) struct Size;

impl Kind for Size {
    type Value = usize;

    const EXPECTED: &str = r#"a size such as "8MiB", from 1 byte to 256MiB"#;

    fn parse(text: &str) -> Option<usize> {
        Capacity::parse(text)?.try_into().ok()
    }

    fn clamp(value: usize) -> usize {
        value.clamp(1, 256 << 20)
    }

    fn write(value: usize) -> String {
        Capacity::write(value as u64)
    }

    fn identity(value: usize) -> impl Eq + Hash {
        value
    }
}

/// Makes a type its own kind, with a word for each value.
macro_rules! words {
    ($type:ty, $expected:expr, { $($(#[$only:meta])* $word:literal => $value:expr,)* }) => {
        impl Kind for $type {
            type Value = Self;

            const EXPECTED: &str = $expected;

            fn parse(text: &str) -> Option<Self> {
                match text.to_ascii_lowercase().as_str() {
                    $($(#[$only])* $word => Some($value),)*
                    _ => None,
                }
            }

            fn write(value: Self) -> String {
                let words = [$($(#[$only])* ($word, $value),)*];
                words.into_iter().filter(|it| it.1 == value).map(|it| it.0).collect()
            }

            fn identity(value: Self) -> impl Eq + Hash {
                value
            }
        }
    };
}

words!(bool, "true or false", {
    "true" => true,
    "false" => false,
});

words!(Consistency, r#""eventual" or "strict""#, {
    "eventual" => Self::Eventual,
    "strict" => Self::Strict,
});

words!(L1Policy, r#""tinylfu" or "lru""#, {
    "tinylfu" => Self::TinyLfu,
    "lru" => Self::Lru,
});

const CODECS: &str = if cfg!(feature = "bincode") {
    r#""bincode", "messagepack" or "json""#
} else {
    r#""messagepack" or "json"; "bincode" needs the `bincode` feature of cache-core"#
};

words!(Codec, CODECS, {
    #[cfg(feature = "bincode")]
    "bincode" => Self::Bincode,
    "messagepack" => Self::MessagePack,
    "json" => Self::Json,
});
