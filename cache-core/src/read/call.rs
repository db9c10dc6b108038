//! A read that L1 could not answer at once, with all that it needs to outlive its caller's stack.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::lookup::{Lookup, UsableEntry};
use super::miss_cause::MissNotes;
use super::nested;
use super::request::{OnMiss, Request};
use super::rules::CallRules;
use crate::audit::Pick;
use crate::context::{Context, ReadMode};
use crate::entry::key::EncodedKey;
use crate::entry::{
    Criteria, DeclaredRules, EarlyRefresh, Floor, Reader, SharedEntry, Stamps, groups,
};
use crate::instance::BoundCache;
use crate::l1::Author;
use crate::l2::Budget;
use crate::runtime::blocking::may_wait;
use crate::runtime::{MonoTime, Now};
use crate::store::{Invalidation, Key, Target};
use crate::telemetry::{Level, MissCause};

pub(crate) struct Call {
    pub(crate) key: Key,
    /// Tells the caller of a batch which of its keys this is.
    pub(crate) index: usize,
    bound: Arc<BoundCache>,
    pub(super) reader: Reader,
    tags: Box<[EncodedKey]>,
    pub(super) access: CacheAccess,
    pub(super) on_miss: OnMiss,
    pub(super) follows_nested: bool,
    early_refresh: EarlyRefresh,
    /// Its monotonic time orders the call among the instance's events.
    pub(super) began: Now,
    /// The answer must reflect every write before this.
    pub(super) floor: MonoTime,
    pub(super) budget: Budget,
    context: Context,
    /// Whether the caller has been answered, and the load goes on without it.
    is_detached: AtomicBool,
    /// `None` if it has hit already, or may use no entry.
    miss_notes: Option<MissNotes>,
    pub(super) rules: Option<Box<CallRules>>,
    pub(super) audit: Option<Box<Pick>>,
}

/// How much of the cache a call may use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CacheAccess {
    Shared,
    /// It takes fresh entries, but shares no load. Either it has no body, or it is in a transaction,
    /// where its body may see uncommitted rows or an old snapshot.
    FreshOnly,
    /// The same, but its transaction or its read mode rules out the entries too.
    OriginOnly,
    /// The caller is the load of this very key. Its body runs as a part of that load, which hears of all
    /// that it reads.
    OwnLoad,
}

impl CacheAccess {
    /// `is_written` says whether the caller's transaction has written the key.
    #[inline]
    pub(super) fn of(on_miss: OnMiss, context: &Context, is_written: bool) -> Self {
        if context.open_transaction().is_none() && on_miss != OnMiss::Return {
            Self::Shared
        } else if context.mode == ReadMode::Cached && !is_written {
            Self::FreshOnly
        } else {
            Self::OriginOnly
        }
    }
}

impl Deref for Call {
    type Target = BoundCache;

    fn deref(&self) -> &BoundCache {
        &self.bound
    }
}

impl Call {
    /// Goes on with a `lookup` in L1 that began `now`. `l1_finding` says why L1's entry would not do, if
    /// it had one.
    pub(super) fn new(
        request: &Request<'_>,
        lookup: &Lookup<'_>,
        bound: Arc<BoundCache>,
        (access, now): (CacheAccess, Now),
        (l1_finding, audit): (Option<MissCause>, Option<Box<Pick>>),
    ) -> Box<Self> {
        let (instance, cache) = (request.instance, &request.binding.cache);
        let (key, began) = (request.key.to_key(), instance.clock.event_at(now));
        if request.binding.is_check_due() {
            cache.mistakes.note_read_key(&key);
            if request.on_miss == OnMiss::LoadWithoutLoadError {
                cache.mistakes.report_cannot_fail(&bound.policy);
            }
            cache.note_value_type(request.reader.value_type);
        }
        let has_hit = audit.as_ref().is_some_and(|it| it.hit.get().is_some());
        let may_miss = access != CacheAccess::OriginOnly && !has_hit;
        Box::new(Self {
            miss_notes: may_miss.then(|| MissNotes::new(cache, &key, l1_finding, began.ttl)),
            key,
            index: 0,
            bound,
            reader: request.reader,
            tags: request.tags.into(),
            access,
            on_miss: request.on_miss,
            follows_nested: lookup.criteria.follows_nested,
            early_refresh: lookup.criteria.early_refresh,
            began,
            floor: lookup.floor.since.min(began.mono),
            budget: instance.budget(),
            context: lookup.context.clone(),
            is_detached: AtomicBool::new(false),
            rules: None,
            audit,
        })
    }

