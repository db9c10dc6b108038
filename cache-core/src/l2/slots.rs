//! The operations on one key's slot in the store: get, claim, fill and release.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::{OptionFuture, try_join};

use super::budget::Budget;
use super::cache::{L2Cache, Unavailable};
use super::claims::{CLAIM_TTL, ClaimGuard};
use super::decode::UnreadableEntry;
use super::deferred::DeferredOp;
use super::stamps::StampSnapshot;
use crate::entry::{LONGEST_HEADER, Stamp};
use crate::runtime::{MonoTime, PollWatchdog};
use crate::store::{Claim, Claimed, Intent, Key, LoadWait, Record, Stored, Token};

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
        let (read, had_time) = (self.session().read(key), !budget.left().is_zero());
        let read = if self.should_fetch(stamps, floor) {
            let both = self.call("read", budget, try_join(read, self.fetch_snapshot(stamps)));
            Box::pin(both).await.map(|(stored, _)| stored)
        } else {
            self.call("read", budget, read).await
        };
        // A huge value of somebody else's would slow every read and claim of the key.
        let max_len = self.policy.max_value_bytes.saturating_add(LONGEST_HEADER);
        let deferred = &self.level.deferred;
        match &read {
            Ok(Some(stored)) if stored.bytes.len() > max_len => {
                self.report_unreadable(&UnreadableEntry::TooLarge);
                deferred.push(DeferredOp::Trim(key.clone(), max_len));
            }
            Err(Unavailable) if had_time && budget.left().is_zero() => {
                deferred.suspect(key, max_len);
            }
            _ => return read,
        }
        Err(Unavailable)
    }

    /// Reads a slot, and does nothing about what it finds there.
    pub(crate) async fn peek(
        &self,
        key: &Key,
        budget: &Budget,
    ) -> Result<Option<Stored>, Unavailable> {
        self.check_backlog(Some(key), &[])?;
        self.call("read", budget, self.session().read(key)).await
    }

    /// A token for a claim on `key`, which is renewed for as long as `holder` is polled.
    pub(crate) fn claim_guard(&self, key: &Key, holder: &Arc<PollWatchdog>) -> ClaimGuard {
        self.level
            .claims
            .guard(key.clone(), Arc::clone(holder), self.clock().mono_time())
    }

    /// Asks for the claim of a load that is to replace the entry whose fingerprint it has `seen`.
    pub(crate) async fn claim_for_load(
        &self,
        key: &Key,
        token: Token,
        seen: Option<Bytes>,
        snapshot: &StampSnapshot,
        budget: &Budget,
    ) -> Result<Claimed, Unavailable> {
        let basis = snapshot.digest(self.policy.version);
        let claim = Claim::new(token, CLAIM_TTL, Intent::Load { seen, basis });
        self.call("claim", budget, self.session().claim(key, claim))
            .await
    }

    /// Tells the fleet of loads here that wait for another instance's claim.
    pub(crate) fn announce_wait(&self, wait: LoadWait) {
        self.level.deferred.push(DeferredOp::AnnounceWait(wait));
    }

    /// Takes the claim of a put, which is always granted.
    pub(crate) async fn claim_for_put(
        &self,
        key: &Key,
        token: Token,
        budget: &Budget,
    ) -> Result<(), Unavailable> {
        let claim = self
            .session()
            .claim(key, Claim::new(token, CLAIM_TTL, Intent::Put));
        self.call("claim", budget, claim).await.map(drop)
    }

    /// Fetches a put's stamps, and takes its `claim` in the same round trip if it has one. What this
    /// instance knows of them will not do: the put must survive a clear that came just before it.
    pub(crate) async fn begin_put(
        &self,
        stamps: &[Arc<Stamp>],
        claim: Option<(&Key, Token)>,
        budget: &Budget,
    ) -> Result<StampSnapshot, Unavailable> {
        let claim = claim.map(|(key, token)| {
            self.session()
                .claim(key, Claim::new(token, CLAIM_TTL, Intent::Put))
        });
        let claim = async { OptionFuture::from(claim).await.transpose() };
        let both = try_join(self.fetch_snapshot(stamps), claim);
        Ok(self.call("claim", budget, both).await?.0)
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
        self.call("release", budget, self.session().release(key, token))
            .await
    }
}
