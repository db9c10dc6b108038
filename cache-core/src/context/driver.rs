//! Lets the read and the write path run a caller's body without knowing its type.
//!
//! A path is an ordinary future, compiled once and always `Send`. The body may borrow, and need not
//! be `Send`, so the path cannot hold it. The caller keeps it, and lends it to the [`Driver`] for
//! each poll. The driver polls it for as long as the path awaits [`Body::run`].

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::{self, Poll};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tracing::Span;

use super::current::Context;
use crate::runtime::PollWatchdog;
use crate::runtime::blocking::poll_path;

/// The path's handle on a body that is given an `I`, and whose result the caller sums up as an `O`.
pub(crate) struct Body<I, O>(Arc<Mutex<BodyState<I, O>>>);

enum BodyState<I, O> {
    Idle,
    Running(Context, Span, I, OnPanic),
    /// Without an outcome if it has panicked.
    Ended(Option<O>),
}

enum OnPanic {
    Unwind,
    Catch,
}

impl<I, O> Body<I, O> {
    /// Runs the body in `context` and `span`. Dropping this future stops the polling.
    pub(crate) fn run(
        &self,
        context: Context,
        span: Span,
        input: I,
    ) -> impl Future<Output = O> + Unpin {
        let running = self.start(BodyState::Running(context, span, input, OnPanic::Unwind));
        poll_fn(move |_| {
            running
                .take_outcome()
                .flatten()
                .map_or(Poll::Pending, Poll::Ready)
        })
    }

    /// The same, but a panic in the body gives `None` and does not reach the caller.
    pub(crate) fn run_catching_panic(
        &self,
        context: Context,
        span: Span,
        input: I,
    ) -> impl Future<Output = Option<O>> {
        let running = self.start(BodyState::Running(context, span, input, OnPanic::Catch));
        poll_fn(move |_| running.take_outcome().map_or(Poll::Pending, Poll::Ready))
    }

    fn start(&self, running: BodyState<I, O>) -> Running<'_, I, O> {
        *self.0.lock() = running;
        Running(self)
    }

    fn is_running(&self) -> bool {
        matches!(*self.0.lock(), BodyState::Running(..))
    }

    fn poll(&self, task: &mut task::Context<'_>, poll_body: PollBody<'_, I, O>) {
        let mut state = self.0.lock();
        let BodyState::Running(context, span, input, on_panic) = &*state else {
            return;
        };
        let mut poll = || span.in_scope(|| context.clone().sync_scope(|| poll_body(task, input)));
        let polled = match on_panic {
            OnPanic::Unwind => Some(poll()),
            OnPanic::Catch => catch_unwind(AssertUnwindSafe(poll)).ok(),
        };
        if let Poll::Ready(outcome) = polled.map_or(Poll::Ready(None), |it| it.map(Some)) {
            *state = BodyState::Ended(outcome);
        }
    }
}

/// Dropping it stops the polling. It needs no waker: the driver polls the path after each poll of the body.
struct Running<'a, I, O>(&'a Body<I, O>);

impl<I, O> Running<'_, I, O> {
    /// `None` until the body has ended.
    #[expect(
        clippy::option_option,
        reason = "the inner one is `None` after a panic"
    )]
    fn take_outcome(&self) -> Option<Option<O>> {
        match &mut *self.0.0.lock() {
            BodyState::Ended(outcome) => Some(outcome.take()),
            BodyState::Idle | BodyState::Running(..) => None,
        }
    }
}

impl<I, O> Drop for Running<'_, I, O> {
    fn drop(&mut self) {
        *self.0.0.lock() = BodyState::Idle;
    }
}

/// A path that gives a `T`, and the state of the body that it may run.
pub(crate) struct Driver<I, O, T> {
    path: BoxFuture<'static, T>,
    body: Body<I, O>,
    watchdog: Arc<PollWatchdog>,
}

/// Polls the caller's body once.
pub(crate) type PollBody<'a, I, O> = &'a mut dyn FnMut(&mut task::Context<'_>, &I) -> Poll<O>;

impl<I, O, T> Driver<I, O, T> {
    pub(crate) fn new(
        path: impl FnOnce(Body<I, O>, Arc<PollWatchdog>) -> BoxFuture<'static, T>,
    ) -> Self {
        let (body, watchdog) = (Body(Arc::new(Mutex::new(BodyState::Idle))), Arc::default());
        let path = path(Body(Arc::clone(&body.0)), Arc::clone(&watchdog));
        Self {
            path,
            body,
            watchdog,
        }
    }

    pub(crate) fn poll(
        &mut self,
        task: &mut task::Context<'_>,
        poll_body: PollBody<'_, I, O>,
    ) -> Poll<T> {
        self.watchdog.note_poll(task, |task| {
            if !self.body.is_running() {
                let poll = poll_path(self.path.as_mut(), task);
                if !self.body.is_running() {
                    return poll;
                }
            }
            self.body.poll(task, poll_body);
            poll_path(self.path.as_mut(), task)
        })
    }
}
