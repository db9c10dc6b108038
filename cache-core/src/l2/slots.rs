//! The operations on one key's slot in the store: get, claim, fill and release.

use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::try_join;

use super::budget::Budget;
use super::cache::{L2Cache, Unavailable};
use super::claims::{CLAIM_TTL, ClaimGuard};
use super::decode::UnreadableEntry;
use super::stamps::StampSnapshot;
use crate::entry::{LONGEST_HEADER, Stamp};
use crate::runtime::{MonoTime, PollWatchdog};
use crate::store::{Claim, Claimed, Intent, Key, LoadWait, Maintenance, Record, Stored, Token};

impl L2Cache<'_> {
    /// Reads a slot. Those of the caller's `stamps` that are not known yet share the round trip.
    pub(crate) async fn get(
        &self,
        key: &Key,
        stamps: &[Arc<Stamp>],
        floor: MonoTime,
        budget: &Budget,
    ) -> Result<Option<Stored>, Unavailable> {
        self.check_backlog(Some(key), stamps)?;
        let (read, had_time) = (self.session().read(key, None), !budget.left().is_zero());
        let is_known = self
            .known_snapshot(stamps, floor, self.clock().now())
            .is_some();
        let stamps = async {
            if is_known {
                Ok(())
            } else {
                self.fetch_snapshot(stamps).await.map(drop)
            }
        };
        let read = self
            .call("read", budget, pin!(try_join(read, stamps)))
            .await
            .map(|it| it.0);
        let found = read.as_ref().ok().map(Option::as_ref);
        self.check_size(key, found, had_time && budget.left().is_zero())?;
        read
    }

    /// Reads a slot, and does nothing about what it finds there.
    pub(crate) async fn peek(
        &self,
        key: &Key,
        budget: &Budget,
    ) -> Result<Option<Stored>, Unavailable> {
        self.check_backlog(Some(key), &[])?;
        self.call("read", budget, self.session().read(key, None))
            .await
    }

    /// Gives the slot's entry, unless that is the one whose fingerprint the caller has `seen`. Otherwise
    /// it asks for the claim of a load, which is then renewed for as long as `holder` is polled.
    /// `began` is an event time that no other request has.
    pub(crate) async fn get_or_claim(
        &self,
        (key, holder): (&Key, &Arc<PollWatchdog>),
        seen: Option<&Bytes>,
        (snapshot, began): (&StampSnapshot, MonoTime),
        budget: &Budget,
    ) -> Result<(Claimed, Option<ClaimGuard>), Unavailable> {
        self.level
            .client
            .check_available(budget)
            .map_err(|_| Unavailable)?;
        let request = self.level.claims.request(key, began);
        let (name, claim) = (seen.map_or("read", |_| "claim"), {
            let (seen, basis) = (seen.cloned(), snapshot.digest(self.policy.version));
            self.session().claim(
                key,
                Claim::new(request.token, CLAIM_TTL, Intent::Load { seen, basis }),
            )
        });
        let claimed = self.call(name, budget, claim).await;
        let found = claimed.as_ref().ok().map(|claimed| match claimed {
            Claimed::Found(stored) => Some(stored),
            _ => None,
        });
        self.check_size(key, found, budget.left().is_zero())?;
        let claimed = claimed?;
        if claimed != Claimed::Granted {
            request.disarm();
            return Ok((claimed, None));
        }
        let guard = self.level.claims.hold(request, Arc::clone(holder), began);
        Ok((claimed, Some(guard)))
    }

    /// Has a huge value of another program's removed, since it would slow every read of the key. `found`
    /// is `None` if the store did not answer.
    #[expect(clippy::option_option, reason = "the inner one is the slot's entry")]
    fn check_size(
        &self,
        key: &Key,
        found: Option<Option<&Stored>>,
        has_timed_out: bool,
    ) -> Result<(), Unavailable> {
        let max_len = self.policy.max_value_bytes.saturating_add(LONGEST_HEADER);
        match found {
            Some(Some(stored)) if stored.bytes.len() > max_len => {
                self.report_unreadable(&UnreadableEntry::TooLarge);
                self.level
                    .outbox
                    .push(Maintenance::Trim(key.clone(), max_len));
            }
            Some(_) => return Ok(()),
            None if has_timed_out => self.level.outbox.suspect(key, max_len),
            None => {}
        }
        Err(Unavailable)
    }

    /// Tells the fleet of loads here that wait for another instance's claim.
    pub(crate) fn announce_wait(&self, wait: LoadWait) {
        self.level.outbox.push(Maintenance::AnnounceWait(wait));
    }

    /// A token for a put's claim on `key`, which is renewed for as long as `holder` is polled.
    pub(crate) fn claim_guard(&self, key: &Key, holder: &Arc<PollWatchdog>) -> ClaimGuard {
        let (claims, now) = (&self.level.claims, self.clock().event_time());
        claims.hold(claims.request(key, now), Arc::clone(holder), now)
    }

    /// Takes the claim of a put, which is always granted.
    pub(crate) async fn claim_for_put(
        &self,
        key: &Key,
        token: Token,
        budget: &Budget,
    ) -> Result<(), Unavailable> {
        self.level
            .client
            .check_available(budget)
            .map_err(|_| Unavailable)?;
        let claim = self
            .session()
            .claim(key, Claim::new(token, CLAIM_TTL, Intent::Put));
        let request = self.level.claims.request_with(key, token);
        self.call("claim", budget, claim).await?;
        request.disarm();
        Ok(())
    }

    /// Gives a put's stamps, and takes its `claim` if it has one. Those that this instance knows will do:
    /// if a clear that it has not heard of has replaced one, the put leaves a miss.
    pub(crate) async fn begin_put(
        &self,
        stamps: &[Arc<Stamp>],
        claim: Option<(&Key, Token)>,
        budget: &Budget,
    ) -> Result<StampSnapshot, Unavailable> {
        let claim = async || match claim {
            Some((key, token)) => self.claim_for_put(key, token, budget).await,
            None => Ok(()),
        };
        self.check_backlog(None, stamps)?;
        if let Some(known) = self.known_snapshot(stamps, MonoTime::default(), self.clock().now()) {
            return claim().await.map(|()| known);
        }
        let snapshot = self.snapshot(stamps, MonoTime::default(), budget);
        Ok(Box::pin(try_join(snapshot, claim())).await?.0)
    }

    /// Stores `record` if `token` still has the claim, and says whether it did.
    pub(crate) async fn fill(
        &self,
        key: &Key,
        token: Token,
        record: Record,
        budget: &Budget,
    ) -> Result<bool, Unavailable> {
        self.check_backlog(Some(key), &[])?;
        self.call("fill", budget, self.session().fill(key, token, record))
            .await
    }

    pub(crate) async fn release(
        &self,
        key: &Key,
        token: Token,
        budget: &Budget,
    ) -> Result<(), Unavailable> {
        let release = Maintenance::Release(key.clone(), token);
        self.call("release", budget, self.session().maintain(&release))
            .await
    }
}
