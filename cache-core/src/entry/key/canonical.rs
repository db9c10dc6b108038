//! One spelling for equal decimals and for equal instants.
//!
//! Serde presents both as text, so only the name of the type tells `1.10` the price from `"1.10"`
//! the version.

use std::cell::Cell;
use std::fmt::Write;

/// A number with more digits than this is written with an exponent.
const MAX_DIGITS: usize = 1000;
const DAY: i32 = 86_400;

/// What the name of a type says of the text that it serializes as.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TextKind {
    /// Each spelling is another value.
    Plain,
    DecimalOrInstant,
    /// It may be either, as behind `#[serde(transparent)]` or `#[serde(with)]`.
    Unknown,
}

impl TextKind {
    pub(super) fn of(type_name: &str) -> Self {
        let innermost = type_name.trim_end_matches('>');
        let plain = ["str", "Str", "String", "::Value"];
        let known = ["Decimal", "DateTime", "chrono::", "jiff::"];
        if plain.iter().any(|it| innermost.ends_with(it)) {
            Self::Plain
        } else if known.iter().any(|it| type_name.contains(it)) {
            Self::DecimalOrInstant
        } else {
            Self::Unknown
        }
    }
}

thread_local! {
    /// It is no argument, since a `Secret` starts a serializer of its own.
    static AS_GIVEN: Cell<bool> = const { Cell::new(false) };
}

/// Runs `write`, in whose keys text of an unknown kind stays as it is given.
pub(crate) fn as_given<R>(write: impl FnOnce() -> R) -> R {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            AS_GIVEN.set(self.0);
        }
    }
    let _restore = Restore(AS_GIVEN.replace(true));
    write()
}

/// The one spelling that `text` has if it is a decimal or an instant, unless it is spelt so.
#[cfg(feature = "cli")]
pub(crate) fn respell_any(text: &str) -> Option<String> {
    Some(respell(text, "Decimal")?.0)
}

/// Rules out most text at the cost of one comparison.
#[inline]
pub(super) fn may_respell(text: &str) -> bool {
    matches!(text.as_bytes().first(), Some(b'0'..=b'9' | b'-'))
}

/// The one spelling of `text` and its kind, if it is a decimal or an instant in another spelling.
pub(super) fn respell(text: &str, type_name: &str) -> Option<(String, TextKind)> {
    // Most text that begins with a digit is an id, which this rules out without an allocation.
    let is_number = text.bytes().all(|it| b"0123456789+-.eE".contains(&it));
    if !is_number && text.as_bytes().get(13) != Some(&b':') && !text.contains(' ') {
        return None;
    }
    let kind = TextKind::of(type_name);
    let canonical = match kind {
        TextKind::Plain => None,
        TextKind::Unknown if AS_GIVEN.get() => None,
        // `12e4` is more likely an id in hex.
        TextKind::Unknown if is_number && text.contains(['e', 'E']) => None,
        _ if is_number => decimal(text),
        _ => instant(text),
    };
    Some((canonical.filter(|it| it != text)?, kind))
}

/// Without an exponent or trailing zeros, as `rust_decimal` writes a normalized value.
fn decimal(text: &str) -> Option<String> {
    let (sign, unsigned) = text.strip_prefix('-').map_or(("", text), |it| ("-", it));
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
    if !is_digits(whole) || !is_digits(fraction) || (whole.len() > 1 && whole.starts_with('0')) {
        return None;
    }
    let all = [whole, fraction].concat();
    let significant = all.trim_start_matches('0');
    let digits = significant.trim_end_matches('0');
    // How many of the digits stand before the point.
    let shift = significant.len().cast_signed() - fraction.len().cast_signed();
    let point = exponent.parse::<isize>().ok()?.checked_add(shift)?;
    Some(match point.unsigned_abs() {
        _ if digits.is_empty() => "0".to_owned(),
        far if far > MAX_DIGITS => format!("{sign}0.{digits}e{point}"),
        zeros if point <= 0 => format!("{sign}0.{}{digits}", "0".repeat(zeros)),
        width if width >= digits.len() => format!("{sign}{digits:0<width$}"),
        at => format!("{sign}{}.{}", &digits[..at], &digits[at..]),
    })
}

