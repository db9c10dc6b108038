//! A read that L1 could not answer at once, with all that it needs to outlive its caller's stack.

use std::sync::{Arc, OnceLock};

use super::audit_pick::AuditPick;
use super::lookup::{Lookup, UsableEntry};
use super::nested;
use super::request::{OnMiss, Request};
use super::rules::RuleQuestions;
use crate::config::Policy;
use crate::context::{Context, ReadMode};
use crate::entry::key::EncodedKey;
use crate::entry::{
    CheckedEntries, Criteria, DeclaredRules, EarlyRefresh, Entry, Reader, Required, Stamps, groups,
};
use crate::instance::{CacheState, CacheView, Causes, Instance};
use crate::l1::{Author, Entries};
use crate::l2::Budget;
use crate::runtime::{MonoTime, TtlTime};
use crate::store::{Invalidation, Key, Target};
use crate::telemetry::MissCause;

pub(crate) struct Call {
    pub(crate) key: Key,
    /// Tells the caller of a batch which of its keys this is.
    pub(crate) index: usize,
    pub(super) instance: Arc<Instance>,
    pub(crate) cache: Arc<CacheState>,
    pub(super) policy: Arc<Policy>,
    pub(super) reader: Reader,
    pub(super) access: CacheAccess,
    pub(super) on_miss: OnMiss,
    /// Whether the caller has rules of its own, beside those of its cache's declaration.
    pub(crate) has_own_rules: bool,
    /// `None` unless it has.
    pub(super) questions: Option<Arc<RuleQuestions>>,
    pub(crate) declared: Option<DeclaredRules>,
    pub(super) follows_nested: bool,
    pub(super) function: &'static str,
    pub(super) began: MonoTime,
    /// The answer must reflect every write before this.
    pub(super) floor: MonoTime,
    pub(super) budget: Budget,
    /// `None` unless it was picked for the audit.
    pub(super) audit: Option<Box<AuditPick>>,
    /// Why it would miss. `None` if it has hit already, or may use no entry.
    pub(super) miss_causes: Option<Causes>,
    /// Why L2 could not answer, going only by what it had in the slot. Unset if it was not asked.
    pub(super) l2_finding: OnceLock<MissCause>,
    tags: Box<[EncodedKey]>,
    checked: CheckedEntries,
    early_refresh: EarlyRefresh,
    context: Context,
    /// Replaces `context` once the caller has been answered and the load goes on without it.
    detached: OnceLock<Context>,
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

impl Call {
    /// Without a `floor`, the answer must reflect every write before the call.
    pub(super) fn new(
        request: &Request<'_>,
        policy: Arc<Policy>,
        context: Context,
        access: CacheAccess,
        floor: Option<MonoTime>,
        early_refresh: EarlyRefresh,
    ) -> Box<Self> {
        let (instance, cache) = (request.instance, &request.binding.cache);
        let (key, began) = (request.key.to_key(), instance.clock.event_time());
        cache.mistakes.note_read_key(&key);
        if request.on_miss == OnMiss::LoadWithoutLoadError {
            cache.mistakes.report_cannot_fail(&policy);
        }
        cache.note_value_type(request.reader.value_type);
        Box::new(Self {
            key,
            index: 0,
            instance: Arc::clone(instance),
            cache: Arc::clone(cache),
            follows_nested: policy.follow_nested || nested::is_followed(&context, instance),
            function: request.function,
            policy,
            reader: request.reader,
            access,
            on_miss: request.on_miss,
            has_own_rules: false,
            questions: None,
            declared: None,
            began,
            floor: floor.unwrap_or(began),
            budget: instance.budget(),
            audit: None,
            miss_causes: None,
            l2_finding: OnceLock::new(),
            tags: request.tags.into(),
            checked: CheckedEntries::default(),
            early_refresh,
            context,
            detached: OnceLock::new(),
        })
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

    /// Purges the key in `Refresh` mode, and catches up to the floor of an outer load.
    pub(super) async fn prepare(&self) {
        let instance = &self.instance;
        if self.context.mode == ReadMode::Refresh {
            if self.shares_loads() {
                let purge = vec![Invalidation::Purge(Target::Key(self.key.clone()))];
                Box::pin(instance.publish(purge, Vec::new(), Author::Other, &self.budget)).await;
            }
            nested::announce(&self.context, self.view(), &self.key, &self.tags);
        }
        // A nested call can use what this instance holds once it has heard all writes up to the outer
        // claim. If that fails, the floor sends it on to L2.
        if let (Some(outer), Some(l2)) = (self.context.frame(instance.id), &instance.l2) {
            l2.heartbeat.confirm(outer.floor, &self.budget).await;
        }
    }

    /// The hit with which the call would have ended at its start, but for the audit.
    pub(super) fn audited_l1_hit(&self) -> Option<UsableEntry> {
        self.audit.as_ref()?.l1_hit.clone()
    }

    /// Ends the call with that hit, if it has one.
    pub(crate) fn serve_without_audit(&self) -> Option<Arc<Entry>> {
        Some(self.serve(self.audited_l1_hit()?).1)
    }

    pub(super) async fn in_l1(&self) -> Option<UsableEntry> {
        if self.access == CacheAccess::OriginOnly {
            return None;
        }
        if self.reader.rules.is_some() {
            self.check_rules(&self.cache.l1.entries.peek(self.key.as_str())?)
                .await;
        }
        self.lookup().in_l1(Entries::peek, self.now())
    }

    /// Comes before `entry` is judged, since the verdict depends on whether it has passed.
    pub(super) async fn check_rules(&self, entry: &Arc<Entry>) {
        let Some(id) = self.reader.rules.filter(|&id| !entry.has_passed(id)) else {
            return;
        };
        let mut required = match &self.questions {
            Some(questions) => questions.ask(entry, self.now()).await,
            None => Some(Required::NOTHING),
        };
        if let Some(declared) = &self.declared {
            let declared = entry.apply_rules(&|it| declared.required(it), self.now());
            required = required
                .zip(declared)
                .map(|(own, declared)| own.and(declared));
        }
        self.checked.check(entry, id, required, self.now());
    }

    pub(super) fn serve(&self, hit: UsableEntry) -> (usize, Arc<Entry>) {
        self.lookup().serve(&hit, self.now());
        self.count_miss_causes(hit.level);
        if let Some(audit) = &self.audit {
            audit.note_served(&hit);
        }
        (self.index, hit.entry)
    }

    pub(super) fn lookup(&self) -> Lookup<'_> {
        Lookup {
            view: self.view(),
            context: self.context(),
            key: self.key.as_str(),
            began: self.began,
            criteria: Criteria {
                reader: self.reader,
                tags: &self.tags,
                checked: &self.checked,
                policy: &self.policy,
                floor: self.floor,
                early_refresh: self.early_refresh,
                follows_nested: self.follows_nested,
            },
        }
    }

    pub(super) fn view(&self) -> CacheView<'_> {
        CacheView {
            instance: &self.instance,
            cache: &self.cache,
            policy: &self.policy,
        }
    }

    pub(super) fn watch_stamps(&self) -> Stamps {
        self.instance
            .caches
            .stamps
            .watch(groups(&self.cache.group, &self.tags))
    }

    pub(super) fn now(&self) -> TtlTime {
        self.instance.clock.ttl_time()
    }

    pub(super) fn context(&self) -> &Context {
        self.detached.get().unwrap_or(&self.context)
    }

    pub(super) fn is_nested(&self) -> bool {
        self.context().frame(self.instance.id).is_some()
    }

    pub(super) fn detach(&self) {
        _ = self.detached.set(self.context.detached());
    }

    pub(super) fn is_detached(&self) -> bool {
        self.detached.get().is_some()
    }
}
