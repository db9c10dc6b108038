//! A leader's steps at L2: it finds the entry, gets the claim, or waits for whoever has it.

use super::call::CacheAccess;
use super::leader::{FillTarget, Leader};
use super::lookup::UsableEntry;
use super::miss_cause::note_entry;
use super::request::OnMiss;
use super::waiter::Waiter;
use super::waiting::{Busy, Wait};
use crate::entry::{EarlyRefresh, Envelope, Placement, Refusal, Source};
use crate::l1::FlightResult;
use crate::l2::{Fetched, L2Cache, NoEntry, StampSnapshot, Unavailable};
use crate::runtime::{MonoTime, Now};
use crate::store::{Claimed, Stored};
use crate::telemetry::{Level, MissCause};

/// A slot that keeps changing to entries that this caller cannot use is left to their writers.
const MOST_REJECTED: u32 = 4;

/// How a leader's steps at L2 have ended.
enum AtL2 {
    Hit(UsableEntry),
    /// The leader is to load, and its `target` says where the value may go.
    Miss,
    Busy,
}

/// How an entry has come from the store.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Found {
    InSlot,
    /// It is that of a load on another instance, which the call was waiting for.
    Awaited,
    /// The same, but a write has kept it out of the slot. It must enter no cache.
    Refused,
}

