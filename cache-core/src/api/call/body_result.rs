//! What a body's result means for the cache.

use std::time::Duration;

use super::not_found::{MaybeNotFound, NotFound};
use super::return_kind::ReturnKind;
use crate::api::loaded::Loaded;
use crate::api::tags::Tags;
use crate::entry::{Answer, AnyValue, DeclaredRules, Failure, Inspected, Required, Value};

/// A body's result, and what the user's closures have said of it.
pub struct BodyResult<'a, T, E> {
    pub(crate) result: Result<Option<&'a T>, &'a E>,
    pub(super) options: EntryOptions,
}

/// The part of a [`BodyResult`] that is not generic.
pub(super) struct EntryOptions {
    pub(super) tags: Tags,
    storable: bool,
    /// `None` if the value is not to be asked for one.
    ttl: Option<Duration>,
    row_version: Option<u64>,
    pub(super) failure: Failure,
}

impl EntryOptions {
    #[inline(never)]
    fn new() -> Self {
        Self {
            tags: Tags::new(),
            storable: true,
            ttl: Some(Duration::MAX),
            row_version: None,
            failure: Failure::Fault,
        }
    }

    #[inline(never)]
    fn conclude(&self, value: Result<Option<AnyValue>, ()>) -> Result<Answer, Failure> {
        value.map(|it| self.answer(it)).map_err(|()| self.failure)
    }

    fn answer(&self, value: Option<AnyValue>) -> Answer {
        let Required { tags, ttl } = self.required();
        Answer {
            value,
            storable: self.storable,
            follows_rules: true,
            tags,
            ttl,
            row_version: self.row_version,
        }
    }

    fn required(&self) -> Required {
        Required {
            tags: self.tags.all().map(<[_]>::to_vec),
            ttl: self.ttl.unwrap_or(Duration::MAX),
        }
    }
}

/// Erases the closures by which a reader takes tags and a TTL from a value.
pub(crate) fn erase_rules<T: 'static>(
    apply: impl Fn(&mut BodyResult<'_, T, ()>),
) -> impl Fn(Inspected<'_>) -> Option<Required> {
    move |inspected| Some(describe(inspected, &apply)?.required())
}

/// Erases the closures of a declaration.
pub fn declare_rules<T: 'static>(
    apply: impl Fn(&mut BodyResult<'_, T, ()>) + Send + Sync + 'static,
) -> DeclaredRules {
    DeclaredRules(Box::new(move |inspected| {
        Some(describe(inspected, &apply)?.answer(None))
    }))
}

fn describe<T: 'static>(
    Inspected { value, needs_ttl }: Inspected<'_>,
    apply: &impl Fn(&mut BodyResult<'_, T, ()>),
) -> Option<EntryOptions> {
    let mut result = BodyResult::new(Ok(Some(value.downcast()?)));
    result.options.ttl.take_if(|_| !needs_ttl);
    apply(&mut result);
    Some(result.options)
}

/// The rules of a reader that takes nothing from values.
#[must_use]
pub fn no_rules(_: Inspected<'_>) -> Option<Required> {
    None
}

impl<R: Loaded<T, Error = E>, T, E> ReturnKind<R, T, E> {
    #[inline]
    pub fn not_found(self, error: R, same: fn(&R, &R) -> Option<bool>) -> NotFound<R> {
        NotFound::new(error, same)
    }

    #[inline]
    pub fn rules(
        self,
        apply: impl Fn(&mut BodyResult<'_, T, ()>),
    ) -> impl Fn(Inspected<'_>) -> Option<Required>
    where
        T: 'static,
    {
        erase_rules(apply)
    }

    pub fn body_result<'a>(
        self,
        output: &'a R,
        not_found: &impl MaybeNotFound<R>,
    ) -> BodyResult<'a, T, E> {
        BodyResult::new(if not_found.matches(output) {
            Ok(None)
        } else {
            R::as_result(output)
        })
    }
}

impl<'a, T, E> BodyResult<'a, T, E> {
    pub(crate) fn new(result: Result<Option<&'a T>, &'a E>) -> Self {
        Self {
            result,
            options: EntryOptions::new(),
        }
    }

    pub fn unless(&mut self, unless: impl FnOnce(&T) -> bool) {
        self.options.storable &= !self.value().is_some_and(unless);
    }

    pub fn ttl(&mut self, ttl: impl FnOnce(&T) -> Duration) {
        if let (Some(value), Some(known)) = (self.value(), &mut self.options.ttl) {
            *known = ttl(value);
        }
    }

    pub fn row_version<V: TryInto<u64>>(&mut self, version: impl FnOnce(&T) -> V) {
        self.options.row_version = self.value().map(|it| version(it).try_into().unwrap_or(0));
    }

    /// Lets `inspect` find tags or a key in the value, if there is one.
    pub fn inspect(&mut self, inspect: impl FnOnce(&T, &mut Tags)) {
        if let Some(value) = self.value() {
            inspect(value, &mut self.options.tags);
        }
    }

    pub fn exempt(&mut self, exempt: impl FnOnce(&E) -> bool) {
        if self.result.is_err_and(exempt) {
            self.options.failure = Failure::Refusal;
        }
    }

    pub(crate) fn answer(&self) -> Result<Answer, Failure>
    where
        T: Value,
    {
        let value = match self.result {
            Ok(Some(value)) => Ok(Some(AnyValue::new(value.clone()))),
            Ok(None) => Ok(None),
            Err(_) => Err(()),
        };
        self.options.conclude(value)
    }

    fn value(&self) -> Option<&'a T> {
        self.result.ok().flatten()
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
