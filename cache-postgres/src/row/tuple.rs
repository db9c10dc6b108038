//! The types of whole rows.

use super::column::{Cell, Column, ColumnType};

/// The values of `N` columns: a tuple of up to eight [`Column`]s, or one by itself.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not fit the {N} columns that are named",
    note = "take a tuple with a type such as `i64`, `String` or `Option<Vec<i32>>` for each column"
)]
pub trait Row<const N: usize>: DecodeRow<N> {}

/// It cannot be named outside this crate, which seals [`Row`].
pub trait DecodeRow<const N: usize>: Sized {
    const TYPES: [ColumnType; N];

    fn decode_row(cells: [Cell<'_>; N]) -> Option<Self>;
}

#[diagnostic::do_not_recommend]
impl<T: Column> Row<1> for T {}

impl<T: Column> DecodeRow<1> for T {
    const TYPES: [ColumnType; 1] = [T::TYPE];

    fn decode_row([cell]: [Cell<'_>; 1]) -> Option<Self> {
        T::decode(cell)
    }
}

macro_rules! tuples {
    ($($count:literal: $($type:ident $cell:ident),*;)*) => {$(
        impl<$($type: Column),*> Row<$count> for ($($type,)*) {}

        impl<$($type: Column),*> DecodeRow<$count> for ($($type,)*) {
            const TYPES: [ColumnType; $count] = [$($type::TYPE),*];

            fn decode_row([$($cell),*]: [Cell<'_>; $count]) -> Option<Self> {
                Some(($($type::decode($cell)?,)*))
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
