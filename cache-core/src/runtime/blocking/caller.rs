//! The kind of caller whose path this thread is running.

use std::cell::Cell;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use tokio::runtime::Handle;
use tokio::task::unconstrained;

use super::async_code::is_in_async_code;
use super::runtimes::{background_runtime, idle_runtime};

thread_local! {
    static CURRENT: Cell<Caller> = const { Cell::new(Caller::Async) };
}

#[derive(Clone, Copy)]
pub(super) enum Caller {
    /// It is also the state outside any call, and in a function's own body.
    Async,
    /// A plain function whose thread may sleep, with the runtime of its timers.
    Blocking(&'static Handle),
    /// A plain function in async code, or one that could get no timers.
    NeverWaits,
}

impl Caller {
    /// What a plain function is that is called here.
    pub(super) fn of_plain_function() -> Self {
        if is_in_async_code() {
            return Self::NeverWaits;
        }
        background_runtime().map_or(Self::NeverWaits, Self::Blocking)
    }

    /// Makes it this thread's caller, until the guard is dropped.
    pub(super) fn enter(self) -> Entered {
        Entered(CURRENT.replace(self))
    }
}

pub(super) struct Entered(Caller);

impl Drop for Entered {
    fn drop(&mut self) {
        CURRENT.set(self.0);
    }
}

/// False if the path must not wait: neither for the store, nor for another load, nor for a limit.
#[inline]
pub(crate) fn may_wait() -> bool {
    !matches!(CURRENT.get(), Caller::NeverWaits)
}

/// Whether this thread is running a path for a plain function.
#[inline]
pub(crate) fn is_blocking_call() -> bool {
    !matches!(CURRENT.get(), Caller::Async)
}

/// Polls a path. That of a plain function gets the library's timers, and is exempt from the budget by
/// which tokio makes a task yield, since its caller cannot yield.
#[inline]
pub(crate) fn poll_path<F: Future + ?Sized>(
    path: Pin<&mut F>,
    task: &mut Context<'_>,
) -> Poll<F::Output> {
    let timers = match CURRENT.get() {
        Caller::Async => return path.poll(task),
        Caller::Blocking(runtime) => Some(runtime),
        Caller::NeverWaits => idle_runtime(),
    };
    let _entered = timers.map(Handle::enter);
    pin!(unconstrained(path)).poll(task)
}

/// The body of a plain function, as a future that ends in one poll. It finds its thread as the caller had it.
pub async fn plain_body<R>(body: impl FnOnce() -> R) -> R {
    let _entered = Caller::Async.enter();
    body()
}
