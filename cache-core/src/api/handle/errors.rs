//! What a loader's errors mean. A macro can see that in the function; a handle must be told.

use std::fmt;

use crate::api::call::BodyResult;
use crate::instance::CacheState;
use crate::origin::LoadError;

/// What the errors `E` of a handle's loaders mean. By default each is a failure of the origin.
pub struct Errors<E> {
    pub(super) not_found: Option<NotFoundRule<E>>,
    pub(super) exempt: Option<fn(&E) -> bool>,
    pub(super) shed: Option<fn(LoadError) -> E>,
}

type NotFoundRule<E> = (fn() -> E, fn(&E) -> bool);

impl<E> Errors<E> {
    /// Errors with no meaning of their own.
    #[must_use]
    pub const fn new() -> Self {
        Self {
            not_found: None,
            exempt: None,
            shed: None,
        }
    }

    /// An error of which `is` holds is a negative entry, and a hit on one gives `build()`.
    #[must_use]
    pub const fn not_found(mut self, build: fn() -> E, is: fn(&E) -> bool) -> Self {
        self.not_found = Some((build, is));
        self
    }

    /// An error of which `exempt` holds, such as "forbidden", always reaches the caller. No stale
    /// value stands in for it, and it does not count against the origin.
    #[must_use]
    pub const fn exempt(mut self, exempt: fn(&E) -> bool) -> Self {
        self.exempt = Some(exempt);
        self
    }

    /// A load that times out or is shed gives `convert` of the cause, such as `E::from`. Without
    /// this, its caller waits.
    #[must_use]
    pub const fn shed(mut self, convert: fn(LoadError) -> E) -> Self {
        self.shed = Some(convert);
        self
    }
}

/// What a handle whose loaders fail with `E` may have been told: [`Errors<E>`], or nothing. It is
/// for bounds, and sealed.
#[diagnostic::on_unimplemented(
    message = "this handle was given `{Self}`, so its loaders cannot fail with `{E}`"
)]
pub trait ErrorsOf<E>: Sync + Sealed {
    #[doc(hidden)]
    fn get(&self) -> Errors<E>;
}

pub trait Sealed {}

impl Sealed for () {}
impl<E> Sealed for Errors<E> {}

impl<E> ErrorsOf<E> for () {
    fn get(&self) -> Errors<E> {
        Errors::new()
    }
}

impl<E> ErrorsOf<E> for Errors<E> {
    fn get(&self) -> Self {
        *self
    }
}

impl<E> Clone for Errors<E> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<E> Copy for Errors<E> {}

impl<E> Default for Errors<E> {
    fn default() -> Self {
        Self::new()
    }
}

impl<E> fmt::Debug for Errors<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Errors").finish_non_exhaustive()
    }
}

impl<E> Errors<E> {
    /// Notes in `result` what its error means, if it has one.
    pub(super) fn classify<T>(self, result: &mut BodyResult<'_, T, E>, cache: &CacheState) {
        match (self.not_found, result.result) {
            (Some((_, is)), Err(error)) if is(error) => result.result = Ok(None),
            (Some((build, is)), Err(_)) if !is(&build()) => {
                cache.mistakes.report_not_found_mismatch();
            }
            _ => {}
        }
        if let Some(exempt) = self.exempt {
            result.exempt(exempt);
        }
    }
}
