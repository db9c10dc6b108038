//! Finds out how a function's return type holds its value.

use std::convert::Infallible;
use std::marker::PhantomData;
use std::ops::Deref;

use crate::api::loaded::Loaded;
use crate::api::naming::Holds;
use crate::api::probes::Has;
use crate::entry::Value;
use crate::origin::LoadError;
use crate::read::OnMiss;

/// Says that the return type `R` holds a value `T` or an error `E`.
pub struct ReturnKind<R, T, E> {
    /// `None` if `E` cannot hold a [`LoadError`].
    from_load_error: Option<fn(LoadError) -> E>,
    types: PhantomData<fn(T) -> R>,
}

impl<R, T, E> Clone for ReturnKind<R, T, E> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<R, T, E> Copy for ReturnKind<R, T, E> {}

impl<R, T, E> ReturnKind<R, T, E> {
    const PLAIN: Self = Self::new(None);

    pub(crate) const fn new(from_load_error: Option<fn(LoadError) -> E>) -> Self {
        Self {
            from_load_error,
            types: PhantomData,
        }
    }

    #[inline]
    pub fn held_by(self, _cache: impl Holds<T>) {}

    #[inline]
    #[must_use]
    pub fn value_traits(self) -> Has<T> {
        Has::NEW
    }

    #[inline]
    #[must_use]
    pub fn errors(self) -> ErrorProbe<R, T, E> {
        ErrorProbe(PlainError(self))
    }
}

impl<R: Loaded<T, Error = E>, T, E> ReturnKind<R, T, E> {
    #[inline]
    pub(super) fn on_miss(self) -> OnMiss {
        match self.from_load_error {
            _ if !R::HAS_ERROR => OnMiss::Load,
            Some(_) => OnMiss::LoadOrFail,
            None => OnMiss::LoadWithoutLoadError,
        }
    }

    pub(super) fn fail(self, error: &LoadError) -> Option<R> {
        match self.from_load_error {
            Some(convert) => R::from_error(convert(error.clone())),
            None => None,
        }
    }
}

/// A macro knows `R` but not `T`. Method lookup finds it: `kind` is tried on the most specific form
/// first, and on the next after each `Deref`.
pub struct Probe<R>(OneLayer<R>);
pub struct OneLayer<R>(Bare<R>);
pub struct Bare<R>(PhantomData<fn() -> R>);

impl<R> Probe<R> {
    pub const NEW: Self = Self(OneLayer(Bare(PhantomData)));

    #[inline]
    pub fn of(_output: &R) -> Self {
        Self::NEW
    }
}

impl<T, E> Probe<Result<Option<T>, E>> {
    #[inline]
    #[must_use]
    pub fn kind(&self) -> ReturnKind<Result<Option<T>, E>, T, E> {
        ReturnKind::PLAIN
    }
}

impl<T, E> OneLayer<Result<T, E>> {
    #[inline]
    pub fn kind(&self) -> ReturnKind<Result<T, E>, T, E> {
        ReturnKind::PLAIN
    }
}

impl<T> OneLayer<Option<T>> {
    #[inline]
    pub fn kind(&self) -> ReturnKind<Option<T>, T, Infallible> {
        ReturnKind::PLAIN
    }
}

impl<T> Bare<T> {
    #[inline]
    pub fn kind(&self) -> ReturnKind<T, T, Infallible> {
        ReturnKind::PLAIN
    }
}

/// Finds out in the same way whether `E` can hold a [`LoadError`], so that `E` needs no bound.
pub struct ErrorProbe<R, T, E>(PlainError<R, T, E>);
pub struct PlainError<R, T, E>(ReturnKind<R, T, E>);

impl<R, T, E: From<LoadError>> ErrorProbe<R, T, E> {
    #[inline]
    pub fn probed(&self) -> ReturnKind<R, T, E> {
        ReturnKind::new(Some(E::from))
    }
}

impl<R, T, E> PlainError<R, T, E> {
    #[inline]
    pub fn probed(&self) -> ReturnKind<R, T, E> {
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
    ErrorProbe<R, T, E> => PlainError;
}

/// Tells a type parameter of the `impl` around a function, which a macro cannot see, from a
/// concrete type: values are `Unpin`, but a parameter is not known to be.
#[diagnostic::on_unimplemented(
    message = "the type parameter `{Self}` could hide a `Result`, whose errors would be cached",
    note = "return `Result<{Self}, E>` or `Option<{Self}>`"
)]
pub trait Concrete {}

#[diagnostic::do_not_recommend]
impl<T: Unpin> Concrete for T {}

pub const fn refuse_type_parameter<T: Concrete>() {}

pub const fn storable<T: Value>() {}
