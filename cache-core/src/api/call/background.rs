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

use super::body_result::{BodyResult, NotFound, no_rules};
use super::load::{CacheReply, Load, PendingRead};
use super::lookup::Miss;
use super::return_kind::ReturnKind;
use crate::api::loaded::Loaded;
use crate::entry::{Inspected, Required, Value};
use crate::manager::CacheManager;
use crate::read::Call;

/// A read that has come as far as its load, on its way to the task.
pub struct Task<R, T, E> {
    kind: ReturnKind<R, T, E>,
    read: PendingRead,
    not_found: Option<NotFound<R>>,
    awaited: bool,
}

impl<R: Loaded<T, Error = E>, T: Value, E> Task<R, T, E> {
    /// `None` only if nobody awaits the output.
    pub async fn run(
        self,
        body: impl Future<Output = R>,
        describe: impl FnOnce(&mut BodyResult<'_, T, E>),
    ) -> Option<R> {
        let mut load = Load::new(
            self.kind,
            self.read,
            self.not_found,
            no_rules,
            body,
            describe,
        );
        if self.awaited {
            Some(load.await)
        } else {
            poll_fn(|task| load.poll_read(task)).await
        }
    }
}

impl<R: Loaded<T, Error = E> + Send + 'static, T: Value, E> ReturnKind<R, T, E> {
    /// Like [`Self::load`], but the load survives its caller, who does not wait for it if there is
    /// a value to serve meanwhile.
    pub fn load_in_background<F: Future<Output = Option<R>> + Send + 'static>(
        self,
        Miss {
            call,
            mut not_found,
        }: Miss<R>,
        rules: impl Fn(Inspected<'_>) -> Option<Required>,
        start: impl FnOnce(Task<R, T, E>) -> F,
    ) -> (PhantomData<F>, Pin<Box<impl Future<Output = R>>>) {
        let load = Box::pin(async move {
            let (read, reply, span) = read_until_load(call, rules).await;
            let served = self.output_for(reply, &mut not_found);
            let task = Task {
                kind: self,
                read,
                not_found,
                awaited: served.is_none(),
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

/// Takes a read as far as it goes without its body. Gives the rest of the read, what the caller can
/// be answered with now, and the span of the task, if the rest is to run on one.
async fn read_until_load(
    call: Option<Box<Call>>,
    rules: impl Fn(Inspected<'_>) -> Option<Required>,
) -> (PendingRead, CacheReply, Option<Span>) {
    let Some(cache) = call.as_ref().map(|it| Arc::clone(&it.cache.name)) else {
        return (PendingRead::new(None), None, None);
    };
    // A load that is shared with nobody, as in a transaction, stays with its caller.
    let may_spawn = call.as_ref().is_some_and(|it| it.shares_loads());
    let (handover, mut handed_over) = oneshot::channel();
    let mut read = PendingRead::with_handover(call, Some(handover));
    let polled = &mut read;
    let (reply, span) = poll_fn(move |task| {
        if let Poll::Ready(reply) = polled.poll(task, &rules, &mut |_| Poll::Pending) {
            return Poll::Ready((reply, None));
        }
        match handed_over.poll_unpin(task) {
            Poll::Ready(Ok(Some(stale))) => {
                Poll::Ready((Some(Ok(stale)), Some(refresh_span(&cache))))
            }
            Poll::Ready(_) => Poll::Ready((None, may_spawn.then(Span::current))),
            Poll::Pending => Poll::Pending,
        }
    })
    .await;
    (read, reply, span)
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
