//! A load on a task of its own, over owned copies of the arguments.

#![allow(
    missing_docs,
    missing_debug_implementations,
    reason = "only generated code uses these"
)]

use std::borrow::Borrow;
use std::future::pending;
use std::pin::{Pin, pin};
use std::sync::Arc;

use tracing::{Instrument, Span};

use super::kind::Kind;
use super::lookup::{Miss, Stage};
use super::verdict::Verdict;
use crate::entry::Value;
use crate::manager::CacheManager;

/// A turn to load, on its way to the task.
pub struct Task<R, T, E> {
    kind: Kind<R, T, E>,
    miss: Miss<R>,
    awaited: bool,
}

impl<R, T: Value, E> Task<R, T, E> {
    /// `None` only if nobody awaits the output.
    pub async fn run<F: Future<Output = R>>(
        self,
        origin: impl FnOnce() -> F,
        judge: impl FnOnce(&mut Verdict<'_, T, E>),
    ) -> Option<R> {
        let mut body = pin!(origin());
        if let Some(output) = self.kind.run(self.miss, body.as_mut(), judge).await {
            return Some(output);
        }
        if self.awaited { Some(body.await) } else { None }
    }
}

impl<R: Send + 'static, T: Value, E> Kind<R, T, E> {
    /// Like [`Self::load`], but the load survives its caller, who does not wait for it if there is
    /// a value to serve meanwhile.
    pub fn load_in_background<F: Future<Output = Option<R>> + Send + 'static>(
        self,
        mut miss: Miss<R>,
        start: impl FnOnce(Task<R, T, E>) -> F,
    ) -> Pin<Box<impl Future<Output = R>>> {
        Box::pin(async move {
            if let Some(output) = self.resolve(&mut miss).await {
                return output;
            }
            let (detach, ahead) = match &mut miss.pending {
                Some((Stage::Load(load), _)) => (load.may_detach(), load.answer_ahead()),
                _ => (false, None),
            };
            let ahead = ahead.and_then(|entry| self.served(&entry, &mut miss));
            let cache = miss.pending.as_ref().map(|it| Arc::clone(&it.1.cache.name));
            let work = start(Task {
                kind: self,
                miss,
                awaited: ahead.is_none(),
            });
            let output = if detach {
                let task = spawn(work.instrument(match (&ahead, cache) {
                    (Some(_), Some(cache)) => refresh_span(&cache),
                    _ => Span::current(),
                }));
                if let Some(output) = ahead {
                    return output;
                }
                match task.await.map_err(tokio::task::JoinError::try_into_panic) {
                    Ok(output) => output,
                    Err(Ok(panic)) => std::panic::resume_unwind(panic),
                    Err(Err(_)) => None,
                }
            } else {
                work.await
            };
            match output {
                Some(output) => output,
                // The runtime is shutting down, and is about to drop this caller too.
                None => pending().await,
            }
        })
    }
}

/// The caller does not wait for a refresh, so its span is linked to it and is not its parent.
fn refresh_span(cache: &str) -> Span {
    let span = tracing::info_span!(parent: None, "cache.refresh", cache);
    span.follows_from(Span::current());
    span
}

fn spawn<F: Future<Output: Send> + Send + 'static>(work: F) -> tokio::task::JoinHandle<F::Output> {
    match CacheManager::with_current(|manager| Some(manager?.clone())) {
        Some(manager) => tokio::spawn(manager.scope(work)),
        None => tokio::spawn(work),
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` must be `Clone`, `Send`, `Sync` and `'static` to be used in the `background`",
    label = "the background load needs its own copy of this",
    note = "derive `Clone`, or pass it in an `Arc`"
)]
pub trait Own {
    type Copy: Borrow<Self> + Send + Sync + 'static;

    fn own(&self) -> Self::Copy;
}

#[diagnostic::do_not_recommend]
impl<T: ToOwned<Owned: Send + Sync + 'static> + ?Sized> Own for T {
    type Copy = T::Owned;

    fn own(&self) -> Self::Copy {
        self.to_owned()
    }
}

/// An owned copy of what a `&T` pointed at.
pub struct Owned<T: Own + ?Sized>(T::Copy);

pub fn own<T: Own + ?Sized>(borrowed: &T) -> Owned<T> {
    Owned(borrowed.own())
}

pub fn lend<T: Own + ?Sized>(owned: &Owned<T>) -> &T {
    owned.0.borrow()
}
