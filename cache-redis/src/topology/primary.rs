//! Keeps one primary connected.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use cache_core::store::StoreError;
use parking_lot::Mutex;
use tokio_util::sync::DropGuard;

use super::backoff::Backoff;
use super::context::Context;
use super::identity::Identity;
use super::last_attempt::LastAttempt;
use super::primary_connection::PrimaryConnection;
use crate::error::{Result, is_misconfigured};
use crate::redis_url::Address;
use crate::tasks::TaskGroup;

/// The handle of one primary. Dropping it ends the task that keeps it connected.
pub(super) struct Primary {
    pub(super) address: Address,
    state: Arc<SharedState>,
    tasks: TaskGroup,
    _stop_on_drop: DropGuard,
}

/// What the handle shares with its task.
struct SharedState {
    connection: LastAttempt<PrimaryConnection>,
    last_write: Mutex<Option<Instant>>,
    /// The latest outage. It is over while `connection` is open and verified.
    outage: Mutex<Outage>,
}

/// A time without a verified connection.
#[derive(Clone, Copy)]
pub(super) struct Outage {
    pub(super) since: Instant,
    pub(super) last_attempt: Attempt,
}

/// How the latest attempt to connect has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Attempt {
    /// It succeeded, or none has ended since the outage began.
    NotFailed,
    Failed,
    Misconfigured,
}

impl Outage {
    fn begin() -> Self {
        Self {
            since: Instant::now(),
            last_attempt: Attempt::NotFailed,
        }
    }
}

impl Primary {
    pub(super) fn start(address: Address, context: &Arc<Context>, tasks: &TaskGroup) -> Arc<Self> {
        let (tasks, stop_on_drop) = tasks.child();
        let state = Arc::new(SharedState {
            connection: LastAttempt::pending(),
            last_write: Mutex::default(),
            outage: Mutex::new(Outage::begin()),
        });
        let task = ReconnectTask {
            address: address.clone(),
            state: state.clone(),
            context: context.clone(),
            tasks: tasks.clone(),
            identity: None,
            backoff: Backoff::default(),
        };
        tasks.spawn(task.run());
        Arc::new(Self {
            address,
            state,
            tasks,
            _stop_on_drop: stop_on_drop,
        })
    }

    pub(super) fn connection(&self) -> Result<Arc<PrimaryConnection>> {
        self.state.connection.get()
    }

    pub(super) fn outcome(&self) -> Option<Result<()>> {
        self.state.connection.outcome()
    }

    /// Call this after finding no usable connection, to learn how long there has been none.
    pub(super) fn outage(&self) -> Outage {
        match self.connection() {
            // The connection is still marked as good, so it either closed or came up a moment ago.
            // In both cases the outage is no older than now.
            Ok(connection) if connection.verified.load(SeqCst) => Outage::begin(),
            _ => *self.state.outage.lock(),
        }
    }

    /// Call this before sending a write. Then [`Primary::retire`] either returns its time, or
    /// closes the connection before it is sent.
    pub(super) fn record_write(&self) {
        *self.state.last_write.lock() = Some(Instant::now());
    }

    /// Disconnects for good, and says when the last write was sent.
    pub(super) fn retire(&self) -> Option<Instant> {
        self.tasks.stop();
        *self.state.last_write.lock()
    }
}

/// Connects to the primary, and again whenever the connection fails.
struct ReconnectTask {
    address: Address,
    state: Arc<SharedState>,
    context: Arc<Context>,
    tasks: TaskGroup,
    /// The latest one seen at this address. It is kept across connections, to notice a change.
    identity: Option<Identity>,
    backoff: Backoff,
}

impl ReconnectTask {
    async fn run(mut self) {
        loop {
            let error =
                match PrimaryConnection::open(&self.address, &self.context, &self.tasks).await {
                    Ok(connection) => self.serve(Arc::new(connection)).await,
                    Err(error) => {
                        self.state.outage.lock().last_attempt = if is_misconfigured(&error) {
                            Attempt::Misconfigured
                        } else {
                            Attempt::Failed
                        };
                        error
                    }
                };
            self.state.connection.set(Err(error.clone()));
            self.context.attempt_ended.notify_one();
            self.backoff.wait(&error).await;
        }
    }

    /// Publishes the connection to the router, waits until it fails, and returns the cause.
    async fn serve(&mut self, connection: Arc<PrimaryConnection>) -> StoreError {
        let (identity, opened) = (connection.identity.lock().clone(), Instant::now());
        if identity.run_id.is_none() {
            // Nothing shows whether this server has restarted, so all before now may be lost.
            self.context.record_lost_write(Some(opened));
        }
        // Behind a DNS name or a floating address, a failover shows only as a new identity.
        if (self.identity.replace(identity.clone())).is_some_and(|before| before != identity) {
            self.context
                .record_lost_write(self.state.last_write.lock().take());
        }
        self.state.outage.lock().last_attempt = Attempt::NotFailed;
        self.state.connection.set(Ok(connection.clone()));
        self.context.attempt_ended.notify_one();
        self.context.request_heartbeat();

        let error = tokio::select! {
            () = connection.inner.closed() => connection.inner.lost_error(),
            error = self.watch(&connection) => error,
        };
        connection.inner.close();
        if connection.verified.load(SeqCst) {
            *self.state.outage.lock() = Outage::begin();
            if opened.elapsed() > Backoff::STAYED_UP {
                self.backoff.reset();
            }
        }
        self.context.refresh.notify_one();
        error
    }

    /// Returns when the server is no longer a primary, or the check fails. A new identity triggers a
    /// heartbeat.
    async fn watch(&mut self, connection: &PrimaryConnection) -> StoreError {
        loop {
            tokio::time::sleep(2 * self.context.interval).await;
            let identity = Identity::of_primary(&connection.inner, self.context.is_cluster());
            match tokio::try_join!(identity, connection.read_clock()) {
                Ok((identity, ())) if self.identity.as_ref() == Some(&identity) => {}
                Ok((identity, ())) => {
                    // With the same run id it is the same process, which has lost no write.
                    let run_id = identity.run_id.clone();
                    if self
                        .identity
                        .as_ref()
                        .is_some_and(|before| before.run_id != run_id)
                    {
                        self.context
                            .record_lost_write(self.state.last_write.lock().take());
                    }
                    connection.identity.lock().clone_from(&identity);
                    self.identity = Some(identity);
                    self.context.request_heartbeat();
                }
                Err(error) => return error,
            }
        }
    }
}
