//! Invalidations that wait: for the store to return, or to be repeated.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use indexmap::IndexMap;
use parking_lot::Mutex;

use crate::runtime::{Clock, MonoTime};
use crate::store::{Group, Invalidation, Key, Target};

/// The most that one write to the store has.
pub(crate) const MAX_TARGETS: usize = 10_000;

/// Past this, a key becomes a clear of its cache, and a tag a clear of the namespace.
const MAX_BYTES: usize = 32 << 20;

/// What an item takes beside its name: about 190,000 short keys fill the queue.
const ITEM_BYTES: usize = 160;

/// So many tags are no burden to any network.
const FEW_TAGS: usize = 100;

/// An invalidation, and when it was last queued.
#[derive(Clone)]
pub(super) struct Queued {
    pub(super) invalidation: Invalidation,
    pub(super) at: MonoTime,
    /// The fleet has heard of it, and only its key's shard has not.
    pub(super) awaits_shard: bool,
}

impl Queued {
    fn new(invalidation: Invalidation, at: MonoTime) -> Self {
        Self {
            invalidation,
            at,
            awaits_shard: false,
        }
    }
}

/// About how many bytes it takes to keep `invalidation`.
pub(super) fn memory_of(invalidation: &Invalidation) -> usize {
    ITEM_BYTES
        + match invalidation.target() {
            Target::Key(key) => key.as_str().len(),
            Target::Group(Group::Cache(name) | Group::Tag(name)) => name.len(),
            Target::Namespace => 0,
        }
}

type Items = IndexMap<Target, Queued, foldhash::fast::RandomState>;

/// Coalesces by target, and keeps the order of first arrival.
pub(super) struct InvalidationQueue {
    clock: Clock,
    items: Mutex<Items>,
    /// Lets readers skip the lock while nothing waits, which is nearly always.
    len: AtomicUsize,
    /// The [`memory_of`] all items. It changes only under their lock.
    bytes: AtomicUsize,
    /// Whether an overflow has been logged since the queue was last empty.
    overflowed: AtomicBool,
}

impl InvalidationQueue {
    pub(super) fn new(clock: Clock) -> Self {
        Self {
            clock,
            items: Mutex::default(),
            len: AtomicUsize::new(0),
            bytes: AtomicUsize::new(0),
            overflowed: AtomicBool::new(false),
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len.load(Ordering::SeqCst)
    }

    pub(super) fn push<'a>(&self, invalidations: impl IntoIterator<Item = &'a Invalidation>) {
        let mut items = self.items.lock();
        let at = self.clock.event_time();
        for invalidation in invalidations {
            let target = invalidation.target();
            if let Some(queued) = items.get_mut(target) {
                *queued = Queued::new(queued.invalidation.merge(invalidation), at);
            } else if self
                .bytes
                .fetch_add(memory_of(invalidation), Ordering::Relaxed)
                < MAX_BYTES
            {
                items.insert(target.clone(), Queued::new(invalidation.clone(), at));
            } else {
                self.report_overflow(target);
                widen_in(&mut items, invalidation, at);
                // What fills the queue may be of other caches.
                if self.recount(&items) >= MAX_BYTES / 2 {
                    widen_all_in(&mut items, at);
                    self.recount(&items);
                }
            }
        }
        self.len.store(items.len(), Ordering::SeqCst);
    }

    /// Turns keys into clears of their caches, and many tags into one of the namespace. Says whether
    /// there were any.
    pub(super) fn widen_all(&self) -> bool {
        let mut items = self.items.lock();
        let widened = widen_all_in(&mut items, self.clock.event_time());
        self.recount(&items);
        widened
    }

    /// Whether something here is aimed at one of `targets`, or at everything.
    pub(super) fn covers(&self, targets: impl IntoIterator<Item = Target>) -> bool {
        if self.len() == 0 {
            return false;
        }
        let items = self.items.lock();
        let mut targets = targets.into_iter().chain([Target::Namespace]);
        targets.any(|target| items.contains_key(&target))
    }

    pub(super) fn any(&self, test: impl Fn(&Queued) -> bool) -> bool {
        self.items.lock().values().any(test)
    }

    pub(super) fn oldest(&self) -> Option<MonoTime> {
        self.items.lock().values().map(|queued| queued.at).min()
    }

    /// What was queued up to `time`. It stays queued until it is [`removed`](Self::remove).
    pub(super) fn up_to(&self, time: MonoTime) -> Vec<Queued> {
        let items = self.items.lock();
        let due = items.values().filter(|queued| queued.at <= time);
        due.cloned().collect()
    }

