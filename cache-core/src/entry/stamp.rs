//! An instance's view of the stamps of groups.
//!
//! Whoever is about to read or load first *watches* the stamps involved, and an invalidation marks
//! the watched [`Stamp`]. Entries and flights hold on to theirs, so one flag reaches them all,
//! however many they are.

use std::borrow::{Borrow, Cow};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::void_flag::VoidFlag;
use crate::entry::key::EncodedKey;
use crate::runtime::{EarliestTime, LatestTime, MonoTime, TtlTime};
use crate::store::{Group, StampValue, Target};

/// The stamps that an entry depends on: its cache's, then its tags'.
pub(crate) type Stamps = SmallVec<[Arc<Stamp>; 2]>;

/// One group, from when it was first watched until it is invalidated.
///
/// What a miss writes comes first, beside the count of references. What a hit reads is then on another CPU
/// cache line.
#[repr(C)]
pub(crate) struct Stamp {
    fetched: Mutex<Option<FetchedStamp>>,
    /// When the store was last asked for it, or was about to be.
    last_read: LatestTime,
    group: Group,
    /// When it was evicted or purged. The table then has another stamp for the group, or none.
    superseded: EarliestTime,
    /// Whether it was evicted. A purge passes this flag on to the next stamp, so that a later evict
    /// reaches the purged entries too.
    void: VoidFlag,
}

/// What the store said of a stamp.
#[derive(Clone, Copy)]
pub(crate) struct FetchedStamp {
    pub(crate) value: StampValue,
    /// When the request was sent.
    pub(crate) asked: MonoTime,
    /// The store keeps the stamp until then, or longer.
    pub(crate) lasts_until: TtlTime,
}

impl Stamp {
    fn new(group: Group, void: VoidFlag) -> Arc<Self> {
        Arc::new(Self {
            group,
            superseded: EarliestTime::never(),
            void,
            fetched: Mutex::new(None),
            last_read: LatestTime::default(),
        })
    }

    pub(crate) fn group(&self) -> &Group {
        &self.group
    }

    pub(crate) fn target(&self) -> Target {
        Target::Group(self.group.clone())
    }

    pub(crate) fn is_tag(&self, tag: &str) -> bool {
        matches!(&self.group, Group::Tag(own) if **own == *tag)
    }

    #[inline]
    pub(crate) fn superseded(&self) -> Option<TtlTime> {
        self.superseded.get()
    }

    pub(crate) fn is_void(&self) -> bool {
        self.void.is_set()
    }

    pub(crate) fn fetched(&self) -> Option<FetchedStamp> {
        *self.fetched.lock()
    }

    pub(crate) fn set_fetched(&self, latest: FetchedStamp) {
        self.last_read.raise(latest.asked);
        let mut fetched = self.fetched.lock();
        if fetched.is_none_or(|fetched| fetched.asked < latest.asked) {
            *fetched = Some(latest);
        }
    }

    /// Whether it has not been read for `interval`. If so, the caller is to see to that.
    pub(crate) fn is_due_for_reread(&self, now: MonoTime, interval: Duration) -> bool {
        let is_due = now.since(self.last_read.get()) >= interval;
        if is_due {
            self.last_read.raise(now);
        }
        is_due
    }

    fn void(&self) {
        self.void.set();
        self.superseded.set(TtlTime(0));
    }
}

#[inline]
pub(crate) fn any_superseded(stamps: &[Arc<Stamp>]) -> bool {
    stamps.iter().any(|stamp| stamp.superseded().is_some())
}

/// The groups of an entry of `cache` that has `tags`, in the order of its [`Stamps`].
pub(crate) fn groups<'a>(
    cache: &'a Group,
    tags: &'a [EncodedKey],
) -> impl Iterator<Item = Cow<'a, Group>> {
    std::iter::once(Cow::Borrowed(cache)).chain(tags.iter().map(|it| Cow::Owned(it.to_tag())))
}

/// The stamps that are being watched. It holds at most twice as many as are in use.
#[derive(Default)]
pub(crate) struct StampTable(Mutex<Watched>);

#[derive(Default)]
struct Watched {
    stamps: HashMap<Group, Arc<Stamp>>,
    in_use_at_last_sweep: usize,
}

impl StampTable {
    /// A table of less than this size keeps its unused stamps, which saves asking the store for them again.
    const SMALL: usize = 1024;

    pub(crate) fn watch(&self, groups: impl IntoIterator<Item: Borrow<Group>>) -> Stamps {
        let mut watched = self.0.lock();
        if watched.stamps.len() >= Self::SMALL.max(2 * watched.in_use_at_last_sweep) {
            watched.stamps.retain(|group, stamp| {
                matches!(group, Group::Cache(_))
                    || Arc::strong_count(stamp) > 1
                    || stamp.void.is_shared()
            });
            watched.in_use_at_last_sweep = watched.stamps.len();
        }
        let mut watch = |group: &Group| {
            watched.stamps.get(group).cloned().unwrap_or_else(|| {
                let stamp = Stamp::new(group.clone(), VoidFlag::default());
                watched.stamps.insert(group.clone(), Arc::clone(&stamp));
                stamp
            })
        };
        groups
            .into_iter()
            .map(|group| watch(group.borrow()))
            .collect()
    }

    pub(crate) fn void(&self, group: &Group) {
        // The flag is set under the lock: a second invalidation that finds the stamp gone may
        // return to its caller at once.
        let mut watched = self.0.lock();
        if let Some(stamp) = watched.stamps.remove(group) {
            stamp.void();
        }
    }

    pub(crate) fn purge(&self, group: &Group, now: TtlTime) {
        if let Some(stamp) = self.0.lock().stamps.get_mut(group) {
            stamp.superseded.set(now);
            *stamp = Stamp::new(group.clone(), stamp.void.clone());
        }
    }

    pub(crate) fn void_all(&self) {
        let mut watched = self.0.lock();
        watched.stamps.drain().for_each(|(_, stamp)| stamp.void());
        watched.in_use_at_last_sweep = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tag(number: usize) -> Group {
        Group::Tag(number.to_string().into())
    }

    #[test]
    fn unused_stamps_do_not_pile_up_and_used_ones_stay_watched() {
        let table = StampTable::default();
        let held = table.watch([tag(0)]);
        for number in 1..100_000 {
            table.watch([tag(number)]);
        }
        assert!(table.0.lock().stamps.len() <= StampTable::SMALL);

        table.void(&tag(0));
        assert!(any_superseded(&held));
        assert!(!any_superseded(&table.watch([tag(0)])));
    }
}
