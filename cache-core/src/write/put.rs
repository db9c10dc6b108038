//! One put, from its claim to the entry that it will store.

use std::borrow::Cow;
use std::mem::take;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::context::Frame;
use crate::entry::key::EncodedKey;
use crate::entry::{Answer, Owner, SharedEntry, Stamps, StoreFacts, groups};
use crate::instance::{Binding, BoundCache, Draft, Provenance, ReadyPut};
use crate::l1::{Author, JournalPosition};
use crate::l2::{Budget, ClaimGuard, StampSnapshot};
use crate::runtime::{MonoTime, PollWatchdog};
use crate::store::{Group, Guard, Key, Put, Target};

pub(super) type Puts = SmallVec<[Box<PlannedPut>; 2]>;

pub(super) struct PlannedPut {
    pub(super) bound: Arc<BoundCache>,
    /// `None` until the result has named it.
    pub(super) key: Option<Key>,
    owner: Owner,
    groups: SmallVec<[Group; 2]>,
    protection: Protection,
    /// Where the journal was before the body.
    start: JournalPosition,
    /// Watched since before the body.
    stamps: Stamps,
    /// `None` if L2 is off or could not be asked.
    snapshot: Option<StampSnapshot>,
    claim: Option<ClaimGuard>,
    answer: Option<Answer>,
    draft: Option<Draft>,
}

/// What keeps a put from undoing a write that crosses it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Protection {
    /// A claim, from before its body.
    Claim,
    /// The journal until it can claim: its key comes from the result, or it waits for a commit.
    Journal,
    /// It has no body, so the last to arrive wins, provided that it arrives in time.
    Deadline,
}

impl PlannedPut {
    pub(super) fn new(
        binding: &Binding,
        key: Option<&EncodedKey>,
        tags: &[EncodedKey],
        owner: Owner,
    ) -> Self {
        Self {
            bound: binding.bound.load_full(),
            key: key.map(EncodedKey::to_key),
            owner: key.map_or(Owner::ANY, |it| it.owner(owner)),
            groups: groups(&binding.cache.group, tags)
                .map(Cow::into_owned)
                .collect(),
            protection: Protection::Journal,
            start: JournalPosition::default(),
            stamps: Stamps::new(),
            snapshot: None,
            claim: None,
            answer: None,
            draft: None,
        }
    }

    /// The entry that it is to store, for reads inside its transaction.
    pub(super) fn entry(&self) -> Option<SharedEntry> {
        Some(self.draft.as_ref()?.entry.clone())
    }

    pub(super) fn is_bound_for_l2(&self) -> bool {
        self.snapshot.is_some()
    }

    /// Before the body: watches and reads the stamps, and claims the key if it is known.
    pub(super) async fn begin(
        &mut self,
        watchdog: &Arc<PollWatchdog>,
        protection: Protection,
        budget: &Budget,
    ) {
        if self.key.is_some() {
            self.protection = protection;
        }
        let (view, groups) = (self.bound.view(), take(&mut self.groups));
        let caches = &view.instance.caches;
        (self.start, self.stamps) =
            caches.between_writes(|| (caches.journal.position(), caches.stamps.watch(groups)));
        let key = self.key.as_ref();
        if let Some(l2) = view.l2().filter(|_| !view.policy.bypass)
            && l2.check_backlog(key, &self.stamps).is_ok()
        {
            let key = key.filter(|_| self.protection == Protection::Claim);
            self.claim = key.map(|key| l2.claim_guard(key, watchdog));
            let claim = key.zip(self.claim.as_ref().map(ClaimGuard::token));
            self.snapshot = l2.begin_put(&self.stamps, claim, budget).await.ok();
        }
    }

    pub(super) fn set_answer(&mut self, key: Option<&EncodedKey>, answer: Answer) {
        if let Some(key) = key {
            (self.key, self.owner) = (Some(key.to_key()), key.owner(Owner::ANY));
        }
        self.answer = Some(answer).filter(|_| !self.bound.policy.bypass);
    }

    pub(super) fn draft(&mut self, body: Option<&Frame>, began: MonoTime) {
        if let (Some(key), Some(answer)) = (&self.key, self.answer.take()) {
            let view = self.bound.view();
            let now = view.instance.clock.event_time();
            let from = match body {
                Some(frame) => frame.provenance(view, 1, self.owner, now.since(began)),
                None => Provenance::without_body(self.owner, now),
            };
            let draft = Draft::new(view, key, take(&mut self.stamps), answer, &from);
            self.draft = Some(draft).filter(|it| it.storable);
        }
    }

    /// After the body: what to store, or `None` if a write may have crossed it, and it must evict.
    pub(super) async fn check(
        &mut self,
        watchdog: &Arc<PollWatchdog>,
        author: Author,
        budget: &Budget,
    ) -> Option<ReadyPut> {
        let (draft, view) = (self.draft.take()?, self.bound.view());
        let instance = view.instance;
        let (key, l2, late_key) = (
            &draft.key,
            view.l2(),
            self.protection == Protection::Journal,
        );
        if let Some(l2) = &l2 {
            let snapshot = self.snapshot.as_mut()?;
            // What only the result names went unguarded until now. Guard it, then make sure of having
            // heard every write up to here: the journal then covers the rest.
            if late_key || !draft.late_stamps().is_empty() {
                let token =
                    late_key.then(|| self.claim.insert(l2.claim_guard(key, watchdog)).token());
                let guard = async {
                    if let Some(token) = token {
                        l2.claim_for_put(key, token, budget).await?;
                    }
                    draft.add_late_stamps(snapshot, l2, budget).await?;
                    l2.catch_up(budget).await
                };
                Box::pin(guard).await.ok()?;
            }
        }
        let key_is_touched = || {
            instance
                .caches
                .journal
                .touched(&Target::Key(key.clone()), self.start, author)
        };
        let facts = StoreFacts {
            is_storable: draft.storable,
            is_newest_row: draft.advance_row_version(view),
            is_overtaken: (late_key && key_is_touched())
                || draft.is_overtaken(instance, self.start, author),
            // A put has the row from its writer, and not from a replica.
            is_held_off: false,
            // If L2 does not take it, `Instance::publish` keeps it out of L1.
            is_taken_by_l2: l2.map(|_| true),
        };
        facts.verdict().ok()?;
        let mut to_l2 = None;
        if let Some((l2, snapshot)) = l2.zip(self.snapshot.as_ref()) {
            let guard = match &self.claim {
                Some(claim) => Guard::Token(claim.token()),
                None => Guard::Before(l2.store_time(instance.clock.ttl_time()) + budget.left()),
            };
            let record = draft.to_record(&l2, snapshot)?;
            to_l2 = Some(Put::new(draft.key.clone(), guard, record));
        }
        Some(ReadyPut {
            bound: Arc::clone(&self.bound),
            key: draft.key,
            to_l2,
            entry: draft.entry,
            start: self.start,
        })
    }
}

impl Drop for PlannedPut {
    /// A put or an evict of the key always follows, and takes the claim with it.
    fn drop(&mut self) {
        if let Some(claim) = self.claim.take() {
            claim.disarm();
        }
    }
}
