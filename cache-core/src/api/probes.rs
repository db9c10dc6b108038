//! Finds out which traits a user's type has, without asking for a bound.
//!
//! Each method of [`Has`] exists only for a type with that trait. For any other type, method lookup
//! goes on through `Deref` to the method of the same name on [`Lacks`].

#![allow(
    missing_docs,
    missing_debug_implementations,
    clippy::unused_self,
    clippy::must_use_candidate,
    clippy::ref_option,
    reason = "these are public only for generated code"
)]

use std::fmt::Debug;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::marker::PhantomData;
use std::ops::Deref;

use serde::Serialize;

use crate::entry::codec::{Equality, Format};
use crate::entry::key::Examinable;

pub struct Has<T>(Lacks<T>);
pub struct Lacks<T>(PhantomData<fn() -> T>);

impl<T> Has<T> {
    pub const NEW: Self = Self(Lacks(PhantomData));

    #[inline]
    pub fn of(_value: &T) -> Self {
        Self::NEW
    }
}

impl<T> Deref for Has<T> {
    type Target = Lacks<T>;

    #[inline]
    fn deref(&self) -> &Lacks<T> {
        &self.0
    }
}

impl<T: PartialEq + 'static> Has<T> {
    #[inline]
    pub fn equality(&self) -> Option<Equality> {
        Some(Equality::of::<T>())
    }
}

impl<T: Debug + 'static> Has<T> {
    #[inline]
    pub fn format(&self) -> Option<Format> {
        Some(Format::of::<T>())
    }
}

impl<T: Debug> Has<T> {
    #[inline]
    pub fn as_debug<'a>(&self, value: &'a T) -> Option<&'a dyn Debug> {
        Some(value)
    }
}

impl<T: Serialize> Has<T> {
    #[inline]
    pub fn as_serialize<'a>(&self, value: &'a T) -> Option<&'a dyn Examinable> {
        Some(value)
    }
}

impl<T: Hash> Has<T> {
    /// The hasher has fixed keys, so that instances agree.
    #[inline]
    pub fn hash_of(&self, value: &T) -> Option<u64> {
        Some(BuildHasherDefault::<DefaultHasher>::default().hash_one(value))
    }
}

impl<T> Has<Option<T>> {
    #[inline]
    pub fn is_absent(&self, value: &Option<T>) -> bool {
        value.is_none()
    }
}

impl<T: Future> Has<T> {
    #[inline]
    pub fn laziness(&self) -> ReturnsFuture {
        ReturnsFuture
    }
}

pub struct ReturnsFuture;

#[diagnostic::on_unimplemented(
    message = "this function returns a future, so it would evict before the future has run",
    note = "write `async fn`, and await the future in it"
)]
pub trait Finished {}

#[diagnostic::do_not_recommend]
impl Finished for () {}

#[inline]
pub fn refuse_future(_laziness: impl Finished) {}

impl<T> Lacks<T> {
    #[inline]
    pub fn laziness(&self) {}

    #[inline]
    pub fn equality(&self) -> Option<Equality> {
        None
    }

    #[inline]
    pub fn format(&self) -> Option<Format> {
        None
    }

    #[inline]
    pub fn as_debug<'a>(&self, _: &'a T) -> Option<&'a dyn Debug> {
        None
    }

    #[inline]
    pub fn as_serialize<'a>(&self, _: &'a T) -> Option<&'a dyn Examinable> {
        None
    }

    #[inline]
    pub fn hash_of(&self, _: &T) -> Option<u64> {
        None
    }

    #[inline]
    pub fn is_absent(&self, _: &T) -> bool {
        false
    }
}