/// RFC 3339, or the like with spaces that `time` writes, as `chrono` writes a `DateTime<Utc>`.
fn instant(text: &str) -> Option<String> {
    let (date, rest) = text.split_once(['T', ' '])?;
    let (time, offset) = rest.split_at(rest.find(['Z', '+', '-'])?);
    let time = time.trim_end();
    let (time, fraction) = time.split_once('.').unwrap_or((time, "0"));
    let offset = match offset.split_at(1) {
        ("Z", "") => 0,
        ("+", amount) => seconds(amount)?,
        ("-", amount) => -seconds(amount)?,
        _ => return None,
    };
    let mut date = date.splitn(3, '-').map(number);
    let (year, month, day) = (date.next()??, date.next()??, date.next()??);
    let days_before: i32 = months(year)
        .get(..usize::try_from(month - 1).ok()?)?
        .iter()
        .sum();
    let (year, mut day, second) = to_utc(year, days_before + day, seconds(time)? - offset);

    let mut month = 1;
    for length in months(year) {
        if day <= length {
            break;
        }
        (month, day) = (month + 1, day - length);
    }
    let (hour, minute, second) = (second / 3600, second / 60 % 60, second % 60);
    let mut out = format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}");
    let digits = fraction.trim_end_matches('0');
    if !digits.is_empty() {
        let width = digits.len().next_multiple_of(3);
        write!(out, ".{digits:0<width$}").ok()?;
    }
    is_digits(fraction).then(|| out + "Z")
}

/// The nine numbers that `time::OffsetDateTime` serializes as, for the same instant in UTC.
pub(super) fn numbers_in_utc(numbers: [i32; 9]) -> Option<[i32; 9]> {
    let [
        year,
        day,
        hour,
        minute,
        second,
        nanos,
        hours,
        minutes,
        seconds,
    ] = numbers;
    let difference = |local: i32, offset: i32| i8::try_from(local.checked_sub(offset)?).ok();
    let second = i32::from(difference(hour, hours)?) * 3600
        + i32::from(difference(minute, minutes)?) * 60
        + i32::from(difference(second, seconds)?);
    let (year, day, second) = to_utc(year, day, second);
    Some([
        year,
        day,
        second / 3600,
        second / 60 % 60,
        second % 60,
        nanos,
        0,
        0,
        0,
    ])
}

/// Moves a `second` that is outside its `day` of the year into the day before or after.
fn to_utc(year: i32, day: i32, second: i32) -> (i32, i32, i32) {
    let days = |year| months(year).iter().sum::<i32>();
    let (year, day) = match day.saturating_add(second.div_euclid(DAY)) {
        day if day < 1 => (year.saturating_sub(1), day + days(year.saturating_sub(1))),
        day if day > days(year) => (year.saturating_add(1), day - days(year)),
        day => (year, day),
    };
    (year, day, second.rem_euclid(DAY))
}

fn months(year: i32) -> [i32; 12] {
    let is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    [
        31,
        28 + i32::from(is_leap),
        31,
        30,
        31,
        30,
        31,
        31,
        30,
        31,
        30,
        31,
    ]
}

/// The seconds in `hh:mm` or `hh:mm:ss`.
fn seconds(text: &str) -> Option<i32> {
    let mut parts = text.splitn(3, ':').map(number);
    let (hours, minutes) = (parts.next()??, parts.next()??);
    Some(hours * 3600 + minutes * 60 + parts.next().unwrap_or(Some(0))?)
}

/// It is small enough that no sum here overflows.
fn number(text: &str) -> Option<i32> {
    text.parse::<u16>().ok().map(i32::from)
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit())
}
