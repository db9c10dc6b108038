//! The claims that this instance holds, so that they are renewed while their holders work.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;

use super::chores::{Chore, Chores};
use crate::attention::Attention;
use crate::clock::Tick;
use crate::store::{InstanceId, Key, Token};

/// How long the fleet waits for a holder that has died.
pub(crate) const CLAIM_TTL: Duration = Duration::from_secs(3);
const RENEW_AFTER: Duration = Duration::from_secs(1);

pub(super) struct Claims {
    /// Starts at the instance's random id, which keeps the tokens of instances apart.
    next_token: AtomicU64,
    held: Mutex<BTreeMap<u64, Held>>,
    chores: Arc<Chores>,
}

struct Held {
    key: Key,
    holder: Arc<Attention>,
    renewed: Tick,
}

impl Claims {
    pub(super) fn new(id: InstanceId, chores: Arc<Chores>) -> Self {
        Self {
            next_token: AtomicU64::new(id.0),
            held: Mutex::default(),
            chores,
        }
    }

    /// Comes before the request: one that times out or is cancelled may still be granted.
    pub(super) fn hold(self: &Arc<Self>, key: Key, holder: Arc<Attention>, now: Tick) -> Hold {
        let token = self.next_token.fetch_add(1, Ordering::Relaxed);
        let held = Held {
            key,
            holder,
            renewed: now,
        };
        self.held.lock().insert(token, held);
        Hold {
            claims: Arc::clone(self),
            token: Token(token),
        }
    }

    /// Renews the claims that are due, and releases those whose holders nobody polls.
    pub(super) fn keep(&self, now: Tick) {
        self.held.lock().retain(|&token, held| {
            let (key, token) = (held.key.clone(), Token(token));
            if held.holder.is_lost(now) {
                self.chores.push(Chore::Release(key, token));
                return false;
            }
            if now.since(held.renewed) >= RENEW_AFTER {
                held.renewed = now;
                self.chores.push(Chore::Renew(key, token));
            }
            true
        });
    }
}

/// Keeps a claim live. Dropping it releases the claim.
pub(crate) struct Hold {
    claims: Arc<Claims>,
    token: Token,
}

impl Hold {
    pub(crate) fn token(&self) -> Token {
        self.token
    }

    /// The store has no such claim, or is about to lose it anyway.
    pub(crate) fn forget(self) {
        self.claims.held.lock().remove(&self.token.0);
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if let Some(held) = self.claims.held.lock().remove(&self.token.0) {
            let release = Chore::Release(held.key, self.token);
            self.claims.chores.push(release);
        }
    }
}
