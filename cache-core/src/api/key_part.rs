//! The bounds on the parts of a key, which exist to give clear compile errors.

#![allow(missing_docs, reason = "these are public only for generated code")]

use std::borrow::Cow;
use std::sync::Arc;

use serde::Serialize;

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be part of a key or tag",
    note = "derive `Serialize` for it, or state `key = ..` without it"
)]
pub trait Encodable: Serialize {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + ?Sized> Encodable for T {}

#[inline]
pub fn part<T: Encodable + ?Sized>(part: &T) -> &T {
    part
}

/// What a caller may give for a declared part of type `T`.
#[diagnostic::on_unimplemented(message = "the declaration has `{T}` in this part, not `{Self}`")]
pub trait KeyPart<T: ?Sized> {
    fn lend(&self) -> &T;
}

/// Generated code borrows each part, and the part may be a reference itself.
macro_rules! key_parts {
    ($([$($generics:tt)*] $given:ty => $lent:ty;)*) => {
        $(key_parts!(@each [$($generics)*] $lent: $given, &$given, &&$given, &&&$given, &&mut $given);)*
    };
    (@each $generics:tt $lent:ty: $($given:ty),*) => {
        $(key_parts!(@one $generics $lent: $given);)*
    };
    (@one [$($generics:tt)*] $lent:ty: $given:ty) => {
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> KeyPart<$lent> for $given {
            #[inline]
            fn lend(&self) -> &$lent {
                self
            }
        }
    };
}

key_parts! {
    [T: ?Sized] T => T;
    [T: ?Sized] Arc<T> => T;
    [T: ?Sized] Box<T> => T;
    [] String => str;
    [] Cow<'_, str> => str;
    [T] Vec<T> => [T];
}
