//! Effects that a transaction holds back until its commit.

use std::sync::Arc;

use parking_lot::Mutex;

use super::changes::{Change, ChangeSet};
use super::put::PendingPut;
use crate::entry::Entry;
use crate::store::{Group, InstanceId, Key, Target};

tokio::task_local! {
    static INNERMOST: Arc<Transaction>;
}

/// What one transaction has written, on any manager.
pub(crate) struct Transaction {
    pub(super) outer: Option<Arc<Transaction>>,
    /// `None` once the transaction has ended.
    ledgers: Mutex<Option<Vec<ChangeSet>>>,
}

/// What a transaction means for a read inside it.
pub(crate) enum Effect {
    None,
    /// The cache has what was true before the transaction.
    Outdated,
    Put(Arc<Entry>),
}

impl Transaction {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self {
            outer: Self::current(),
            ledgers: Mutex::new(Some(Vec::new())),
        })
    }

    /// In its scope there is no transaction.
    #[cfg(feature = "write-behind")]
    pub(crate) fn none() -> Arc<Self> {
        Arc::new(Self {
            outer: None,
            ledgers: Mutex::new(None),
        })
    }

    /// The innermost transaction around the caller that has not ended.
    #[inline]
    pub(crate) fn current() -> Option<Arc<Self>> {
        let open = |innermost: &Arc<Self>| innermost.outwards().find(|it| it.is_open()).cloned();
        INNERMOST.try_with(open).ok().flatten()
    }

    #[inline]
    pub(crate) fn is_in_scope() -> bool {
        INNERMOST.try_with(|_| ()).is_ok()
    }

    pub(crate) fn scope<F: Future>(self: Arc<Self>, future: F) -> impl Future<Output = F::Output> {
        INNERMOST.scope(self, future)
    }

    /// Takes `ledger` into this transaction, or the first one around it that is open. If there is
    /// none, it gives `ledger` back.
    pub(super) fn hold(self: &Arc<Self>, ledger: ChangeSet) -> Option<ChangeSet> {
        for holder in self.outwards() {
            if let Some(ledgers) = holder.ledgers.lock().as_mut() {
                match ledgers
                    .iter_mut()
                    .find(|it| it.instance.id == ledger.instance.id)
                {
                    Some(held) => held.absorb(ledger),
                    None => ledgers.push(ledger),
                }
                return None;
            }
        }
        Some(ledger)
    }

    pub(super) fn end(&self) -> Vec<ChangeSet> {
        self.ledgers.lock().take().unwrap_or_default()
    }

    /// What this transaction and those around it have done to `key`.
    pub(crate) fn effect_on(self: &Arc<Self>, instance: InstanceId, key: &Key) -> Effect {
        let effect = |line: &Change| match line.put.as_ref().and_then(PendingPut::preview) {
            Some(entry) => Effect::Put(entry),
            None => Effect::Outdated,
        };
        self.find(instance, &Target::Key(key.clone()), effect)
            .unwrap_or(Effect::None)
    }

    /// Whether they have invalidated a group of `entry`.
    pub(crate) fn covers(self: &Arc<Self>, instance: InstanceId, entry: &Entry) -> bool {
        let groups = entry.stamps.iter().map(|stamp| Group::clone(stamp.group()));
        let mut targets = groups.map(Target::Group).chain([Target::Namespace]);
        targets.any(|target| self.find(instance, &target, |_| ()).is_some())
    }

    fn find<T>(
        self: &Arc<Self>,
        instance: InstanceId,
        target: &Target,
        read: impl Fn(&Change) -> T,
    ) -> Option<T> {
        self.outwards().find_map(|holder| {
            let ledgers = holder.ledgers.lock();
            let ledger = ledgers
                .as_ref()?
                .iter()
                .find(|it| it.instance.id == instance)?;
            ledger.lines.get(target).map(&read)
        })
    }

    fn is_open(&self) -> bool {
        self.ledgers.lock().is_some()
    }

    fn outwards(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> {
        std::iter::successors(Some(self), |holder| holder.outer.as_ref())
    }
}
