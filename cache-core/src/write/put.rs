//! One put, from its claim to the entry that it will store.

use std::sync::Arc;

use futures_util::future::{OptionFuture, try_join};

use crate::config::Policy;
use crate::entry::key::EncodedKey;
use crate::entry::{Answer, Entry, Stamps};
use crate::instance::draft::{Draft, Provenance};
use crate::instance::publish::SealedPut;
use crate::instance::{Binding, CacheState, Instance, draft};
use crate::l1::{Author, JournalPosition};
use crate::l2::{Budget, CLAIM_TTL, ClaimGuard, L2, StampSnapshot};
use crate::runtime::{MonoTime, PollWatchdog};
use crate::store::{Claim, Group, Guard, Intent, Key, Put, StoreError, Target};

pub(super) struct PendingPut {
    cache: Arc<CacheState>,
    policy: Arc<Policy>,
    key: Option<Key>,
    protection: Protection,
    /// From before its body.
    mark: JournalPosition,
    as_of: MonoTime,
    groups: Vec<Group>,
    stamps: Stamps,
    /// `None` if L2 is off or could not be asked.
    basis: Option<StampSnapshot>,
    hold: Option<ClaimGuard>,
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

impl PendingPut {
    pub(super) fn new(binding: &Binding, key: Option<Key>, tags: &[EncodedKey]) -> Self {
        Self {
            cache: Arc::clone(&binding.cache),
            policy: binding.policy.load_full(),
            key,
            protection: Protection::Journal,
            mark: JournalPosition::default(),
            as_of: MonoTime::default(),
            groups: draft::groups(&binding.cache, tags).collect(),
            stamps: Stamps::new(),
            basis: None,
            hold: None,
            draft: None,
        }
    }

    pub(super) fn key(&self) -> Option<&Key> {
        self.key.as_ref()
    }

    /// The entry that it is to store, for reads inside its transaction.
    pub(super) fn preview(&self) -> Option<Arc<Entry>> {
        Some(self.draft.clone()?.into_entry(self.key()?, self.as_of))
    }

    pub(super) fn is_bound_for_l2(&self) -> bool {
        self.basis.is_some()
    }

    /// Before the body: watches and reads the stamps, and claims the key. Gives back the budget.
    pub(super) async fn prepare(
        &mut self,
        instance: &Instance,
        watchdog: &Arc<PollWatchdog>,
        protection: Protection,
        mut budget: Budget,
    ) -> Budget {
        if self.key.is_some() {
            self.protection = protection;
        }
        let local = &instance.local;
        (self.mark, self.stamps) = local.between_writes(|| {
            (
                local.journal.mark(),
                local.stamps.watch(self.groups.drain(..)),
            )
        });
        let l2 = L2::of(instance, &self.cache, &self.policy).filter(|it| !it.policy.bypass);
        if let Some(l2) = l2
            && l2.avoid_backlog(self.key(), &self.stamps).is_ok()
        {
            let key = self
                .key()
                .filter(|_| self.protection == Protection::Claim)
                .cloned();
            self.hold = key.as_ref().map(|key| l2.link.hold(key, watchdog));
            let claim = key
                .as_ref()
                .zip(self.hold.as_ref())
                .map(|(key, hold)| claim(l2, key, hold));
            let claim = async { OptionFuture::from(claim).await.transpose() };
            // The stamps are read anew, so that a put survives a clear that came just before it.
            let both = try_join(l2.fetch_basis(&self.stamps), claim);
            self.basis = l2
                .ask("claim", &mut budget, both)
                .await
                .ok()
                .map(|(basis, _)| basis);
        }
        budget
    }

    pub(super) fn answer(
        &mut self,
        instance: &Instance,
        key: Option<Key>,
        from: Provenance<'_>,
        answer: Answer,
    ) {
        self.key = self.key.take().or(key);
        self.as_of = from.frame.as_of();
        if !self.policy.bypass {
            let stamps = std::mem::take(&mut self.stamps);
            let draft = Draft::new(instance, &self.cache, &self.policy, from, stamps, answer);
            self.draft = Some(draft).filter(Draft::is_storable);
        }
    }

    /// After the body: what to store, or `None` if the put must evict.
    pub(super) async fn seal(
        &mut self,
        instance: &Instance,
        watchdog: &Arc<PollWatchdog>,
        author: Author,
        budget: &mut Budget,
    ) -> Option<SealedPut> {
        let (mut draft, key) = (self.draft.take()?, self.key()?.clone());
        let (late_key, mark, as_of) = (
            self.protection == Protection::Journal,
            self.mark,
            self.as_of,
        );
        let l2 = L2::of(instance, &self.cache, &self.policy);
        if let Some(l2) = l2 {
            let basis = self.basis.as_mut()?;
            // What only the result names went unguarded until now. Guard it, then make sure of
            // having heard every write up to here: the journal then covers the rest.
            if late_key {
                let hold = self.hold.insert(l2.link.hold(&key, watchdog));
                l2.ask("claim", budget, claim(l2, &key, hold)).await.ok()?;
            }
            draft.complete(basis, l2, budget).await.ok()?;
            let late = late_key || draft.has_late_tags();
            if late && !l2.link.confirm(instance.clock.event_time(), budget).await {
                return None;
            }
        }
        draft.check_late_tags(instance, mark, author);
        // L2 judges for itself.
        if !draft.advances(instance, &self.cache, &key) && l2.is_none() {
            return None;
        }
        let target = Target::Key(key.clone());
        if late_key && instance.local.journal.touched(&target, mark, author) {
            return None;
        }

        let to_l2 = match l2.zip(self.basis.as_ref()) {
            Some(_) if draft.has_overtaken_tags() => return None,
            Some((l2, basis)) => {
                let deadline = l2.link.store_time(instance.clock.ttl_time()) + budget.left();
                let guard = self
                    .hold
                    .as_ref()
                    .map_or(Guard::Before(deadline), |it| Guard::Token(it.token()));
                Some(Put::new(key.clone(), guard, draft.record(l2, &key, basis)?))
            }
            None => None,
        };
        Some(SealedPut {
            cache: Arc::clone(&self.cache),
            to_l1: self.policy.l1.then(|| draft.into_entry(&key, as_of)),
            key,
            to_l2,
            mark,
        })
    }
}

impl Drop for PendingPut {
    /// A put or an evict of the key always follows, and takes the claim with it.
    fn drop(&mut self) {
        if let Some(hold) = self.hold.take() {
            hold.forget();
        }
    }
}

async fn claim(l2: L2<'_>, key: &Key, hold: &ClaimGuard) -> Result<(), StoreError> {
    let claim = Claim::new(hold.token(), CLAIM_TTL, Intent::Put);
    l2.link.session.claim(key, claim).await.map(drop)
}
