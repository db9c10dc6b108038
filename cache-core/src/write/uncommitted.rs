//! The changes that a transaction holds back until its commit.

use std::any::Any;
use std::sync::Arc;

use parking_lot::Mutex;

use super::changes::{Change, ChangeSet};
use super::put::PlannedPut;
use crate::context::{Context, Uncommitted, UncommittedWrite};
use crate::entry::Entry;
use crate::store::{InstanceId, Key, Target};

pub(super) struct Transaction {
    pub(super) outer: Option<Arc<Transaction>>,
    /// One for each instance that it has written to. `None` once it has ended.
    changes: Mutex<Option<Vec<ChangeSet>>>,
}

impl Transaction {
    pub(super) fn begin() -> Arc<Self> {
        Arc::new(Self {
            outer: Self::current(),
            changes: Mutex::new(Some(Vec::new())),
        })
    }

    /// The innermost transaction around the caller, unless all of them have ended.
    pub(super) fn current() -> Option<Arc<Self>> {
        let transaction: Arc<dyn Any + Send + Sync> =
            Context::current().open_transaction()?.clone();
        transaction.downcast().ok()
    }

    /// Takes `changes` into `innermost`, or the first transaction around it that is open. If there is
    /// none, it gives them back.
    pub(super) fn hold(innermost: Option<&Arc<Self>>, changes: ChangeSet) -> Option<ChangeSet> {
        for transaction in innermost.into_iter().flat_map(|it| it.outwards()) {
            if let Some(held) = transaction.changes.lock().as_mut() {
                match held
                    .iter_mut()
                    .find(|it| it.instance.id == changes.instance.id)
                {
                    Some(held) => held.merge(changes),
                    None => held.push(changes),
                }
                return None;
            }
        }
        Some(changes)
    }

    pub(super) fn end(&self) -> Vec<ChangeSet> {
        self.changes.lock().take().unwrap_or_default()
    }

    /// Reads the innermost change to `target`.
    fn find<T>(
        &self,
        instance: InstanceId,
        target: &Target,
        read: impl Fn(&Change) -> T,
    ) -> Option<T> {
        self.outwards().find_map(|transaction| {
            let held = transaction.changes.lock();
            let changes = held
                .as_ref()?
                .iter()
                .find(|it| it.instance.id == instance)?;
            changes.get(target).map(&read)
        })
    }

    fn outwards(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |it| it.outer.as_deref())
    }
}

impl Uncommitted for Transaction {
    fn is_open(&self) -> bool {
        self.outwards().any(|it| it.changes.lock().is_some())
    }

    fn write_to(&self, instance: InstanceId, key: &Key) -> Option<UncommittedWrite> {
        self.find(instance, &Target::Key(key.clone()), |change| {
            let entry = change.put.as_deref().and_then(PlannedPut::entry);
            entry.map_or(UncommittedWrite::Evict, UncommittedWrite::Put)
        })
    }

    fn covers(&self, instance: InstanceId, entry: &Entry) -> bool {
        let inputs = entry
            .dependencies()
            .into_iter()
            .flat_map(|it| it.list.targets());
        let mut targets = entry
            .stamps()
            .map(|it| it.target())
            .chain(inputs)
            .chain([Target::Namespace]);
        targets.any(|target| self.find(instance, &target, |_| ()).is_some())
    }
}
