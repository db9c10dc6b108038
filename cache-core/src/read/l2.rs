//! A leader's steps at L2: it finds the entry, gets the claim, or waits for whoever has it.

use std::pin::pin;
use std::time::Duration;

use tokio::time::timeout;

use super::call::CacheAccess;
use super::leader::{FillTarget, Leader, Seen};
use super::lookup::UsableEntry;
use super::request::OnMiss;
use super::waiting::{Busy, Wait};
use crate::entry::{EarlyRefresh, Source};
use crate::l1::{FlightResult, WaitGuard};
use crate::l2::{Fetched, L2Cache, NoEntry, Unavailable};
use crate::runtime::MonoTime;
use crate::store::{Claimed, Stored};
use crate::telemetry::{Level, MissCause};

/// A message wakes a leader that waits for another instance. It also polls, in case that is lost.
const FIRST_POLL: Duration = Duration::from_millis(50);
const SLOWEST_POLL: Duration = Duration::from_millis(250);

/// After this many failed loads in the fleet, instances stop taking turns.
const FAILURES_BEFORE_LOADING_ALONGSIDE: u32 = 2;

/// A claim that ends before the first poll may be one that a batch gave back without loading. This
/// many of those count as one failed load.
const BRIEF_CLAIMS_PER_FAILURE: u32 = 4;

/// A slot that keeps changing to entries that this caller cannot use is left to their writers.
const MOST_REJECTED: u32 = 4;

