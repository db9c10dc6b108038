//! The types of single columns.

use super::array;
use super::spelling::{Spellings, respell};

/// A type that a column decodes to.
///
/// | Rust | PostgreSQL |
/// |---|---|
/// | `i16`, `u16` | `smallint` |
/// | `i32`, `u32` | `smallint`, `integer` |
/// | `i64`, `u64` | `smallint`, `integer`, `bigint` |
/// | `String` | `text`, `varchar`, `char(n)`, `name`, `citext`, `uuid`, `numeric`, enums |
/// | `bool` | `boolean` |
/// | `uuid::Uuid`, with the `uuid` feature | `uuid` |
/// | `rust_decimal::Decimal`, with the `rust_decimal` feature | `numeric` |
/// | `NaiveDate`, `NaiveTime`, `NaiveDateTime`, `DateTime<Utc>`, with the `chrono` feature | `date`, `time`, `timestamp`, `timestamptz` |
/// | `Date`, `Time`, `PrimitiveDateTime`, `OffsetDateTime`, with the `time` feature | The same |
/// | `Vec` of those | An array with one dimension |
/// | `Option` of those | The same, with `NULL` as `None` |
///
/// A domain counts as its base type.
#[diagnostic::on_unimplemented(
    message = "a column cannot be read as `{Self}`",
    note = "use an integer, `String`, `bool`, or a `Vec` or an `Option` of a column's type",
    note = "other types need a feature of cache-postgres: `uuid`, `chrono`, `time` or `rust_decimal`"
)]
pub trait Column: Decode {}

/// What a Rust type needs of its column.
#[derive(Clone, Copy, Debug)]
pub struct ColumnType {
    /// For an array this and the next two describe its elements.
    pub(crate) rust_name: &'static str,
    /// The functions that print the types which fit. Unlike a type's id, its function is the same
    /// for all enums, and for an extension in every database.
    pub(crate) output_functions: &'static [&'static str],
    /// Whether two texts of one value can decode to values that differ.
    pub(crate) keeps_spelling: bool,
    /// How many `Vec`s are around that type.
    pub(crate) arrays: u8,
    pub(crate) takes_null: bool,
}

/// One value of a row.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cell<'a> {
    /// `None` for a NULL.
    pub(crate) text: Option<&'a str>,
    /// The ways in which to change its spelling before it is decoded.
    pub(crate) respelled: Spellings,
}

/// It cannot be named outside this crate, which seals [`Column`].
pub trait Decode: Sized {
    const TYPE: ColumnType;

    /// `None` if the value does not fit.
    fn decode(cell: Cell<'_>) -> Option<Self>;
}

impl ColumnType {
    pub(super) const fn new(
        rust_name: &'static str,
        output_functions: &'static [&'static str],
    ) -> Self {
        Self {
            rust_name,
            output_functions,
            keeps_spelling: false,
            arrays: 0,
            takes_null: false,
        }
    }

    /// Such as `Vec<i64>`.
    pub(crate) fn name(&self) -> String {
        let arrays = self.arrays.into();
        format!(
            "{}{}{}",
            "Vec<".repeat(arrays),
            self.rust_name,
            ">".repeat(arrays)
        )
    }
}

/// For types that have one value for all its spellings.
macro_rules! columns {
    ($($type:ty: $functions:expr, $parse:expr;)*) => {$(
        impl Column for $type {}

        impl Decode for $type {
            const TYPE: ColumnType = ColumnType::new(stringify!($type), $functions);

            fn decode(cell: Cell<'_>) -> Option<Self> {
                cell.text.and_then($parse)
            }
        }
    )*};
}

#[cfg(any(feature = "chrono", feature = "time"))]
pub(super) use columns;

columns! {
    i16: &["int2out"], parse;
    u16: &["int2out"], parse;
    i32: &["int2out", "int4out"], parse;
    u32: &["int2out", "int4out"], parse;
    i64: &["int2out", "int4out", "int8out"], parse;
    u64: &["int2out", "int4out", "int8out"], parse;
    bool: &["boolout"], parse_bool;
}

#[cfg(feature = "uuid")]
columns! {
    uuid::Uuid: &["uuid_out"], parse;
}

fn parse<T: std::str::FromStr>(text: &str) -> Option<T> {
    text.parse().ok()
}

fn parse_bool(text: &str) -> Option<bool> {
    match text {
        "t" => Some(true),
        "f" => Some(false),
        _ => None,
    }
}

impl Column for String {}

impl Decode for String {
    const TYPE: ColumnType = ColumnType {
        keeps_spelling: true,
        ..ColumnType::new(
            "String",
            &[
                "textout",
                "varcharout",
                "bpcharout",
                "nameout",
                "citextout",
                "uuid_out",
                "numeric_out",
                "enum_out",
            ],
        )
    };

    fn decode(cell: Cell<'_>) -> Option<Self> {
        Some(respell(cell.text?, cell.respelled).into_owned())
    }
}

#[cfg(feature = "rust_decimal")]
impl Column for rust_decimal::Decimal {}

#[cfg(feature = "rust_decimal")]
impl Decode for rust_decimal::Decimal {
    const TYPE: ColumnType = ColumnType {
        keeps_spelling: true,
        ..ColumnType::new("Decimal", &["numeric_out"])
    };

    fn decode(cell: Cell<'_>) -> Option<Self> {
        let exact = Self::from_str_exact(cell.text?).ok()?;
        // One that has every digit in use has no room for a further zero.
        let respelled = Self::from_str_exact(&respell(cell.text?, cell.respelled));
        Some(respelled.unwrap_or_else(|_| exact.normalize()))
    }
}

impl<T: Column> Column for Option<T> {}

impl<T: Column> Decode for Option<T> {
    const TYPE: ColumnType = ColumnType {
        takes_null: true,
        ..T::TYPE
    };

    fn decode(cell: Cell<'_>) -> Option<Self> {
        cell.text.map_or(Some(None), |_| T::decode(cell).map(Some))
    }
}

impl<T: Column> Column for Vec<T> {}

impl<T: Column> Decode for Vec<T> {
    const TYPE: ColumnType = ColumnType {
        arrays: T::TYPE.arrays + 1,
        takes_null: false,
        ..T::TYPE
    };

    fn decode(cell: Cell<'_>) -> Option<Self> {
        let decode = |element: Option<String>| {
            let text = element.as_deref();
            T::decode(Cell { text, ..cell })
        };
        array::elements(cell.text?)?
            .into_iter()
            .map(decode)
            .collect()
    }
}
