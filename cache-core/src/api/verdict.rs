//! What a body's result means for the cache.

#![allow(
    missing_docs,
    missing_debug_implementations,
    clippy::unused_self,
    reason = "only generated code uses these"
)]

use std::time::Duration;

use super::kind::Kind;
use super::tags::Tags;
use crate::entry::{Answer, AnyValue, Failure, Value};
use crate::instance::Binding;

/// The error that stands for "there is no such thing", while it is not needed yet.
pub struct NotFound<'a, R> {
    pub(super) build: &'a dyn Fn() -> R,
    pub(super) same: fn(&R, &R) -> bool,
}

/// That error, built before the body consumes what it names.
pub struct Absence<R> {
    pub(super) output: R,
    same: fn(&R, &R) -> bool,
}

impl<R> NotFound<'_, R> {
    #[must_use]
    pub fn build(&self) -> Absence<R> {
        Absence {
            output: (self.build)(),
            same: self.same,
        }
    }
}

/// A result, and what the user's closures have said of it.
pub struct Verdict<'a, T, E> {
    pub(super) result: Result<Option<&'a T>, &'a E>,
    pub(super) tags: Tags,
    stored: bool,
    ttl: Duration,
    row_version: Option<u64>,
    failure: Failure,
}

impl<R, T, E> Kind<R, T, E> {
    #[inline]
    pub fn not_found(self, build: &dyn Fn() -> R, same: fn(&R, &R) -> bool) -> NotFound<'_, R> {
        NotFound { build, same }
    }

    pub fn verdict(self, output: &R, absence: Option<Absence<R>>) -> Verdict<'_, T, E> {
        let absent = absence.is_some_and(|it| (it.same)(&it.output, output));
        Verdict::new(if absent {
            Ok(None)
        } else {
            (self.split)(output)
        })
    }
}

impl<'a, T, E> Verdict<'a, T, E> {
    pub(super) fn new(result: Result<Option<&'a T>, &'a E>) -> Self {
        Self {
            result,
            tags: Tags::new(),
            stored: true,
            ttl: Duration::MAX,
            row_version: None,
            failure: Failure::Fault,
        }
    }

    pub fn unless(&mut self, unless: impl FnOnce(&T) -> bool) {
        self.stored &= !self.value().is_some_and(unless);
    }

    pub fn ttl(&mut self, ttl: impl FnOnce(&T) -> Duration) {
        self.ttl = self.value().map_or(self.ttl, ttl);
    }

    pub fn row_version<V: TryInto<u64>>(&mut self, version: impl FnOnce(&T) -> V) {
        self.row_version = self.value().map(|it| version(it).try_into().unwrap_or(0));
    }

    pub fn learn(&mut self, learn: impl FnOnce(&T, &mut Tags)) {
        if let Some(value) = self.value() {
            learn(value, &mut self.tags);
        }
    }

    pub fn exempt(&mut self, exempt: impl FnOnce(&E) -> bool) {
        if self.result.is_err_and(exempt) {
            self.failure = Failure::Refusal;
        }
    }

    pub(super) fn failure(&self) -> Failure {
        self.failure
    }

    fn value(&self) -> Option<&'a T> {
        self.result.ok().flatten()
    }
}

impl<T: Value, E> Verdict<'_, T, E> {
    pub(super) fn into_answer(self, binding: &Binding) -> Result<Answer, Failure> {
        let value = self.result.map_err(|_| self.failure)?;
        let mut answer = Answer::new(value.cloned().map(AnyValue::new)).lasting(self.ttl);
        answer.row_version = self.row_version;
        Ok(match self.tags.all() {
            Ok(tags) if self.stored => answer.tagged(tags.to_vec()),
            Ok(tags) => answer.tagged(tags.to_vec()).unstored(),
            Err(error) => {
                binding.report_key(error);
                answer.unstored()
            }
        })
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` must be `Clone`, since it is needed after the body has taken it",
    note = "derive `Clone`, or name only the field that is needed"
)]
pub trait Keep: Clone {}

#[diagnostic::do_not_recommend]
impl<T: Clone> Keep for T {}

#[inline]
pub fn keep<T: Keep>(value: &T) -> T {
    value.clone()
}

#[inline]
pub fn same<T: PartialEq + ?Sized>(left: &T, right: &T) -> bool {
    left == right
}