impl Leader<'_> {
    /// L2's entry, if that needs no load. It then fills L1 and ends the flight.
    pub(super) async fn get_from_l2(&mut self) -> Option<UsableEntry> {
        let call = self.call;
        if let Some(stale) = call.stale_until_retry(&self.flight) {
            return Some(stale);
        }
        if call.access == CacheAccess::OriginOnly || call.has_timed_out(&self.flight) {
            self.target = FillTarget::Nowhere;
            return None;
        }
        let (l2, began) = (call.view().l2()?, call.instance.clock.event_time());
        let stored = l2
            .get(&call.key, &self.stamps, call.floor, &call.budget)
            .await
            .ok()?;
        let hit = self
            .judge_stored(&l2, stored.as_ref(), began, Level::L2)
            .await
            .ok()?;
        if hit.is_none() {
            self.seen = Some(Seen {
                fingerprint: stored.as_ref().map(Stored::fingerprint),
            });
        }
        hit
    }

    /// Takes the right to fill L2. If another instance has it, this waits for that one's value.
    pub(super) async fn claim_or_wait(&mut self, wait: Wait) -> Result<Option<UsableEntry>, Busy> {
        let call = self.call;
        if !call.shares_loads() {
            self.flight = call
                .cache
                .l1
                .lead_alone(&call.key, self.watchdog, call.began);
            self.target = FillTarget::Nowhere;
        } else if let Some((l2, seen)) = call.view().l2().zip(self.seen.take()) {
            // Without an answer from L2, the load goes ahead and fills L1 alone.
            return Box::pin(self.claim_loop(&l2, seen, wait))
                .await
                .unwrap_or(Ok(None));
        }
        Ok(None)
    }

    async fn claim_loop(
        &mut self,
        l2: &L2Cache<'_>,
        mut seen: Seen,
        wait: Wait,
    ) -> Result<Result<Option<UsableEntry>, Busy>, Unavailable> {
        let (call, flight) = (self.call, self.flight.shared().clone());
        let (key, budget, clock) = (&call.key, &call.budget, &call.instance.clock);
        let mut rejected = u32::from(seen.fingerprint.is_some());
        let (mut other_load, mut brief_claims, mut polls) = (None, 0, 0);
        let mut waiting = None;
        self.target = loop {
            // A claim under outdated stamps would displace a load that began after the invalidation.
            let snapshot = Box::new(l2.snapshot(&self.stamps, call.floor, budget).await?);
            l2.check_backlog(Some(key), &self.stamps)?;
            let (claim_ended, began) = (pin!(flight.claim_ended.notified()), clock.event_time());
            let claim = l2.claim_guard(key, self.watchdog);
            let (token, fingerprint) = (claim.token(), seen.fingerprint.clone());
            let claimed = l2
                .claim_for_load(key, token, fingerprint, &snapshot, budget)
                .await?;
            if claimed == Claimed::Granted {
                break FillTarget::L2 {
                    token,
                    claim: Some(claim),
                    snapshot,
                };
            }
            claim.disarm();

            if let Claimed::Found(stored) = &claimed
                && rejected < MOST_REJECTED
            {
                let level = other_load.map_or(Level::L2, |_| Level::Origin);
                if let Some(hit) = self.judge_stored(l2, Some(stored), began, level).await? {
                    return Ok(Ok(Some(hit)));
                }
                (seen.fingerprint, rejected) = (Some(stored.fingerprint()), rejected + 1);
                continue;
            }
            if let Some(stale) = call.stale_while_loading(&self.flight) {
                return Ok(Ok(Some(stale)));
            }
            let token = match claimed {
                Claimed::Loading(token) if !call.has_timed_out(&self.flight) => token,
                _ => break FillTarget::Nowhere,
            };
            let now = clock.mono_time();
            let (earlier, since) = *other_load.get_or_insert((token, now));
            // A new token means that the last claim ended and left no entry.
            if earlier != token {
                let was_brief = now.since(since) < FIRST_POLL;
                brief_claims += if was_brief {
                    1
                } else {
                    BRIEF_CLAIMS_PER_FAILURE
                };
                other_load = Some((token, now));
            }
            let failures = brief_claims / BRIEF_CLAIMS_PER_FAILURE + flight.failures();
            waiting = waiting.or_else(|| call.begin_wait());
            if call.has_waited_enough(&self.flight, now)
                || waiting.as_ref().is_some_and(WaitGuard::is_circular)
                || failures >= FAILURES_BEFORE_LOADING_ALONGSIDE
            {
                break FillTarget::L2 {
                    token,
                    claim: None,
                    snapshot,
                };
            }
            if wait == Wait::Forbidden {
                return Ok(Err(Busy));
            }
            // Most loads end before the first poll, and the fleet need not hear of those.
            if polls > 0
                && let Some(wait) = call.instance.caches.waits.behind(key)
            {
                l2.announce_wait(wait);
            }
            polls += 1;
            let pause = FIRST_POLL.saturating_mul(polls).min(SLOWEST_POLL);
            _ = timeout(pause.min(call.until_deadline(now)), claim_ended).await;
            // That was a wait for a load, not for the store.
            budget.reset(call.instance.store_timeout());
        };
        Ok(Ok(None))
    }

    /// Judges what a read that `began` then found in the slot. If that does not answer the call, it
    /// becomes the flight's stale entry, in the place of L1's.
    async fn judge_stored(
        &self,
        l2: &L2Cache<'_>,
        stored: Option<&Stored>,
        began: MonoTime,
        level: Level,
    ) -> Result<Option<UsableEntry>, Unavailable> {
        let (call, key) = (self.call, &self.call.key);
        let decoded = match stored {
            Some(stored) => {
                l2.decode(
                    Fetched {
                        key,
                        stored,
                        began,
                        call_began: call.began,
                        has_body: call.on_miss != OnMiss::Return,
                    },
                    call.reader.value_type,
                    call.floor,
                    &call.budget,
                )
                .await
            }
            None => Err(NoEntry::Outdated),
        };
        if let Err(NoEntry::DependencyGone(changed)) = &decoded {
            call.instance.caches.forget_changed_inputs(changed);
        }
        let finding = match (stored, &decoded) {
            (None, _) => MissCause::PushedOut,
            (_, Err(NoEntry::Outdated | NoEntry::DependencyGone(_))) => MissCause::Invalidated,
            _ => MissCause::FirstSeen,
        };
        let mut lookup = call.lookup();
        if level == Level::Origin {
            // Another instance has only just loaded it.
            lookup.criteria.early_refresh = EarlyRefresh::Never;
        }
        let hit = match decoded {
            Ok(entry) => {
                call.check_rules(&entry).await;
                let as_of = entry.as_of;
                lookup.judge((entry, level), Source::L2, as_of, call.now())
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
                    .is_some_and(|it| it.0.dependencies.is_some()) =>
            {
                return Ok(call.stale_until_retry(&self.flight));
            }
            Err(NoEntry::Outdated | NoEntry::DependencyGone(_)) => None,
            Err(NoEntry::Unavailable) => return Err(Unavailable),
        };
        _ = call
            .l2_finding
            .set(hit.as_ref().map_or(finding, |_| MissCause::Expired));
        Ok(match hit {
            Some(hit) if hit.needs_no_load() => {
                let result = FlightResult::found(hit.entry.clone(), level, began);
                let is_overtaken = !self.flight.finish(result, call.policy.l1);
                call.note_entry(&hit.entry, is_overtaken);
                Some(hit)
            }
            _ if !call.shares_loads() => None,
            stale => {
                self.flight
                    .replace_stale_entry(stale.map(|it| it.entry), call.policy.l1);
                call.stale_until_retry(&self.flight)
            }
        })
    }
}
