//! Keeps one primary connected.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use cache_core::store::StoreError;
use parking_lot::Mutex;
use tokio_util::sync::DropGuard;

use super::backoff::Backoff;
use super::context::Context;
use super::identity::{Identity, info};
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
    /// When it last acknowledged a write.
    last_write: Mutex<Option<Instant>>,
    /// The same for a primary that it has replaced, until a heartbeat has reported that.
    lost_write: Mutex<Option<Instant>>,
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
            lost_write: Mutex::default(),
            outage: Mutex::new(Outage::begin()),
        });
        let task = ReconnectTask {
            address: address.clone(),
            state: state.clone(),
            context: context.clone(),
            tasks: tasks.clone(),
            identity: None,
            evicted_keys: None,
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

    /// Call this when a write has been acknowledged. If the connection is still open afterwards,
    /// [`Primary::retire`] returns its time.
    pub(super) fn record_write(&self) {
        *self.state.last_write.lock() = Some(Instant::now());
    }

    /// Disconnects for good, and says when the last write was made that may be lost with it.
    pub(super) fn retire(&self) -> Option<Instant> {
        self.tasks.stop();
        self.lost_write().max(*self.state.last_write.lock())
    }

    pub(super) fn lost_write(&self) -> Option<Instant> {
        *self.state.lost_write.lock()
    }

    pub(super) fn record_lost_write(&self, written: Option<Instant>) {
        self.state.record_lost_write(written);
    }

    /// Forgets the lost write that a heartbeat has `reported`, unless there is a later one.
    pub(super) fn forget_lost_write(&self, reported: Option<Instant>) {
        (self.state.lost_write.lock()).take_if(|lost| Some(*lost) == reported);
    }
}

impl SharedState {
    fn record_lost_write(&self, written: Option<Instant>) {
        let mut lost = self.lost_write.lock();
        *lost = written.max(*lost);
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
    evicted_keys: Option<u64>,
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
        if identity.is_blank() {
            // Nothing shows whether this server has restarted, so all before now may be lost.
            self.state.record_lost_write(Some(opened));
        }
        // Behind a DNS name or a floating address, a failover shows only as a new identity.
        if (self.identity.replace(identity.clone())).is_some_and(|before| before != identity) {
            self.state
                .record_lost_write(self.state.last_write.lock().take());
        }
        self.state.outage.lock().last_attempt = Attempt::NotFailed;
        self.state.connection.set(Ok(connection.clone()));
        self.context.attempt_ended.notify_one();
        self.context.request_heartbeat();

        let error = tokio::select! {
            () = connection.inner.closed() => connection.inner.lost_error(),
            Err(error) = self.watch(&connection) => error,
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
    async fn watch(&mut self, connection: &PrimaryConnection) -> Result<Infallible> {
        loop {
            tokio::time::sleep(2 * self.context.interval).await;
            let (info, ()) = tokio::try_join!(info(&connection.inner), connection.read_clock())?;
            self.context.trouble.check(&info, &mut self.evicted_keys);
            #[cfg(feature = "write-behind")]
            connection.durability.note(&info);
            let identity = Identity::of_primary(&info, &self.address, self.context.is_cluster())?;
            if let Some(before) = self
                .identity
                .replace(identity.clone())
                .filter(|it| *it != identity)
            {
                // With the same run id it is the same process, which has lost no write.
                if before.id.run != identity.id.run {
                    self.state
                        .record_lost_write(self.state.last_write.lock().take());
                }
                *connection.identity.lock() = identity;
                self.context.request_heartbeat();
            }
        }
    }
}
