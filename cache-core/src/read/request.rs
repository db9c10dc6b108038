//! One read, as its caller states it.

use std::sync::Arc;

use crate::audit::Audits;
use crate::entry::key::EncodedKey;
use crate::entry::{AnyValue, Reader, Rules};
use crate::instance::{Binding, Instance};

pub(crate) struct Request<'a> {
    pub(crate) instance: &'a Arc<Instance>,
    pub(crate) audits: &'a Arc<Audits>,
    pub(crate) binding: &'a Binding,
    pub(crate) key: &'a EncodedKey,
    pub(crate) tags: &'a [EncodedKey],
    pub(crate) reader: Reader,
    /// The caller's `tags` and `ttl` closures.
    pub(crate) rules: Option<Rules<'a>>,
    pub(crate) on_miss: OnMiss,
    /// The path of the caller's function, for warnings.
    pub(crate) function: &'static str,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnMiss {
    /// The caller has no body.
    Return,
    /// The caller cannot return a [`LoadError`](crate::LoadError), so a limit makes it wait.
    Load,
    /// The same, but the caller returns errors of its own, and so may expect a limit to fail it.
    LoadWithoutLoadError,
    LoadOrFail,
}

/// Takes the value of a hit, or `None` for "there is no such thing".
pub(crate) type OnHit<'a> = &'a mut dyn TakesHit;

/// `dyn FnMut` would compile two more functions for each caller.
pub trait TakesHit {
    /// Without a value, the hit is a negative entry.
    fn take(&mut self, value: Option<&AnyValue>);
}

impl<F: FnMut(Option<&AnyValue>)> TakesHit for F {
    fn take(&mut self, value: Option<&AnyValue>) {
        self(value);
    }
}
