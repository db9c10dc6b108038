//! Lets the read and the write path run a caller's body without knowing its type.
//!
//! A path is an ordinary future, compiled once and always `Send`. The body may borrow, and need not
//! be `Send`, so the path cannot hold it. The caller keeps it, and lends it to the [`Driver`] for
//! each poll. The driver polls it for as long as the path awaits [`Body::run`].

use std::future::poll_fn;
use std::mem::replace;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::{self, Poll};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tracing::Span;

use super::current::Context;
use crate::runtime::blocking::poll_path;
use crate::runtime::{DetachedTasks, PollWatchdog};

/// The path's handle on a body that is given an `I`, and whose result the caller sums up as an `O`.
pub(crate) struct Body<I, O>(Arc<Mutex<BodyState<I, O>>>);

enum BodyState<I, O> {
    Idle,
    Running(Context, Span, I, OnPanic),
    /// Without an outcome if it has panicked.
    Ended(Option<O>),
    /// The caller may return its body's result. The rest of the path is to run among these tasks.
    Released(Arc<DetachedTasks>),
}

/// What the path is waiting for, as of its latest poll. The driver keeps it, to save a lock on each poll.
enum NextPoll {
    Path,
    Body,
    Detach(Arc<DetachedTasks>),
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

    /// Lets the caller return. The path goes on among `tasks`, once the caller has called [`Driver::detach`].
    pub(crate) async fn release_caller(&self, tasks: &Arc<DetachedTasks>) {
        let before = replace(&mut *self.0.lock(), BodyState::Released(Arc::clone(tasks)));
        // It waits once, and needs no waker: `detach` polls the path.
        let mut has_waited = matches!(before, BodyState::Released(_));
        poll_fn(|_| {
            if replace(&mut has_waited, true) {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
    }

    fn start(&self, running: BodyState<I, O>) -> Running<'_, I, O> {
        *self.0.lock() = running;
        Running(self)
    }

    fn next_poll(&self) -> NextPoll {
        match &*self.0.lock() {
            BodyState::Idle | BodyState::Ended(_) => NextPoll::Path,
            BodyState::Running(..) => NextPoll::Body,
            BodyState::Released(tasks) => NextPoll::Detach(Arc::clone(tasks)),
        }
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
            BodyState::Idle | BodyState::Running(..) | BodyState::Released(_) => None,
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
    next_poll: NextPoll,
}

/// Polls the caller's body once.
pub(crate) type PollBody<'a, I, O> = &'a mut dyn FnMut(&mut task::Context<'_>, &I) -> Poll<O>;

impl<I, O, T: 'static> Driver<I, O, T> {
    pub(crate) fn new(
        path: impl FnOnce(Body<I, O>, Arc<PollWatchdog>) -> BoxFuture<'static, T>,
    ) -> Self {
        let (body, watchdog) = (Body(Arc::new(Mutex::new(BodyState::Idle))), Arc::default());
        let path = path(Body(Arc::clone(&body.0)), Arc::clone(&watchdog));
        Self {
            path,
            body,
            watchdog,
            next_poll: NextPoll::Path,
        }
    }

    /// Moves the rest of the path to a task, if it has released its caller. Says whether it has.
    pub(crate) fn detach(&mut self) -> bool {
        let NextPoll::Detach(tasks) = &self.next_poll else {
            return false;
        };
        let mut path = replace(&mut self.path, Box::pin(poll_fn(|_| Poll::Pending)));
        // The path's claim and flight are kept only while the watchdog sees it polled.
        let watchdog = Arc::clone(&self.watchdog);
        tasks.finish(Box::pin(poll_fn(move |task| {
            watchdog.note_poll(task, |task| path.as_mut().poll(task))
        })));
        true
    }

    pub(crate) fn poll(
        &mut self,
        task: &mut task::Context<'_>,
        poll_body: PollBody<'_, I, O>,
    ) -> Poll<T> {
        self.watchdog.note_poll(task, |task| {
            loop {
                let is_in_body = matches!(self.next_poll, NextPoll::Body);
                if is_in_body {
                    self.body.poll(task, poll_body);
                }
                if let ready @ Poll::Ready(_) = poll_path(self.path.as_mut(), task) {
                    return ready;
                }
                self.next_poll = self.body.next_poll();
                if is_in_body || !matches!(self.next_poll, NextPoll::Body) {
                    return Poll::Pending;
                }
            }
        })
    }
}
