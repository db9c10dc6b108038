//! One cache's pending writes in the store, with the store's failures put as an [`Error`].

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::error::{Error, ErrorKind};
use crate::entry::encryption::Undecryptable;
use crate::entry::key;
use crate::instance::Instance;
use crate::l2::{Budget, L2, Unanswered};
use crate::store::behind::{Backlog, PendingWrites};
use crate::store::{Key, StoreError, StoreErrorKind};

/// The least that an operation on a whole batch waits for the store.
const BATCH_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct PendingQueue {
    pub(super) instance: Arc<Instance>,
    pub(super) name: Arc<str>,
    /// The name as the store has it.
    pub(super) escaped: Arc<str>,
    /// What [`Self::measure`] last gave.
    pub(super) measured: Mutex<Backlog>,
    /// This instance has heard the evicts that came before the store's `confirmations` had this value.
    pub(super) heard: Mutex<Option<u64>>,
    /// The latest write that this instance could not decrypt, for as long as that is pending.
    pub(super) undecryptable: Mutex<Option<UndecryptableWrite>>,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct UndecryptableWrite {
    pub(super) key: Key,
    pub(super) sequence: u64,
    pub(super) why: Undecryptable,
}

impl PendingQueue {
    pub(super) fn new(instance: &Arc<Instance>, name: &Arc<str>) -> Self {
        Self {
            instance: Arc::clone(instance),
            name: Arc::clone(name),
            escaped: key::escape(name),
            measured: Mutex::default(),
            heard: Mutex::default(),
            undecryptable: Mutex::default(),
        }
    }

    pub(super) fn error(&self, kind: ErrorKind, cause: impl Display) -> Error {
        Error::new(&self.name, kind, cause)
    }

    pub(super) fn shut_down_error(&self) -> Error {
        self.error(ErrorKind::Unavailable, "the manager has been shut down")
    }

    pub(super) fn l2(&self) -> Result<&L2, Error> {
        let l2 = self.instance.l2.as_ref();
        l2.ok_or_else(|| self.error(ErrorKind::Misconfigured, "the manager has no store"))
    }

    pub(super) fn store(&self) -> Result<&dyn PendingWrites, Error> {
        if self.instance.is_closed() {
            return Err(self.shut_down_error());
        }
        let store = self
            .instance
            .l2
            .as_ref()
            .and_then(|l2| l2.client.session.pending_writes());
        let cause = "the manager has no store, or one that was built without `write-behind`";
        store.ok_or_else(|| self.error(ErrorKind::Misconfigured, cause))
    }

    /// Runs an operation within the `store_timeout` of a caller.
    pub(super) async fn call<T>(
        &self,
        operation: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, Error> {
        self.call_within(self.instance.budget(), operation).await
    }

    pub(super) async fn batch_call<T>(
        &self,
        operation: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, Error> {
        self.call_within(self.batch_budget(), operation).await
    }

    pub(super) fn batch_budget(&self) -> Budget {
        Budget::new(BATCH_TIMEOUT.max(self.instance.store_timeout()))
    }

    pub(super) async fn measure(&self) -> Result<Backlog, Error> {
        let backlog = self
            .batch_call(self.store()?.measure(&self.escaped))
            .await?;
        *self.measured.lock() = backlog;
        Ok(backlog)
    }

    /// Forgets the write that could not be decrypted, once another worker has flushed it or it was replaced.
    pub(super) async fn check_undecryptable(&self) -> Result<(), Error> {
        let Some(write) = self.undecryptable.lock().clone() else {
            return Ok(());
        };
        let pending = self.batch_call(self.store()?.pending(&write.key)).await?;
        if pending.parts.iter().all(|it| it.sequence != write.sequence) {
            self.undecryptable.lock().take_if(|it| *it == write);
        }
        Ok(())
    }

    async fn call_within<T>(
        &self,
        budget: Budget,
        operation: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, Error> {
        let answer = match &self.instance.l2 {
            Some(l2) => l2.client.call(&budget, operation).await,
            None => Err(Unanswered::Skipped),
        };
        answer.map_err(|why| match why {
            Unanswered::Skipped => self.error(ErrorKind::Unavailable, "the store is unreachable"),
            Unanswered::TimedOut => {
                self.error(ErrorKind::Uncertain, "the store did not answer in time")
            }
            Unanswered::Failed(error) => match error.kind() {
                StoreErrorKind::Refused => self.error(ErrorKind::Unavailable, error),
                StoreErrorKind::Misconfigured => self.error(ErrorKind::Misconfigured, error),
                // The connection may have been lost after the store had done its part.
                StoreErrorKind::Unavailable => self.error(ErrorKind::Uncertain, error),
            },
        })
    }
}