    /// Removes those of `done` that were not queued again meanwhile.
    pub(super) fn remove(&self, done: &[Queued]) {
        self.settle(done, &foldhash::HashSet::default());
    }

    /// Like [`Self::remove`], but the `undelivered` keys stay, to wait for their shards.
    pub(super) fn settle(&self, done: &[Queued], undelivered: &foldhash::HashSet<Key>) {
        let done: foldhash::HashMap<_, _> = done
            .iter()
            .map(|queued| (queued.invalidation.target(), queued.at))
            .collect();
        let mut items = self.items.lock();
        items.retain(|target, queued| {
            let is_done = done.get(target) == Some(&queued.at);
            let awaits_shard = matches!(target, Target::Key(key) if undelivered.contains(key));
            queued.awaits_shard |= is_done && awaits_shard;
            awaits_shard || !is_done
        });
        self.recount(&items);
        self.overflowed
            .fetch_and(!items.is_empty(), Ordering::Relaxed);
    }

    /// Brings the length and the bytes up to date, and gives the bytes.
    fn recount(&self, items: &Items) -> usize {
        let bytes = items.values().map(|it| memory_of(&it.invalidation)).sum();
        self.bytes.store(bytes, Ordering::Relaxed);
        self.len.store(items.len(), Ordering::SeqCst);
        bytes
    }

    fn report_overflow(&self, target: &Target) {
        if !self.overflowed.swap(true, Ordering::Relaxed) {
            let cache = target.cache();
            let cleared = cache.map_or("every cache in the namespace", |_| "a whole cache");
            tracing::warn!(
                cache,
                "a transaction, a write or the backlog of an outage has more than {} MiB of keys and \
                 tags, so {cleared} is cleared; evict one tag that the entries share, or commit in \
                 smaller parts",
                MAX_BYTES >> 20,
            );
        }
    }
}

/// Says whether there was anything to widen.
fn widen_all_in(items: &mut Items, at: MonoTime) -> bool {
    let is_key = |it: &&Queued| matches!(it.invalidation.target(), Target::Key(_));
    let is_tag = |it: &&Queued| matches!(it.invalidation.target(), Target::Group(Group::Tag(_)));
    let mut widened = false;
    loop {
        let surplus_tag = || items.values().filter(is_tag).nth(FEW_TAGS);
        let Some(narrow) = items.values().find(is_key).or_else(surplus_tag).cloned() else {
            return widened;
        };
        widen_in(items, &narrow.invalidation, at);
        widened = true;
    }
}

/// Puts the clear that covers `invalidation` in the place of all the `items` that it covers.
fn widen_in(items: &mut Items, invalidation: &Invalidation, at: MonoTime) {
    let wider = widen(invalidation.target());
    let covered = |it: &Target| wider == Target::Namespace || it.cache() == wider.cache();
    let clear = Invalidation::Evict(wider.clone()).merge(invalidation);
    let covered = items.extract_if(.., |target, _| covered(target));
    let clear = covered.fold(clear, |clear, (_, it)| clear.merge(&it.invalidation));
    items.insert(wider, Queued::new(clear, at));
}

fn widen(target: &Target) -> Target {
    let clear = |name: &str| Target::Group(Group::Cache(name.into()));
    target.cache().map_or(Target::Namespace, clear)
}

#[cfg(test)]
mod tests {
    use super::*;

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
        let (evicts, fitting) = ((0..).map(|id| evict("a", id)), MAX_BYTES / (ITEM_BYTES + 8));
        queue.push(&evicts.clone().take(fitting).collect::<Vec<_>>());
        assert_eq!(queue.len(), 1 + fitting);
        queue.push(&evicts.take(MAX_BYTES / ITEM_BYTES).collect::<Vec<_>>());
        let clear = Target::Group(Group::Cache("a".into()));
        assert_eq!(
            targets(&queue)[..2],
            [evict("b", 0).target().clone(), clear]
        );
    }

    #[test]
    fn an_overflow_of_tags_clears_the_namespace() {
        let queue = InvalidationQueue::new(Clock::default());
        let tag = |id: usize| Invalidation::Evict(Target::Group(Group::Tag(id.to_string().into())));
        queue.push(&(0..MAX_BYTES / ITEM_BYTES).map(tag).collect::<Vec<_>>());
        assert_eq!(targets(&queue)[0], Target::Namespace);
        assert!(queue.len() < MAX_TARGETS);
    }
}
