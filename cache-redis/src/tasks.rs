//! The tasks of a session, which all end with it.

use std::time::Duration;

use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

/// Timeouts are counted in sleeps of this length instead of being read from a clock. A starved
/// runtime then counts slowly, and does not time out on replies that it has had no time to read.
pub(crate) const TICK: Duration = Duration::from_millis(100);

pub(crate) async fn ticks(count: u32) {
    for _ in 0..count {
        tokio::time::sleep(TICK).await;
    }
}

/// A group of tasks that end together, and with the group's parent.
#[derive(Clone, Default)]
pub(crate) struct TaskGroup {
    stop: CancellationToken,
    tracker: TaskTracker,
}

impl TaskGroup {
    /// A group within this one, and the guard whose drop stops it.
    pub(crate) fn child(&self) -> (Self, DropGuard) {
        let stop = self.stop.child_token();
        let guard = stop.clone().drop_guard();
        let tracker = self.tracker.clone();
        (Self { stop, tracker }, guard)
    }

    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.spawn_with_cleanup(task, async {});
    }

    /// Runs `task` until it ends or the group stops, and then `cleanup`, which is not cancelled.
    pub(crate) fn spawn_with_cleanup(
        &self,
        task: impl Future<Output = ()> + Send + 'static,
        cleanup: impl Future<Output = ()> + Send + 'static,
    ) {
        let group = self.clone();
        self.tracker.spawn(async move {
            group.until_stopped(task).await;
            cleanup.await;
        });
    }

    /// Runs `work`, unless or until the group stops.
    pub(crate) async fn until_stopped<F: Future>(&self, work: F) -> Option<F::Output> {
        self.stop.run_until_cancelled(work).await
    }

    pub(crate) fn stop(&self) {
        self.stop.cancel();
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.stop.is_cancelled()
    }

    pub(crate) async fn stopped(&self) {
        self.stop.cancelled().await;
    }

    /// Waits for the end of every task of the session.
    pub(crate) async fn finished(&self) {
        self.tracker.close();
        self.tracker.wait().await;
    }
}