    /// `has_own` says whether the caller has rules beside those that its cache has `declared`.
    pub(crate) fn set_rules(&mut self, has_own: bool, declared: Option<DeclaredRules>) {
        if self.reader.rules.is_some() || declared.is_some() {
            self.rules = Some(Box::new(CallRules {
                has_own,
                declared,
                ..CallRules::default()
            }));
        }
    }

    pub(super) fn declared(&self) -> Option<&DeclaredRules> {
        self.rules.as_ref()?.declared.as_ref()
    }

    pub(crate) fn shares_loads(&self) -> bool {
        self.access == CacheAccess::Shared
    }

    pub(crate) fn is_part_of_own_load(&self) -> bool {
        self.access == CacheAccess::OwnLoad
    }

    pub(super) fn can_fail(&self) -> bool {
        self.on_miss == OnMiss::LoadOrFail
    }

    pub(super) fn needs_preparing(&self) -> bool {
        self.context.mode == ReadMode::Refresh || self.is_nested()
    }

    /// Purges the key in `Refresh` mode, and catches up to the floor of an outer load.
    pub(super) async fn prepare(&self) {
        let instance = &self.instance;
        if self.context.mode == ReadMode::Refresh {
            if self.shares_loads() {
                let purge = [Invalidation::Purge(Target::Key(self.key.clone()))];
                Box::pin(instance.publish(&purge, Vec::new(), Author::Other, &self.budget)).await;
            }
            nested::announce(&self.context, self.view(), self.key.as_str(), &self.tags);
        }
        // A nested call can use what this instance holds once it has heard all writes up to the
        // outer claim. If that fails, the floor sends it on to L2.
        if let (Some(outer), Some(l2)) = (self.context.frame(instance.id), &instance.l2) {
            if !may_wait() && outer.floor > MonoTime::default() && outer.collector.is_some() {
                self.cache.mistakes.report_nested_read_without_l2();
            }
            l2.heartbeat.confirm(outer.floor, &self.budget).await;
        }
    }

    /// The hit that its caller has been given, if the call goes on only to be audited.
    pub(crate) fn audited_hit(&self) -> Option<SharedEntry> {
        self.audit.as_ref()?.hit.get().cloned()
    }

    /// Comes before `entry` is judged, since the verdict depends on whether it has passed.
    pub(super) async fn check_rules(&self, entry: &SharedEntry, now: Now) {
        if let Some((rules, id)) = self.rules.as_ref().zip(self.reader.rules)
            && !entry.has_passed(id)
        {
            Box::pin(rules.check(entry, id, now.ttl)).await;
        }
    }

    /// Counts and reports `hit` as the caller's answer.
    pub(super) fn serve(&self, hit: UsableEntry) -> (usize, SharedEntry) {
        self.lookup().serve(&hit);
        self.count_miss_causes(hit.level);
        // A stale answer is allowed to differ, and another caller's load is no hit.
        if let Some(pick) = self
            .audit
            .as_ref()
            .filter(|_| hit.needs_no_load() && hit.level != Level::Origin)
        {
            _ = pick.hit.set(hit.entry.clone());
        }
        (self.index, hit.entry)
    }

    pub(super) fn count_miss_causes(&self, answered_by: Level) {
        if let Some(notes) = &self.miss_notes {
            notes.count(self.view(), answered_by);
        }
    }

    pub(super) fn note_l2_finding(&self, cause: MissCause) {
        if let Some(notes) = &self.miss_notes {
            notes.note_l2_finding(cause);
        }
    }

    pub(super) fn lookup(&self) -> Lookup<'_> {
        Lookup {
            view: self.view(),
            context: self.context(),
            key: self.key.as_str(),
            began: self.began.mono,
            floor: Floor::at(self.floor),
            criteria: Criteria {
                reader: self.reader,
                tags: &self.tags,
                checked: self.rules.as_ref().map(|it| &it.checked),
                policy: &self.policy,
                early_refresh: self.early_refresh,
                follows_nested: self.follows_nested,
            },
        }
    }

    pub(super) fn watch_stamps(&self) -> Stamps {
        self.instance
            .caches
            .stamps
            .watch(groups(&self.cache.group, &self.tags))
    }

    pub(super) fn now(&self) -> Now {
        self.instance.clock.now()
    }

    /// The time, ordered among the instance's events.
    pub(super) fn event_now(&self) -> Now {
        self.instance.clock.event_at(self.now())
    }

    pub(super) fn context(&self) -> &Context {
        if self.is_detached() {
            self.context.detached()
        } else {
            &self.context
        }
    }

    pub(super) fn is_nested(&self) -> bool {
        self.context().frame(self.instance.id).is_some()
    }

    pub(super) fn detach(&self) {
        self.is_detached.store(true, Relaxed);
    }

    pub(super) fn is_detached(&self) -> bool {
        self.is_detached.load(Relaxed)
    }
}
