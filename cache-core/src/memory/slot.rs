//! The rules of one slot.

use std::time::Duration;

use super::table::Perishable;
use crate::clock::{Moment, Now, Tick};
use crate::store::{Claim, Claimed, Intent, Record, StoreTime, Stored, Token};

#[derive(Default)]
pub(super) struct Slot {
    entry: Option<Kept>,
    claim: Option<Held>,
    held_until: Option<Moment>,
    /// The newest row version, and until when it is remembered.
    newest: Option<(u64, Moment)>,
}

struct Kept {
    stored: Stored,
    expires: Moment,
}

struct Held {
    token: Token,
    purpose: Purpose,
    lapses: Tick,
    /// Somebody was told to wait for this claim, or for one that it displaced.
    awaited: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Load { basis: u64 },
    Put,
}

/// A claim that its holder has given up.
pub(super) struct Ended {
    pub(super) awaited: bool,
}

impl Slot {
    /// Notes the row version of `record`, and says whether it is recent enough to be stored.
    pub(super) fn admits(&mut self, record: &Record, now: Now) -> bool {
        let Some(version) = record.row_version else {
            return true;
        };
        let outdated = self.newest.is_some_and(|(newest, _)| newest > version);
        if !outdated {
            self.newest = Some((version, now.moment + record.ttl));
        }
        !outdated
    }

    pub(super) fn store(&mut self, record: Record, now: Now) {
        self.claim = None;
        self.newest.take_if(|_| record.row_version.is_none());
        self.entry = Some(Kept {
            stored: Stored::new(record.bytes, None),
            expires: now.moment + record.ttl,
        });
    }

    pub(super) fn evict(&mut self) {
        (self.entry, self.claim) = (None, None);
    }

    pub(super) fn hold_off(&mut self, until: Moment) {
        self.evict();
        self.held_until = self.held_until.max(Some(until));
    }

    pub(super) fn stored(&self) -> Option<Stored> {
        self.entry.as_ref().map(|kept| kept.stored.clone())
    }

    pub(super) fn claim(&mut self, claim: Claim, now: Now) -> Claimed {
        let purpose = match claim.intent {
            Intent::Put => Purpose::Put,
            Intent::Load { seen, basis } => {
                let unseen = |stored: &Stored| Some(stored.fingerprint()) != seen;
                if let Some(stored) = self.stored().filter(unseen) {
                    return Claimed::Found(stored);
                }
                let purpose = Purpose::Load { basis };
                match &mut self.claim {
                    _ if self.held_until.is_some() => return Claimed::Writing,
                    Some(held) if held.lapses <= now.tick => {}
                    Some(held) if held.purpose == Purpose::Put => return Claimed::Writing,
                    Some(held) if held.purpose == purpose && held.token != claim.token => {
                        held.awaited = true;
                        return Claimed::Loading(held.token);
                    }
                    _ => {}
                }
                purpose
            }
        };
        self.claim = Some(Held {
            token: claim.token,
            purpose,
            lapses: now.tick + claim.ttl,
            awaited: self.claim.as_ref().is_some_and(|held| held.awaited),
        });
        Claimed::Granted
    }

    pub(super) fn renew(&mut self, token: Token, ttl: Duration, now: Now) {
        if let Some(held) = self.claim.as_mut().filter(|held| held.token == token) {
            held.lapses = now.tick + ttl;
        }
    }

    pub(super) fn touch(&mut self, ttl: Duration, now: Now) {
        if let Some(kept) = &mut self.entry {
            kept.expires = kept.expires.max(now.moment + ttl);
            if let Some((_, until)) = &mut self.newest {
                *until = kept.expires;
            }
        }
    }

    /// Removes the claim, if it is `token`'s.
    pub(super) fn end_claim(&mut self, token: Token) -> Option<Ended> {
        let held = self.claim.take_if(|held| held.token == token)?;
        Some(Ended {
            awaited: held.awaited,
        })
    }

    pub(super) fn purge(&mut self, time: StoreTime) {
        self.claim = None;
        if let Some(kept) = &mut self.entry {
            kept.stored.purged_at.get_or_insert(time);
        }
    }
}

impl Perishable for Slot {
    fn size(&self) -> usize {
        self.entry
            .as_ref()
            .map_or(0, |kept| kept.stored.bytes.len())
    }

    fn age(&mut self, now: Now) -> bool {
        self.entry.take_if(|kept| kept.expires <= now.moment);
        self.claim
            .take_if(|held| held.lapses + Claim::LINGER <= now.tick);
        self.held_until.take_if(|until| *until <= now.moment);
        self.newest.take_if(|(_, until)| *until <= now.moment);
        self.entry.is_some()
            || self.claim.is_some()
            || self.held_until.is_some()
            || self.newest.is_some()
    }
}
