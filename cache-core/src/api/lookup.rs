//! A typed read of one key.

#![allow(
    missing_docs,
    missing_debug_implementations,
    reason = "only generated code uses these"
)]

use std::pin::{Pin, pin};
use std::sync::Arc;

use super::kind::Kind;
use super::naming;
use super::naming::KeyedBy;
use super::tags::Tags;
use super::verdict::{Absence, NotFound, Verdict};
use crate::entry::key::EncodedKey;
use crate::entry::{Entry, Owner, Value, ValueType};
use crate::instance::Binding;
use crate::manager::CacheManager;
use crate::read;
use crate::read::{Call, Instead, Load, Request, Resolved};

/// A read's terms, other than its key.
pub struct Read<'a, R, T, E> {
    kind: Kind<R, T, E>,
    tags: &'a mut Tags,
    not_found: Option<NotFound<'a, R>>,
    /// The function's full path, if its key is implicit.
    pub(super) implicit: Option<&'static str>,
}

pub enum Lookup<R> {
    Hit(R),
    Miss(Miss<R>),
}

pub struct Miss<R> {
    /// `None` if the body is to run without the cache.
    pub(super) pending: Option<(Stage, Arc<Binding>)>,
    absence: Option<Absence<R>>,
}

pub(super) enum Stage {
    Call(Box<Call>),
    Load(Box<Load>),
}

impl<R> Lookup<R> {
    #[must_use]
    pub fn bypass() -> Self {
        Self::Miss(Miss {
            pending: None,
            absence: None,
        })
    }
}

impl<'a, R, T: Value, E> Read<'a, R, T, E> {
    #[inline]
    #[must_use]
    pub fn implicit(mut self, function: &'static str) -> Self {
        self.implicit = Some(function);
        self
    }

    #[inline]
    #[must_use]
    pub fn not_found(mut self, not_found: NotFound<'a, R>) -> Self {
        self.not_found = Some(not_found);
        self
    }

    #[inline]
    pub(super) fn look_up<N: KeyedBy<K>, K: ?Sized>(
        self,
        manager: &CacheManager,
        binding: &Arc<Binding>,
        key: &K,
        owner: Owner,
    ) -> Lookup<R> {
        let Self {
            kind,
            tags,
            not_found,
            ..
        } = self;
        let terms = Terms {
            takes_absent: kind.absent.is_some() || not_found.is_some(),
            can_fail: kind.can_fail(),
            owner,
        };
        let value = match begin::<N, K, T>(manager, binding, key, tags, terms) {
            Begun::Known(value) => value,
            Begun::Bypass => return Lookup::bypass(),
            Begun::Miss(call) => {
                if kind.error.is_some() && !terms.can_fail {
                    binding.report_unsheddable();
                }
                return Lookup::Miss(Miss {
                    pending: Some((Stage::Call(call), Arc::clone(binding))),
                    absence: not_found.as_ref().map(NotFound::build),
                });
            }
        };
        let output = kind.output(value, || Some((not_found?.build)()));
        output.map_or_else(Lookup::bypass, Lookup::Hit)
    }
}

pub(super) enum Begun<T> {
    /// `None` if there is no such thing.
    Known(Option<T>),
    Miss(Box<Call>),
    Bypass,
}

#[derive(Clone, Copy)]
pub(super) struct Terms {
    pub(super) takes_absent: bool,
    pub(super) can_fail: bool,
    pub(super) owner: Owner,
}

