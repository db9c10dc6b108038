//! The Rust types that columns decode to.

use sealed::{ColumnType, Decode, DecodeRow};

/// A type that a column decodes to.
///
/// | Rust | PostgreSQL |
/// |---|---|
/// | `i16`, `u16` | `smallint` |
/// | `i32`, `u32` | `smallint`, `integer` |
/// | `i64`, `u64` | `smallint`, `integer`, `bigint` |
/// | `String` | `text`, `varchar`, `char(n)`, `name`, `citext`, `uuid`, enums |
/// | `bool` | `boolean` |
/// | `uuid::Uuid`, with the `uuid` feature | `uuid` |
/// | `Option` of those | The same, with `NULL` as `None` |
///
/// A domain counts as its base type.
#[diagnostic::on_unimplemented(
    message = "a column cannot be read as `{Self}`",
    note = "use an integer, `String`, `bool`, `Uuid` or an `Option` of one"
)]
pub trait Column: Decode {}

/// The values of `N` columns: a tuple of up to eight [`Column`]s, or one by itself.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not fit the {N} columns that are named",
    note = "take a tuple with an integer, `String`, `bool`, `Uuid` or `Option` for each column"
)]
pub trait Row<const N: usize>: DecodeRow<N> {}

pub(crate) mod sealed {
    /// What a Rust type needs of its column.
    #[derive(Clone, Copy, Debug)]
    pub struct ColumnType {
        pub(crate) rust_name: &'static str,
        /// The functions that print the types which fit. Unlike a type's id, its function is the
        /// same for a domain over it, for all enums, and for an extension in every database.
        pub(crate) output_functions: &'static [&'static str],
        pub(crate) takes_null: bool,
    }

    pub trait Decode: Sized {
        const TYPE: ColumnType;

        /// `text` is `None` for a NULL. The result is `None` if the value does not fit.
        fn decode(text: Option<&str>) -> Option<Self>;
    }

    pub trait DecodeRow<const N: usize>: Sized {
        const TYPES: [ColumnType; N];

        fn decode_row(texts: [Option<&str>; N]) -> Option<Self>;
    }
}

macro_rules! columns {
    ($($type:ty: $functions:expr, $parse:expr;)*) => {$(
        impl Column for $type {}

        impl Decode for $type {
            const TYPE: ColumnType = ColumnType {
                rust_name: stringify!($type),
                output_functions: $functions,
                takes_null: false,
            };

            fn decode(text: Option<&str>) -> Option<Self> {
                text.and_then($parse)
            }
        }
    )*};
}

const TEXT: &[&str] = &[
    "textout",
    "varcharout",
    "bpcharout",
    "nameout",
    "citextout",
    "uuid_out",
    "enum_out",
];

columns! {
    i16: &["int2out"], parse;
    u16: &["int2out"], parse;
    i32: &["int2out", "int4out"], parse;
    u32: &["int2out", "int4out"], parse;
    i64: &["int2out", "int4out", "int8out"], parse;
    u64: &["int2out", "int4out", "int8out"], parse;
    String: TEXT, parse;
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

impl<T: Column> Column for Option<T> {}

impl<T: Column> Decode for Option<T> {
    const TYPE: ColumnType = ColumnType {
        takes_null: true,
        ..T::TYPE
    };

    fn decode(text: Option<&str>) -> Option<Self> {
        text.map_or(Some(None), |_| T::decode(text).map(Some))
    }
}

#[diagnostic::do_not_recommend]
impl<T: Column> Row<1> for T {}

impl<T: Column> DecodeRow<1> for T {
    const TYPES: [ColumnType; 1] = [T::TYPE];

    fn decode_row([text]: [Option<&str>; 1]) -> Option<Self> {
        T::decode(text)
    }
}

macro_rules! tuples {
    ($($count:literal: $($type:ident $text:ident),*;)*) => {$(
        impl<$($type: Column),*> Row<$count> for ($($type,)*) {}

        impl<$($type: Column),*> DecodeRow<$count> for ($($type,)*) {
            const TYPES: [ColumnType; $count] = [$($type::TYPE),*];

            fn decode_row([$($text),*]: [Option<&str>; $count]) -> Option<Self> {
                Some(($($type::decode($text)?,)*))
            }
        }
    )*};
}

tuples! {
    0: ;
    1: A a;
    2: A a, B b;
    3: A a, B b, C c;
    4: A a, B b, C c, D d;
    5: A a, B b, C c, D d, E e;
    6: A a, B b, C c, D d, E e, F f;
    7: A a, B b, C c, D d, E e, F f, G g;
    8: A a, B b, C c, D d, E e, F f, G g, H h;
}
