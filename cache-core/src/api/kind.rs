//! How a return type maps to entries: `T`, `Option<T>`, `Result<T, E>` or `Result<Option<T>, E>`.

#![allow(
    missing_docs,
    missing_debug_implementations,
    clippy::unused_self,
    reason = "only generated code uses these"
)]

use std::convert::Infallible;
use std::marker::PhantomData;
use std::ops::Deref;

use super::naming::Holds;
use crate::entry::Value;
use crate::origin::LoadError;

/// How the return type `R` holds a value `T`, its absence, and an error `E`.
pub struct Kind<R, T, E> {
    pub(super) split: fn(&R) -> Result<Option<&T>, &E>,
    /// Gives an error back as it came.
    pub(super) take: fn(R) -> Result<Option<T>, R>,
    pub(super) present: fn(T) -> R,
    pub(super) absent: Option<fn() -> R>,
    pub(super) error: Option<fn(E) -> R>,
    pub(super) shed: Option<fn(LoadError) -> E>,
}

impl<R, T, E> Clone for Kind<R, T, E> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<R, T, E> Copy for Kind<R, T, E> {}

impl<R, T, E> Kind<R, T, E> {
    #[inline]
    pub fn held_by(self, _cache: impl Holds<T>) {}

    #[inline]
    #[must_use]
    pub fn errors(self) -> ErrorProbe<R, T, E> {
        ErrorProbe(Unshed(self))
    }

    pub(super) fn can_fail(self) -> bool {
        self.error.is_some() && self.shed.is_some()
    }

    pub(super) fn fail(self, error: LoadError) -> Option<R> {
        Some(self.error?(self.shed?(error)))
    }
}

/// What a loader of `T` can give: `T`, `Option<T>`, `Result<T, E>` or `Result<Option<T>, E>`.
#[diagnostic::on_unimplemented(
    message = "a cache of `{T}` cannot take `{Self}`",
    note = "give `{T}`, or an `Option` or `Result` of it"
)]
pub trait Loaded<T>: Sized + Sealed<T> {
    /// The error that it can hold.
    type Error;

    #[doc(hidden)]
    const KIND: Kind<Self, T, Self::Error>;
}

pub trait Sealed<T> {}

impl<T> Sealed<T> for T {}
impl<T> Sealed<T> for Option<T> {}
impl<T, E> Sealed<T> for Result<T, E> {}
impl<T, E> Sealed<T> for Result<Option<T>, E> {}

impl<T> Loaded<T> for T {
    type Error = Infallible;

    const KIND: Kind<Self, T, Infallible> = Kind {
        split: |value| Ok(Some(value)),
        take: |value| Ok(Some(value)),
        present: |value| value,
        absent: None,
        error: None,
        shed: None,
    };
}

impl<T> Loaded<T> for Option<T> {
    type Error = Infallible;

    const KIND: Kind<Self, T, Infallible> = Kind {
        split: |value| Ok(value.as_ref()),
        take: Ok,
        present: Some,
        absent: Some(|| None),
        error: None,
        shed: None,
    };
}

impl<T, E> Loaded<T> for Result<T, E> {
    type Error = E;

    const KIND: Kind<Self, T, E> = Kind {
        split: |result| result.as_ref().map(Some),
        take: |result| result.map(Some).map_err(Err),
        present: Ok,
        absent: None,
        error: Some(Err),
        shed: None,
    };
}

impl<T, E> Loaded<T> for Result<Option<T>, E> {
    type Error = E;

    const KIND: Kind<Self, T, E> = Kind {
        split: |result| result.as_ref().map(Option::as_ref),
        take: |result| result.map_err(Err),
        present: |value| Ok(Some(value)),
        absent: Some(|| Ok(None)),
        error: Some(Err),
        shed: None,
    };
}

/// A macro knows `R` but not `T`. Method lookup finds it: `kind` is tried on the most specific form
/// first, and on the next after each `Deref`.
pub struct Probe<R>(OneLayer<R>);
pub struct OneLayer<R>(Bare<R>);
pub struct Bare<R>(PhantomData<fn() -> R>);

impl<R> Probe<R> {
    #[inline]
    #[must_use]
    pub fn new() -> Self {
        Self(OneLayer(Bare(PhantomData)))
    }

    #[inline]
    pub fn of(_output: &R) -> Self {
        Self::new()
    }
}

impl<R> Default for Probe<R> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, E> Probe<Result<Option<T>, E>> {
    #[inline]
    #[must_use]
    pub fn kind(&self) -> Kind<Result<Option<T>, E>, T, E> {
        Loaded::KIND
    }
}

impl<T, E> OneLayer<Result<T, E>> {
    #[inline]
    pub fn kind(&self) -> Kind<Result<T, E>, T, E> {
        <Result<T, E> as Loaded<T>>::KIND
    }
}

impl<T> OneLayer<Option<T>> {
    #[inline]
    pub fn kind(&self) -> Kind<Option<T>, T, Infallible> {
        <Option<T> as Loaded<T>>::KIND
    }
}

impl<T> Bare<T> {
    #[inline]
    pub fn kind(&self) -> Kind<T, T, Infallible> {
        <T as Loaded<T>>::KIND
    }
}

/// Finds out in the same way whether `E` can hold a [`LoadError`], so that `E` needs no bound.
pub struct ErrorProbe<R, T, E>(Unshed<R, T, E>);
pub struct Unshed<R, T, E>(Kind<R, T, E>);

impl<R, T, E: From<LoadError>> ErrorProbe<R, T, E> {
    #[inline]
    pub fn probed(&self) -> Kind<R, T, E> {
        Kind {
            shed: Some(E::from),
            ..self.0.0
        }
    }
}

impl<R, T, E> Unshed<R, T, E> {
    #[inline]
    pub fn probed(&self) -> Kind<R, T, E> {
        self.0
    }
}

macro_rules! falls_back {
    ($($from:ident<$($parameter:ident),*> => $to:ident;)*) => {$(
        impl<$($parameter),*> Deref for $from<$($parameter),*> {
            type Target = $to<$($parameter),*>;

            #[inline]
            fn deref(&self) -> &Self::Target {
                &self.0
            }
        }
    )*};
}

falls_back! {
    Probe<R> => OneLayer;
    OneLayer<R> => Bare;
    ErrorProbe<R, T, E> => Unshed;
}

/// A macro cannot see the parameters of the `impl` around it. A parameter is what lacks an auto
/// trait that all values have.
#[diagnostic::on_unimplemented(
    message = "the type parameter `{Self}` could hide a `Result`, whose errors would be cached",
    note = "return `Result<{Self}, E>` or `Option<{Self}>`"
)]
pub trait Concrete {}

#[diagnostic::do_not_recommend]
impl<T: Unpin> Concrete for T {}

pub const fn refuse_type_parameter<T: Concrete>() {}

pub const fn storable<T: Value>() {}
