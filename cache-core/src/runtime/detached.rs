//! Work that goes on after its caller has returned, and that a shutdown waits for.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Waker};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::sync::watch;

pub(crate) struct DetachedTasks {
    /// The manager's. The caller's own runtime may stand still or end once the caller has returned.
    runtime: Handle,
    /// Each task holds a receiver.
    running: watch::Sender<()>,
    has_runtime: AtomicBool,
}

impl DetachedTasks {
    pub(crate) fn new(runtime: Handle) -> Self {
        Self {
            runtime,
            running: watch::Sender::default(),
            has_runtime: AtomicBool::new(true),
        }
    }

    /// False once the runtime has shut down, or the manager has.
    pub(crate) fn has_runtime(&self) -> bool {
        self.has_runtime.load(Relaxed)
    }

    pub(crate) fn note_runtime_gone(&self) {
        self.has_runtime.store(false, Relaxed);
    }

    /// Another set of tasks on the same runtime.
    pub(crate) fn sibling(&self) -> Self {
        Self::new(self.runtime.clone())
    }

    pub(crate) fn spawn(&self, work: impl Future + Send + 'static) {
        let running = self.running.subscribe();
        self.runtime.spawn(work.map(move |_| drop(running)));
    }

    /// Runs `work` up to its next wait, so that its request is on its way, and leaves the rest to a task.
    pub(crate) fn finish<T: 'static>(&self, mut work: BoxFuture<'static, T>) {
        let _entered = self.runtime.enter();
        let first_poll = work.poll_unpin(&mut Context::from_waker(Waker::noop()));
        if first_poll.is_pending() {
            self.spawn(work);
        }
    }

    pub(crate) async fn ended(&self) {
        self.running.closed().await;
    }
}
