//! The claims that this instance holds, so that they are renewed while their holders work.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

use super::deferred::{DeferredOp, DeferredOps};
use crate::entry::VoidFlag;
use crate::runtime::{MonoTime, PollWatchdog};
use crate::store::{InstanceId, Key, Token};

/// How long the fleet waits for a holder that has died.
pub(super) const CLAIM_TTL: Duration = Duration::from_secs(3);
const RENEW_AFTER: Duration = Duration::from_secs(1);

/// A huge batch lets its further claims lapse, rather than flood the store. They still guard its fills.
const RENEWALS_PER_HOLDER: usize = 128;

pub(super) struct Claims {
    /// Starts at the instance's random id, which keeps the tokens of instances apart.
    next_token: AtomicU64,
    held: Mutex<BTreeMap<u64, HeldClaim>>,
    deferred: Arc<DeferredOps>,
}

struct HeldClaim {
    key: Key,
    holder: Arc<PollWatchdog>,
    renewed: MonoTime,
    void: Option<VoidFlag>,
}

impl Claims {
    pub(super) fn new(id: InstanceId, deferred: Arc<DeferredOps>) -> Self {
        Self {
            next_token: AtomicU64::new(id.0),
            held: Mutex::default(),
            deferred,
        }
    }

    /// A new token, whose claim is renewed for as long as `holder` is polled. It comes before the
    /// request: one that times out or is cancelled may still be granted.
    pub(super) fn guard(
        self: &Arc<Self>,
        key: Key,
        holder: Arc<PollWatchdog>,
        now: MonoTime,
    ) -> ClaimGuard {
        let token = self.next_token.fetch_add(1, Ordering::Relaxed);
        let held = HeldClaim {
            key,
            holder,
            renewed: now,
            void: None,
        };
        self.held.lock().insert(token, held);
        ClaimGuard {
            claims: Arc::clone(self),
            token: Token(token),
        }
    }

    /// Renews the claims that are due, and releases those whose holders nobody polls or can fill nothing.
    pub(super) fn renew(&self, now: MonoTime) {
        let mut renewals = foldhash::HashMap::<_, usize>::default();
        self.held.lock().retain(|&token, held| {
            let (key, token) = (held.key.clone(), Token(token));
            if held.holder.is_abandoned(now) || held.void.as_ref().is_some_and(VoidFlag::is_set) {
                self.deferred.push(DeferredOp::Release(key, token));
                return false;
            }
            if now.since(held.renewed) >= RENEW_AFTER
                && let count = renewals.entry(Arc::as_ptr(&held.holder)).or_default()
                && *count < RENEWALS_PER_HOLDER
            {
                *count += 1;
                held.renewed = now;
                self.deferred.push(DeferredOp::Renew(key, token, CLAIM_TTL));
            }
            true
        });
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
        self.claims.held.lock().remove(&self.token.0);
    }
}

impl Drop for ClaimGuard {
    fn drop(&mut self) {
        if let Some(held) = self.claims.held.lock().remove(&self.token.0) {
            let release = DeferredOp::Release(held.key, self.token);
            self.claims.deferred.push(release);
        }
    }
}