#[inline]
pub(super) fn begin<N: KeyedBy<K>, K: ?Sized, T: Value>(
    manager: &CacheManager,
    binding: &Arc<Binding>,
    key: &K,
    tags: &mut Tags,
    Terms {
        takes_absent,
        can_fail,
        owner,
    }: Terms,
) -> Begun<T> {
    N::tags(key, tags);
    let tags = tags.all().inspect_err(|&error| binding.report_key(error));
    let mut encoded = EncodedKey::empty();
    let (Ok(tags), true) = (
        tags,
        naming::encode_into::<N, K>(&mut encoded, binding, key),
    ) else {
        return Begun::Bypass;
    };
    let request = Request {
        manager,
        binding,
        key: &encoded,
        tags,
        value_type: ValueType::of::<T>(),
        takes_absent,
        can_fail,
        owner,
    };
    if let Some(entry) = read::recall(&request) {
        return Begun::Known(entry.value().cloned());
    }
    match read::begin(&request) {
        read::Begun::Hit(entry) => Begun::Known(entry.value().cloned()),
        read::Begun::Absent => Begun::Known(None),
        read::Begun::Miss(call) => Begun::Miss(call),
        read::Begun::Bypass => Begun::Bypass,
    }
}

impl<R, T: Value, E> Kind<R, T, E> {
    #[inline]
    pub fn read(self, tags: &mut Tags) -> Read<'_, R, T, E> {
        Read {
            kind: self,
            tags,
            not_found: None,
            implicit: None,
        }
    }

    /// The rest of a read. It is boxed, so that the caller's future does not grow by it.
    pub fn load<F: Future<Output = R>>(
        self,
        mut miss: Miss<R>,
        origin: impl FnOnce() -> F,
        judge: impl FnOnce(&mut Verdict<'_, T, E>),
    ) -> Pin<Box<impl Future<Output = R>>> {
        Box::pin(async move {
            if let Some(output) = self.resolve(&mut miss).await {
                return output;
            }
            // Boxed apart, so that a hit in L2 does not allocate room for the body.
            let load = Box::pin(async move {
                let mut body = pin!(origin());
                match self.run(miss, body.as_mut(), judge).await {
                    Some(output) => output,
                    None => body.await,
                }
            });
            load.await
        })
    }

    /// The output if the cache has it after all. Otherwise `miss` now holds the turn to load.
    pub(super) async fn resolve(self, miss: &mut Miss<R>) -> Option<R> {
        let (stage, binding) = miss.pending.take()?;
        let load = match stage {
            Stage::Load(load) => load,
            Stage::Call(call) => match call.resolve().await {
                Resolved::Served(entry) => return self.served(&entry, miss),
                Resolved::Load(load) => load,
            },
        };
        miss.pending = Some((Stage::Load(load), binding));
        None
    }

    /// `None` if the cache has nothing to say, and `body` has not finished.
    pub(super) async fn run<F: Future<Output = R>>(
        self,
        mut miss: Miss<R>,
        body: Pin<&mut F>,
        judge: impl FnOnce(&mut Verdict<'_, T, E>),
    ) -> Option<R> {
        let Some((Stage::Load(mut load), binding)) = miss.pending.take() else {
            return None;
        };
        let output = match load.run(body).await {
            Ok(output) => output,
            Err(Instead::Entries(entries)) => return self.served(entries.first()?, &mut miss),
            Err(Instead::Error(error)) => return self.fail(error),
        };
        let answer = {
            let mut verdict = self.verdict(&output, miss.absence.take());
            judge(&mut verdict);
            verdict.into_answer(&binding)
        };
        let stale = match answer {
            Ok(answer) => {
                load.finish(vec![answer]).await;
                None
            }
            Err(failure) => load.fail(failure).await,
        };
        let stale = stale.and_then(|entries| self.served(entries.first()?, &mut miss));
        Some(stale.unwrap_or(output))
    }

    pub(super) fn served(self, entry: &Entry, miss: &mut Miss<R>) -> Option<R> {
        self.output(entry.value::<T>().cloned(), || {
            Some(miss.absence.take()?.output)
        })
    }

    /// The read path serves a negative entry only to a caller that can express one.
    #[inline]
    fn output(self, value: Option<T>, not_found: impl FnOnce() -> Option<R>) -> Option<R> {
        match value {
            Some(value) => Some((self.present)(value)),
            None => not_found().or_else(|| Some(self.absent?())),
        }
    }
}
