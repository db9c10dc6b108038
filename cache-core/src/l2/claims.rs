//! The claims that this instance holds, so that they are renewed while their holders work.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use parking_lot::Mutex;

use super::outbox::Outbox;
use crate::entry::VoidFlag;
use crate::runtime::{MonoTime, OwnLine, PollWatchdog};
use crate::store::{InstanceId, Key, Maintenance, Token};

/// How long the fleet waits for a holder that has died.
pub(super) const CLAIM_TTL: Duration = Duration::from_secs(3);
const RENEW_AFTER: Duration = Duration::from_secs(1);

/// A huge batch lets its further claims lapse, rather than flood the store. They still guard its fills.
const RENEWALS_PER_HOLDER: usize = 128;

pub(super) struct Claims {
    /// It is random, and keeps the tokens of instances apart.
    id: InstanceId,
    held: OwnLine<Mutex<IndexMap<u64, HeldClaim, foldhash::fast::RandomState>>>,
    outbox: Arc<Outbox>,
}

struct HeldClaim {
    key: Key,
    holder: Arc<PollWatchdog>,
    renewed: MonoTime,
    void: Option<VoidFlag>,
}

impl Claims {
    pub(super) fn new(id: InstanceId, outbox: Arc<Outbox>) -> Self {
        Self {
            id,
            held: OwnLine::default(),
            outbox,
        }
    }

    /// A token to ask for the claim on `key` with. `event` is an event time that no other request has.
    pub(super) fn request<'a>(&'a self, key: &'a Key, event: MonoTime) -> ClaimRequest<'a> {
        self.request_with(key, Token(self.id.0.wrapping_add(event.0)))
    }

    pub(super) fn request_with<'a>(&'a self, key: &'a Key, token: Token) -> ClaimRequest<'a> {
        ClaimRequest {
            claims: self,
            key,
            token,
        }
    }

    /// Has the claim that `request` was granted renewed, for as long as `holder` is polled.
    pub(super) fn hold(
        self: &Arc<Self>,
        request: ClaimRequest<'_>,
        holder: Arc<PollWatchdog>,
        now: MonoTime,
    ) -> ClaimGuard {
        let held = HeldClaim {
            key: request.key.clone(),
            holder,
            renewed: now,
            void: None,
        };
        let token = request.token;
        self.held.lock().insert(token.0, held);
        request.disarm();
        ClaimGuard {
            claims: Arc::clone(self),
            token,
        }
    }

    /// Renews the claims that are due, and releases those whose holders nobody polls or can fill nothing.
    pub(super) fn renew(&self, now: MonoTime) {
        let mut renewals = foldhash::HashMap::<_, usize>::default();
        self.held.lock().retain(|&token, held| {
            let (key, token) = (held.key.clone(), Token(token));
            if held.holder.is_abandoned(now) || held.void.as_ref().is_some_and(VoidFlag::is_set) {
                self.outbox.push(Maintenance::Release(key, token));
                return false;
            }
            if now.since(held.renewed) >= RENEW_AFTER
                && let count = renewals.entry(Arc::as_ptr(&held.holder)).or_default()
                && *count < RENEWALS_PER_HOLDER
            {
                *count += 1;
                held.renewed = now;
                self.outbox.push(Maintenance::Renew(key, token, CLAIM_TTL));
            }
            true
        });
    }
}

/// A claim that is being asked for. Dropping it releases the claim, since a request that times out or
/// is cancelled may still be granted.
pub(super) struct ClaimRequest<'a> {
    claims: &'a Claims,
    key: &'a Key,
    pub(super) token: Token,
}

impl ClaimRequest<'_> {
    /// Drops it without a release.
    pub(super) fn disarm(self) {
        std::mem::forget(self);
    }
}

impl Drop for ClaimRequest<'_> {
    fn drop(&mut self) {
        let release = Maintenance::Release(self.key.clone(), self.token);
        self.claims.outbox.push(release.clone());
        // That one may overtake the request.
        self.claims.outbox.push_at_next_tick(release);
    }
}

/// Keeps a claim live. Dropping it releases the claim.
pub(crate) struct ClaimGuard {
    claims: Arc<Claims>,
    token: Token,
}

impl ClaimGuard {
    pub(crate) fn token(&self) -> Token {
        self.token
    }

    /// Has the claim released once `void` is set, so that the fleet does not wait for a lost load.
    pub(crate) fn release_when(&self, void: &VoidFlag) {
        if let Some(held) = self.claims.held.lock().get_mut(&self.token.0) {
            held.void = Some(void.clone());
        }
    }

    /// Drops the guard without a release: the store has no such claim, or is about to lose it anyway.
    pub(crate) fn disarm(self) {
        self.claims.held.lock().swap_remove(&self.token.0);
    }
}

impl Drop for ClaimGuard {
    fn drop(&mut self) {
        if let Some(held) = self.claims.held.lock().swap_remove(&self.token.0) {
            let release = Maintenance::Release(held.key, self.token);
            self.claims.outbox.push(release);
        }
    }
}