impl Leader<'_> {
    /// L2's entry, if that needs no load. It then fills L1 and ends the flight. Otherwise this takes the
    /// right to fill L2, or waits for the value of the instance that has that right.
    pub(super) async fn ask_l2(
        &mut self,
        wait: Wait,
        now: Now,
    ) -> Result<Option<UsableEntry>, Busy> {
        let call = self.call;
        if let Some(stale) = call.stale_until_retry(&self.flight) {
            return Ok(Some(stale));
        }
        if call.access == CacheAccess::OriginOnly || call.has_timed_out(&self.flight) {
            self.target = FillTarget::Nowhere;
        } else if let Some(l2) = call.view().l2() {
            // Without an answer from L2, the load goes ahead and fills L1 alone.
            match self.get_or_claim(&l2, wait, now).await {
                Ok(AtL2::Hit(hit)) => return Ok(Some(hit)),
                Ok(AtL2::Busy) => return Err(Busy),
                Ok(AtL2::Miss) | Err(Unavailable) => {}
            }
        }
        if !call.shares_loads() {
            self.load_alone(call.began.mono);
        }
        Ok(None)
    }

    /// `now` is a time since the flight was joined.
    async fn get_or_claim(
        &mut self,
        l2: &L2Cache<'_>,
        wait: Wait,
        now: Now,
    ) -> Result<AtL2, Unavailable> {
        let call = self.call;
        let (key, budget, mut began) = (&call.key, &call.budget, now.mono);
        // Naming an evicted entry spares the round trips that would fetch it and its stamps.
        let fingerprint = |fill| Envelope::fingerprint(fill, &l2.level.client.namespace, key);
        let mut seen = self.evicted.map(fingerprint);
        let (mut rejected, mut waiter) = (0, None::<Box<Waiter<'_>>>);
        let mut snapshot = match l2.known_snapshot(&self.stamps, call.floor, now) {
            Some(known) if call.shares_loads() => known,
            // A claim names its stamps. If they are not known, a plain read can share their round trip.
            _ => {
                if let Some(stored) =
                    Box::pin(l2.get(key, &self.stamps, call.floor, budget)).await?
                {
                    let judged = self.judge_stored(l2, (&stored, None), began, Found::InSlot);
                    if let Some(hit) = Box::pin(judged).await? {
                        return Ok(AtL2::Hit(hit));
                    }
                    (seen, rejected) = (Some(stored.fingerprint()), 1);
                }
                if !call.shares_loads() {
                    call.note_l2_finding(MissCause::PushedOut);
                    return Ok(AtL2::Miss);
                }
                self.renew_snapshot(l2, &mut began).await?
            }
        };
        self.target = loop {
            l2.check_backlog(Some(key), &self.stamps)?;
            let ended_before = self.flight.shared().claims_ended();
            let (claimed, claim) = l2
                .get_or_claim(
                    (key, self.watchdog),
                    seen.as_ref(),
                    (&snapshot, began),
                    budget,
                )
                .await?;
            if let Claimed::Found(stored) = &claimed {
                if rejected == MOST_REJECTED {
                    break FillTarget::Nowhere;
                }
                let found = waiter.as_ref().map_or(Found::InSlot, |_| Found::Awaited);
                if let Some(hit) = self
                    .judge_stored(l2, (stored, Some(&snapshot)), began, found)
                    .await?
                {
                    return Ok(AtL2::Hit(hit));
                }
                (seen, rejected) = (Some(stored.fingerprint()), rejected + 1);
                snapshot = self.renew_snapshot(l2, &mut began).await?;
                continue;
            }
            if seen.is_none() {
                // An evict that this instance has missed may have emptied the slot.
                call.note_l2_finding(MissCause::PushedOut);
                self.flight.replace_stale_entry(None, call.policy.l1);
            }
            if let Some(claim) = claim {
                break FillTarget::L2 {
                    token: claim.token(),
                    claim: Some(claim),
                    snapshot: Box::new(snapshot),
                };
            }
            if let Some(stale) = call.stale_while_loading(&self.flight) {
                return Ok(AtL2::Hit(stale));
            }
            let token = match claimed {
                Claimed::Loading(token) if !call.has_timed_out(&self.flight) => token,
                _ => break FillTarget::Nowhere,
            };
            let waiter = waiter.get_or_insert_with(|| Box::new(Waiter::new(call, token)));
            if waiter.gives_up_on(token, &self.flight) {
                break FillTarget::L2 {
                    token,
                    claim: None,
                    snapshot: Box::new(snapshot),
                };
            }
            if wait == Wait::Forbidden {
                return Ok(AtL2::Busy);
            }
            if let Some(handover) =
                Box::pin(waiter.wait(l2, self.flight.shared(), ended_before)).await
            {
                let found = if handover.is_stored {
                    Found::Awaited
                } else {
                    Found::Refused
                };
                if let Some(hit) = self
                    .judge_stored(l2, (&handover.entry, Some(&snapshot)), began, found)
                    .await?
                {
                    return Ok(AtL2::Hit(hit));
                }
            }
            snapshot = self.renew_snapshot(l2, &mut began).await?;
        };
        Ok(AtL2::Miss)
    }

    /// Comes before each further request, and says when that `began`. A claim under outdated stamps would
    /// displace a load that began after the invalidation.
    async fn renew_snapshot(
        &self,
        l2: &L2Cache<'_>,
        began: &mut MonoTime,
    ) -> Result<StampSnapshot, Unavailable> {
        let call = self.call;
        let snapshot = Box::pin(l2.snapshot(&self.stamps, call.floor, &call.budget)).await?;
        *began = call.instance.clock.event_time();
        Ok(snapshot)
    }

    /// Judges what a read that `began` then found in the slot. If that does not answer the call, it
    /// becomes the flight's stale entry, in the place of L1's.
    async fn judge_stored(
        &mut self,
        l2: &L2Cache<'_>,
        (stored, snapshot): (&Stored, Option<&StampSnapshot>),
        began: MonoTime,
        found: Found,
    ) -> Result<Option<UsableEntry>, Unavailable> {
        let (call, key) = (self.call, &self.call.key);
        let level = if found == Found::InSlot {
            Level::L2
        } else {
            Level::Origin
        };
        let fetched = Fetched {
            key,
            stored,
            began,
            call_began: call.began.mono,
            has_body: call.on_miss != OnMiss::Return,
            known: snapshot.map(|it| (&self.stamps, it)),
        };
        let now = call.now();
        let decoded = l2
            .decode(
                &fetched,
                call.reader.value_type,
                (call.floor, now.ttl),
                &call.budget,
            )
            .await;
        if let Err(NoEntry::DependencyGone(changed)) = &decoded {
            call.instance.caches.forget_changed_inputs(changed);
        }
        let finding = match &decoded {
            Err(NoEntry::Outdated | NoEntry::DependencyGone(_)) => MissCause::Invalidated,
            _ => MissCause::FirstSeen,
        };
        let hit = match decoded {
            Ok(entry) => {
                call.check_rules(&entry, now).await;
                let (mut lookup, as_of) = (call.lookup(), entry.as_of);
                if level == Level::Origin {
                    // Another instance has only just loaded it.
                    lookup.criteria.early_refresh = EarlyRefresh::Never;
                }
                lookup.judge((entry, level), Source::L2, as_of, now)
            }
            Err(NoEntry::Unreadable(cause)) => {
                l2.report_unreadable(&cause);
                None
            }
            // If that was a write, its message voids L1's stale entry. Otherwise that may still stand in.
            Err(NoEntry::DependencyGone(_))
                if self
                    .flight
                    .stale_entry()
                    .is_some_and(|it| it.0.dependencies().is_some()) =>
            {
                return Ok(call.stale_until_retry(&self.flight));
            }
            Err(NoEntry::Outdated | NoEntry::DependencyGone(_)) => None,
            Err(NoEntry::Unavailable) => return Err(Unavailable),
        };
        call.note_l2_finding(hit.as_ref().map_or(finding, |_| MissCause::Expired));
        Ok(match hit {
            Some(hit) if hit.needs_no_load() => {
                let mut result = FlightResult::found(hit.entry.clone(), level, began);
                if found == Found::Refused {
                    result.refusal = Some(Refusal::Outdated);
                    hit.entry.placement.set(Placement::Refused);
                }
                let fills_l1 = call.policy.l1 && result.refusal.is_none();
                let is_overtaken = !self.flight.finish(result, fills_l1) || found == Found::Refused;
                note_entry(call.view(), key, &hit.entry, is_overtaken, now.ttl);
                Some(hit)
            }
            _ if !call.shares_loads() || found == Found::Refused => None,
            stale => {
                self.flight
                    .replace_stale_entry(stale.map(|it| it.entry), call.policy.l1);
                call.stale_until_retry(&self.flight)
            }
        })
    }
}
