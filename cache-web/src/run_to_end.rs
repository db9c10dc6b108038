//! Lets a request that changes something run to its end, whether or not its client waits.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::{Semaphore, oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tracing::Instrument;

/// Middleware that keeps a write running after its client has hung up.
///
/// A server drops the handler of such a request. Its `UPDATE` may still commit, and the old value is
/// then served until the cache's next repeated evict, of which the last comes after about a minute. So
/// this runs every request but `GET`, `HEAD`, `OPTIONS` and `TRACE` on a task of its own.
///
/// Give it to axum's `Router::layer` or to actix-web's `App::wrap`. Clones share their bounds.
#[derive(Clone, Debug)]
pub struct RunToEnd {
    timeout: Duration,
    abandoned: Arc<Semaphore>,
    /// Whether it is shutting down. Each running request holds a receiver.
    closing: watch::Sender<bool>,
}

impl Default for RunToEnd {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(30),
            abandoned: Arc::new(Semaphore::new(1024)),
            closing: watch::Sender::new(false),
        }
    }
}

impl RunToEnd {
    /// Lets up to 1,024 requests outlive their clients, by up to 30 seconds.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets how long a request may go on after its client has hung up. It is dropped then, with a
    /// warning. Make this longer than the database's own timeout for a statement.
    #[must_use]
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = limit;
        self
    }

    /// Sets how many requests may go on without their clients. A further one is dropped, with a warning.
    #[must_use]
    pub fn max_abandoned(mut self, requests: usize) -> Self {
        self.abandoned = Arc::new(Semaphore::new(requests.min(Semaphore::MAX_PERMITS)));
        self
    }

    /// Answers further writes with 503, and waits for those that run, for up to the
    /// [`timeout`](Self::timeout). Await it before the server stops, and shut the cache down after that.
    pub async fn shutdown(&self) {
        self.closing.send_replace(true);
        if timeout(self.timeout, self.closing.closed()).await.is_err() {
            let requests = self.closing.receiver_count();
            tracing::warn!(
                requests,
                "the shutdown no longer waits for writes that are still running"
            );
        }
    }

    /// Admits a write, unless the shutdown has begun.
    pub(crate) fn admit(&self) -> Option<Admitted> {
        // Subscribing comes first, so that a shutdown either is seen here or waits for this request.
        let running = self.closing.subscribe();
        let is_closing = *running.borrow();
        (!is_closing).then(|| Admitted {
            timeout: self.timeout,
            abandoned: Arc::clone(&self.abandoned),
            _running: running,
        })
    }
}

pub(crate) struct Admitted {
    timeout: Duration,
    abandoned: Arc<Semaphore>,
    _running: watch::Receiver<bool>,
}

/// The caller's half of a request that runs on a task. Dropping it starts the timeout.
pub(crate) struct Caller {
    _waiting: oneshot::Sender<()>,
}

impl Admitted {
    /// Gives the future to spawn, whose output is `None` only if the caller has gone.
    pub(crate) fn run<F: Future>(
        self,
        handler: F,
    ) -> (Caller, impl Future<Output = Option<F::Output>>) {
        let (waiting, hung_up) = oneshot::channel();
        let handler = cache_core::inherit(handler);
        let run = async move {
            tokio::select! {
                biased;
                response = handler => Some(response),
                () = hung_up.then(|_| self.wait_for_bound()) => None,
            }
        };
        (Caller { _waiting: waiting }, run.in_current_span())
    }

    async fn wait_for_bound(&self) {
        let mut bound = "max_abandoned";
        if let Ok(_permit) = self.abandoned.try_acquire() {
            tokio::time::sleep(self.timeout).await;
            bound = "timeout";
        }
        tracing::warn!(
            bound,
            "a write whose client has hung up is dropped; if it still commits, the old value is served \
             until the cache repeats its evict, which it does for about a minute",
        );
    }
}

impl Caller {
    /// `None` if the runtime is shutting down. A panic of the handler goes on here.
    pub(crate) async fn response<T>(self, task: JoinHandle<Option<T>>) -> Option<T> {
        match task.await.map_err(tokio::task::JoinError::try_into_panic) {
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            joined => joined.ok()?,
        }
    }
}
