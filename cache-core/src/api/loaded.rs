//! The forms in which a body can return a value.

use std::convert::Infallible;

/// What a loader of `T` can give: `T`, `Option<T>`, `Result<T, E>` or `Result<Option<T>, E>`.
#[diagnostic::on_unimplemented(
    message = "a cache of `{T}` cannot take `{Self}`",
    note = "give `{T}`, or an `Option` or `Result` of it"
)]
pub trait Loaded<T>: Sized + Sealed<T> {
    /// The error that it can hold.
    type Error;

    #[doc(hidden)]
    const HAS_ABSENT: bool = false;

    #[doc(hidden)]
    const HAS_ERROR: bool = false;

    /// "There is no such thing", if this form can say that.
    #[doc(hidden)]
    #[must_use]
    fn absent() -> Option<Self> {
        None
    }

    #[doc(hidden)]
    fn from_error(_error: Self::Error) -> Option<Self> {
        None
    }

    #[doc(hidden)]
    fn from_value(value: T) -> Self;

    #[doc(hidden)]
    fn as_result(this: &Self) -> Result<Option<&T>, &Self::Error>;

    /// Gives an error back as it came.
    #[doc(hidden)]
    fn into_value(this: Self) -> Result<Option<T>, Self>;
}

pub trait Sealed<T> {}

impl<T> Sealed<T> for T {}
impl<T> Sealed<T> for Option<T> {}
impl<T, E> Sealed<T> for Result<T, E> {}
impl<T, E> Sealed<T> for Result<Option<T>, E> {}

impl<T> Loaded<T> for T {
    type Error = Infallible;

    fn from_value(value: T) -> Self {
        value
    }

    fn as_result(this: &Self) -> Result<Option<&T>, &Infallible> {
        Ok(Some(this))
    }

    fn into_value(this: Self) -> Result<Option<T>, Self> {
        Ok(Some(this))
    }
}

impl<T> Loaded<T> for Option<T> {
    type Error = Infallible;
    const HAS_ABSENT: bool = true;

    fn absent() -> Option<Self> {
        Some(None)
    }

    fn from_value(value: T) -> Self {
        Some(value)
    }

    fn as_result(this: &Self) -> Result<Option<&T>, &Infallible> {
        Ok(this.as_ref())
    }

    fn into_value(this: Self) -> Result<Option<T>, Self> {
        Ok(this)
    }
}

impl<T, E> Loaded<T> for Result<T, E> {
    type Error = E;
    const HAS_ERROR: bool = true;

    fn from_error(error: E) -> Option<Self> {
        Some(Err(error))
    }

    fn from_value(value: T) -> Self {
        Ok(value)
    }

    fn as_result(this: &Self) -> Result<Option<&T>, &E> {
        match this {
            Ok(value) => Ok(Some(value)),
            Err(error) => Err(error),
        }
    }

    fn into_value(this: Self) -> Result<Option<T>, Self> {
        this.map(Some).map_err(Err)
    }
}

impl<T, E> Loaded<T> for Result<Option<T>, E> {
    type Error = E;
    const HAS_ABSENT: bool = true;
    const HAS_ERROR: bool = true;

    fn absent() -> Option<Self> {
        Some(Ok(None))
    }

    fn from_error(error: E) -> Option<Self> {
        Some(Err(error))
    }

    fn from_value(value: T) -> Self {
        Ok(Some(value))
    }

    fn as_result(this: &Self) -> Result<Option<&T>, &E> {
        match this {
            Ok(Some(value)) => Ok(Some(value)),
            Ok(None) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn into_value(this: Self) -> Result<Option<T>, Self> {
        this.map_err(Err)
    }
}
