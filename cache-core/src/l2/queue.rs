//! Invalidations that wait: for the store to return, or to be repeated.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::runtime::{Clock, MonoTime};
use crate::store::{Group, Invalidation, Target};

/// Past this, a key becomes a clear of its cache, and a tag a clear of the namespace.
pub(crate) const MAX_TARGETS: usize = 10_000;

/// So many tags are no burden to any network.
const FEW_TAGS: usize = 100;

/// An invalidation, and when it was last queued.
#[derive(Clone)]
pub(crate) struct Queued {
    pub(crate) invalidation: Invalidation,
    pub(crate) at: MonoTime,
}

type Items = IndexMap<Target, Queued, foldhash::fast::RandomState>;

/// Coalesces by target, and keeps the order of first arrival.
pub(crate) struct InvalidationQueue {
    clock: Clock,
    items: Mutex<Items>,
    /// Lets readers skip the lock while nothing waits, which is nearly always.
    len: AtomicUsize,
    /// Whether an overflow has been logged since the queue was last empty.
    overflowed: AtomicBool,
    pub(crate) pushed: Notify,
}

impl InvalidationQueue {
    pub(crate) fn new(clock: Clock) -> Self {
        Self {
            clock,
            items: Mutex::default(),
            len: AtomicUsize::new(0),
            overflowed: AtomicBool::new(false),
            pushed: Notify::new(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.len.load(Ordering::SeqCst)
    }

    pub(crate) fn push<'a>(&self, invalidations: impl IntoIterator<Item = &'a Invalidation>) {
        let mut items = self.items.lock();
        let at = self.clock.event_time();
        for invalidation in invalidations {
            let target = invalidation.target();
            let invalidation = match items.get(target) {
                Some(queued) => queued.invalidation.merge(invalidation),
                None if items.len() >= MAX_TARGETS => {
                    self.report_overflow(target);
                    widen_in(&mut items, invalidation)
                }
                None => invalidation.clone(),
            };
            items.insert(invalidation.target().clone(), Queued { invalidation, at });
        }
        self.len.store(items.len(), Ordering::SeqCst);
        self.pushed.notify_one();
    }

    /// Turns keys into clears of their caches, and many tags into one of the namespace. Says whether
    /// there were any.
    pub(crate) fn widen_all(&self) -> bool {
        let mut items = self.items.lock();
        let at = self.clock.event_time();
        let mut widened = false;
        loop {
            let is_key = |it: &&Queued| matches!(it.invalidation.target(), Target::Key(_));
            let is_tag =
                |it: &&Queued| matches!(it.invalidation.target(), Target::Group(Group::Tag(_)));
            let surplus_tag = || items.values().filter(is_tag).nth(FEW_TAGS);
            let Some(narrow) = items.values().find(is_key).or_else(surplus_tag).cloned() else {
                self.len.store(items.len(), Ordering::SeqCst);
                return widened;
            };
            let invalidation = widen_in(&mut items, &narrow.invalidation);
            items.insert(invalidation.target().clone(), Queued { invalidation, at });
            widened = true;
        }
    }

    /// Whether something here is aimed at one of `targets`, or at everything.
    pub(crate) fn covers(&self, targets: impl IntoIterator<Item = Target>) -> bool {
        if self.len() == 0 {
            return false;
        }
        let items = self.items.lock();
        let mut targets = targets.into_iter().chain([Target::Namespace]);
        targets.any(|target| items.contains_key(&target))
    }

    pub(crate) fn oldest(&self) -> Option<MonoTime> {
        self.items.lock().values().map(|queued| queued.at).min()
    }

    /// What was queued up to `time`. It stays queued until it is [`removed`](Self::remove).
    pub(crate) fn up_to(&self, time: MonoTime) -> Vec<Queued> {
        let items = self.items.lock();
        let due = items.values().filter(|queued| queued.at <= time);
        due.cloned().collect()
    }

    /// Removes those of `done` that were not queued again meanwhile.
    pub(crate) fn remove(&self, done: &[Queued]) {
        let done: foldhash::HashMap<_, _> = done
            .iter()
            .map(|queued| (queued.invalidation.target(), queued.at))
            .collect();
        let mut items = self.items.lock();
        items.retain(|target, queued| done.get(target) != Some(&queued.at));
        self.len.store(items.len(), Ordering::SeqCst);
        self.overflowed
            .fetch_and(!items.is_empty(), Ordering::Relaxed);
    }

    fn report_overflow(&self, target: &Target) {
        if !self.overflowed.swap(true, Ordering::Relaxed) {
            let cache = target.cache();
            let cleared = cache.map_or("every cache in the namespace", |_| "a whole cache");
            tracing::warn!(
                cache,
                "a transaction, a write or the backlog of an outage has more than {MAX_TARGETS} keys \
                 and tags, so {cleared} is cleared; evict one tag that the entries share, or commit \
                 in smaller parts",
            );
        }
    }
}

/// The clear that covers `invalidation`. It takes the place of all the `items` that it covers.
fn widen_in(items: &mut Items, invalidation: &Invalidation) -> Invalidation {
    let wider = widen(invalidation.target());
    let covered = |it: &Target| wider == Target::Namespace || widen(it) == wider;
    let clear = Invalidation::Evict(wider.clone()).merge(invalidation);
    let covered = items.extract_if(.., |target, _| covered(target));
    covered.fold(clear, |clear, (_, queued)| {
        clear.merge(&queued.invalidation)
    })
}

fn widen(target: &Target) -> Target {
    let clear = |name: &str| Target::Group(Group::Cache(name.into()));
    target.cache().map_or(Target::Namespace, clear)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Key;

    fn evict(cache: &str, id: usize) -> Invalidation {
        Invalidation::Evict(Target::Key(Key::new(format!("{cache}:{id}"))))
    }

    fn targets(queue: &InvalidationQueue) -> Vec<Target> {
        let all = queue.up_to(MonoTime::MAX);
        all.iter()
            .map(|it| it.invalidation.target().clone())
            .collect()
    }

    #[test]
    fn an_item_that_is_queued_again_while_being_sent_stays() {
        let queue = InvalidationQueue::new(Clock::default());
        queue.push(&[evict("a", 1), evict("a", 2)]);
        let sending = queue.up_to(MonoTime::MAX);
        queue.push(&[evict("a", 2)]);
        queue.remove(&sending);
        assert_eq!(targets(&queue), [evict("a", 2).target().clone()]);
    }

    #[test]
    fn overflow_clears_only_the_cache_that_overflowed() {
        let queue = InvalidationQueue::new(Clock::default());
        queue.push(&[evict("b", 0)]);
        queue.push(
            &(0..MAX_TARGETS)
                .map(|id| evict("a", id))
                .collect::<Vec<_>>(),
        );
        let clear = Target::Group(Group::Cache("a".into()));
        assert_eq!(targets(&queue), [evict("b", 0).target().clone(), clear]);
    }

    #[test]
    fn an_overflow_of_tags_clears_the_namespace() {
        let queue = InvalidationQueue::new(Clock::default());
        let tag = |id: usize| Invalidation::Evict(Target::Group(Group::Tag(id.to_string().into())));
        queue.push(&(0..=MAX_TARGETS).map(tag).collect::<Vec<_>>());
        assert_eq!(targets(&queue), [Target::Namespace]);
    }
}
