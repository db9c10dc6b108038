//! Keeps one primary connected.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cache_core::store::StoreError;
use parking_lot::Mutex;
use tokio_util::sync::DropGuard;

use super::context::Context;
use super::link::Link;
use super::probe;
use super::status::{Backoff, Status};
use crate::error::Result;
use crate::location::Address;
use crate::tasks::Tasks;

/// How often a primary is asked whether it still is one.
const ROLE_CHECK: Duration = Duration::from_secs(1);

pub(super) struct Primary {
    pub(super) address: Address,
    state: Arc<State>,
    tasks: Tasks,
    _stop_on_drop: DropGuard,
}

struct State {
    link: Status<Link>,
    last_write: Mutex<Option<Instant>>,
}

impl Primary {
    pub(super) fn start(address: Address, context: &Arc<Context>, tasks: &Tasks) -> Arc<Self> {
        let (tasks, stop_on_drop) = tasks.child();
        let state = Arc::new(State {
            link: Status::pending(),
            last_write: Mutex::default(),
        });
        let keeper = Keeper {
            address: address.clone(),
            state: state.clone(),
            context: context.clone(),
            tasks: tasks.clone(),
            replication_id: None,
            backoff: Backoff::default(),
        };
        tasks.spawn(keeper.run());
        Arc::new(Self {
            address,
            state,
            tasks,
            _stop_on_drop: stop_on_drop,
        })
    }

    pub(super) fn link(&self) -> Result<Arc<Link>> {
        self.state.link.get()
    }

    pub(super) fn outcome(&self) -> Option<Result<()>> {
        self.state.link.outcome()
    }

    /// Call this before sending a write, so that [`Primary::retire`] either sees it or stops it.
    pub(super) fn note_write(&self) {
        *self.state.last_write.lock() = Some(Instant::now());
    }

    /// Disconnects for good, and says when the last write was sent.
    pub(super) fn retire(&self) -> Option<Instant> {
        self.tasks.stop();
        *self.state.last_write.lock()
    }
}

struct Keeper {
    address: Address,
    state: Arc<State>,
    context: Arc<Context>,
    tasks: Tasks,
    replication_id: Option<String>,
    backoff: Backoff,
}

impl Keeper {
    async fn run(mut self) {
        loop {
            let error = match Link::open(&self.address, &self.context, &self.tasks).await {
                Ok(link) => self.serve(Arc::new(link)).await,
                Err(error) => error,
            };
            self.state.link.set(Err(error.clone()));
            self.context.progress.notify_one();
            self.backoff.wait(&error).await;
        }
    }

    /// Offers the link for as long as it is good, and returns why it no longer is.
    async fn serve(&mut self, link: Arc<Link>) -> StoreError {
        let id = link.replication_id.lock().clone();
        // Behind a DNS name or a floating address, a failover looks like this.
        if (self.replication_id.replace(id.clone())).is_some_and(|before| before != id) {
            self.context.lose_write(self.state.last_write.lock().take());
        }
        self.state.link.set(Ok(link.clone()));
        self.context.progress.notify_one();
        self.context.doubt();

        let error = tokio::select! {
            () = link.connection.closed() => link.connection.lost(),
            error = self.watch_role(&link) => error,
        };
        link.connection.close();
        self.context.moved.notify_one();
        error
    }

    async fn watch_role(&mut self, link: &Link) -> StoreError {
        loop {
            tokio::time::sleep(ROLE_CHECK).await;
            self.backoff.reset();
            match probe::replication_id(&link.connection).await {
                Ok(id) if self.replication_id.as_ref() == Some(&id) => {}
                Ok(id) => {
                    link.replication_id.lock().clone_from(&id);
                    self.replication_id = Some(id);
                    self.context.doubt();
                }
                Err(error) => return error,
            }
        }
    }
}
