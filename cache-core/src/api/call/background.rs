//! A load on a task of its own, over owned copies of the arguments.

use std::borrow::Borrow;
use std::future::{pending, poll_fn};
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;

use futures_util::FutureExt;
use tokio::sync::oneshot;
use tokio::task::{JoinError, JoinHandle};
use tracing::{Instrument, Span};

use super::body_result::{BodyResult, no_rules};
use super::load::PendingRead;
use super::lookup::Miss;
use super::not_found::MaybeNotFound;
use super::return_kind::ReturnKind;
use crate::api::loaded::Loaded;
use crate::entry::{Inspected, Required, Value};
use crate::manager::CacheManager;

/// A read that has come as far as its load, on its way to the task.
pub struct BackgroundLoad<R, T, E, A> {
    kind: ReturnKind<R, T, E>,
    read: PendingRead,
    not_found: A,
}

impl<R: Loaded<T, Error = E>, T: Value, E, A: MaybeNotFound<R>> BackgroundLoad<R, T, E, A> {
    /// `None` only if nobody awaits the output.
    pub async fn run(
        self,
        body: impl Future<Output = R>,
        describe: impl FnOnce(&mut BodyResult<'_, T, E>),
    ) -> Option<R> {
        let (_, mut load) = self
            .kind
            .load(self.read, self.not_found, no_rules, body, describe);
        poll_fn(|task| match load.poll_unpin(task) {
            Poll::Pending if load.is_abandoned() => Poll::Ready(None),
            poll => poll.map(Some),
        })
        .await
    }
}

impl<R: Loaded<T, Error = E> + Send + 'static, T: Value, E> ReturnKind<R, T, E> {
    /// Like [`Self::load`], but the load survives its caller, who does not wait for it if there is
    /// a value to serve meanwhile.
    pub fn load_in_background<
        A: MaybeNotFound<R>,
        F: Future<Output = Option<R>> + Send + 'static,
    >(
        self,
        miss: Miss,
        mut not_found: A,
        rules: impl Fn(Inspected<'_>) -> Option<Required>,
        start: impl FnOnce(BackgroundLoad<R, T, E, A>) -> F,
    ) -> (PhantomData<F>, Pin<Box<impl Future<Output = R>>>) {
        let load = Box::pin(async move {
            let (mut read, span) = read_until_load(miss, rules).await;
            let served = self.output_for(&read, &mut not_found);
            (read.reply, read.is_awaited) = (None, served.is_none());
            let task = BackgroundLoad {
                kind: self,
                read,
                not_found,
            };
            let output = match (served, span) {
                (Some(served), None) => return served,
                (Some(served), Some(span)) => {
                    spawn(start(task).instrument(span));
                    return served;
                }
                (None, None) => start(task).await,
                (None, Some(span)) => match spawn(start(task).instrument(span))
                    .await
                    .map_err(JoinError::try_into_panic)
                {
                    Err(Ok(panic)) => std::panic::resume_unwind(panic),
                    joined => joined.ok().flatten(),
                },
            };
            match output {
                Some(output) => output,
                // The runtime is shutting down, and is about to drop this caller too.
                None => pending().await,
            }
        });
        (PhantomData, load)
    }
}

/// Takes a read as far as it goes without its body. Its reply is then what the caller can be
/// answered with now. Also gives the span of the task, if the rest is to run on one.
async fn read_until_load(
    miss: Miss,
    rules: impl Fn(Inspected<'_>) -> Option<Required>,
) -> (PendingRead, Option<Span>) {
    // A load that is shared with nobody, as in a transaction, stays with its caller.
    let cache = miss
        .0
        .as_ref()
        .filter(|it| it.shares_loads())
        .map(|it| Arc::clone(&it.cache.name));
    let (handover, mut handed_over) = oneshot::channel();
    let mut read = PendingRead::with_handover(miss, Some(handover));
    let polled = &mut read;
    let span = poll_fn(move |task| {
        if polled.poll(task, &rules, &mut |_| Poll::Pending).is_ready() {
            return Poll::Ready(None);
        }
        // It needs no waker: the read sends it during the poll above.
        let Ok(stale) = handed_over.try_recv() else {
            return Poll::Pending;
        };
        polled.reply = stale.map(Ok);
        Poll::Ready(cache.as_ref().map(|cache| match polled.reply {
            Some(_) => refresh_span(cache),
            None => Span::current(),
        }))
    })
    .await;
    (read, span)
}

/// The caller does not wait for a refresh, so its span is linked to it and is not its parent.
fn refresh_span(cache: &str) -> Span {
    let span = tracing::info_span!(parent: None, "cache.refresh", cache);
    span.follows_from(Span::current());
    span
}

fn spawn<F: Future<Output: Send> + Send + 'static>(work: F) -> JoinHandle<F::Output> {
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
