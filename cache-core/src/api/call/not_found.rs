//! The error that stands for "there is no such thing".

use crate::instance::CacheState;
use crate::runtime::OpaqueArc;

/// It is built before the body, which may consume the arguments that it names.
pub struct NotFound<R> {
    error: R,
    /// Whether two errors have the same values inside, or `None` if they are other variants.
    same: fn(&R, &R) -> Option<bool>,
    /// Who hears of an error that differs only in its values.
    pub(super) cache: Option<OpaqueArc<CacheState>>,
}

impl<R> NotFound<R> {
    pub(super) fn new(error: R, same: fn(&R, &R) -> Option<bool>) -> Self {
        Self {
            error,
            same,
            cache: None,
        }
    }
}

/// An `Option<NotFound<R>>`, or `()` for a function without `not_found`, which so compiles none of it.
pub trait MaybeNotFound<R> {
    fn matches(&self, _output: &R) -> bool {
        false
    }

    fn take_error(&mut self) -> Option<R> {
        None
    }
}

impl<R> MaybeNotFound<R> for () {}

impl<R> MaybeNotFound<R> for Option<NotFound<R>> {
    fn matches(&self, output: &R) -> bool {
        let Some(NotFound { error, same, cache }) = self else {
            return false;
        };
        let same = same(error, output);
        match (cache, same) {
            (Some(cache), Some(true)) => cache.mistakes.note_not_found_matched(),
            (Some(cache), Some(false)) => cache.mistakes.report_not_found_mismatch(),
            _ => {}
        }
        same == Some(true)
    }

    fn take_error(&mut self) -> Option<R> {
        Some(self.take()?.error)
    }
}

/// Builds the error only for a hit that is a negative entry.
pub struct LazyNotFound<F>(pub F);

impl<R, F: FnMut() -> N, N: Into<Option<NotFound<R>>>> MaybeNotFound<R> for LazyNotFound<F> {
    fn take_error(&mut self) -> Option<R> {
        (self.0)().into().take_error()
    }
}
