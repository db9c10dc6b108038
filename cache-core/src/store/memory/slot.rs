//! The rules of one slot.

use std::time::Duration;

use super::table::Expiring;
use crate::runtime::{MonoTime, Now, TtlTime};
use crate::store::{Claim, Claimed, Intent, Record, StoreTime, Stored, Token};

#[derive(Default)]
pub(super) struct Slot {
    entry: Option<SlotEntry>,
    claim: Option<SlotClaim>,
    held_until: Option<TtlTime>,
    /// The newest row version, and until when it is remembered.
    row_version: Option<(u64, TtlTime)>,
}

struct SlotEntry {
    stored: Stored,
    expires: TtlTime,
}

pub(super) struct SlotClaim {
    token: Token,
    purpose: Purpose,
    lapses_at: MonoTime,
    /// Whether a load waits for this claim, and must hear of its end.
    pub(super) awaited: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Load { basis: u64 },
    Put,
}

impl Slot {
    pub(super) fn has_newer_row_than(&self, record: &Record) -> bool {
        let both = self.row_version.zip(record.row_version);
        both.is_some_and(|((newest, _), version)| newest > version)
    }

    pub(super) fn note_row_version(&mut self, record: &Record, now: Now) {
        if let Some(version) = record.row_version {
            self.row_version = Some((version, now.ttl + record.ttl));
        }
    }

    pub(super) fn store(&mut self, record: Record, now: Now) {
        (self.claim, self.row_version) = (None, None);
        self.note_row_version(&record, now);
        self.entry = Some(SlotEntry {
            stored: Stored::new(record.bytes, None),
            expires: now.ttl + record.ttl,
        });
    }

    pub(super) fn evict(&mut self) {
        (self.entry, self.claim) = (None, None);
    }

    pub(super) fn hold_off(&mut self, until: TtlTime) {
        self.evict();
        self.held_until = self.held_until.max(Some(until));
    }

    pub(super) fn stored(&self) -> Option<Stored> {
        self.entry.as_ref().map(|entry| entry.stored.clone())
    }

    /// Follows the rules on [`Intent`].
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
                    Some(held) if held.lapses_at <= now.mono => {}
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
        self.claim = Some(SlotClaim {
            token: claim.token,
            purpose,
            lapses_at: now.mono + claim.ttl,
            awaited: false,
        });
        Claimed::Granted
    }

    pub(super) fn renew(&mut self, token: Token, ttl: Duration, now: Now) {
        if let Some(held) = self.claim.as_mut().filter(|held| held.token == token) {
            held.lapses_at = now.mono + ttl;
        }
    }

    pub(super) fn touch(&mut self, ttl: Duration, now: Now) {
        if let Some(entry) = &mut self.entry {
            entry.expires = entry.expires.max(now.ttl + ttl);
            if let Some((_, until)) = &mut self.row_version {
                *until = entry.expires;
            }
        }
    }

    /// Removes and returns the claim, if it is `token`'s.
    pub(super) fn end_claim(&mut self, token: Token) -> Option<SlotClaim> {
        self.claim.take_if(|held| held.token == token)
    }

    pub(super) fn purge(&mut self, time: StoreTime) {
        self.claim = None;
        if let Some(entry) = &mut self.entry {
            entry.stored.purged_at.get_or_insert(time);
        }
    }
}

impl Expiring for Slot {
    fn size(&self) -> usize {
        self.entry
            .as_ref()
            .map_or(0, |entry| entry.stored.bytes.len())
    }

    fn expire(&mut self, now: Now) -> bool {
        self.entry.take_if(|entry| entry.expires <= now.ttl);
        self.claim
            .take_if(|held| held.lapses_at + Claim::LINGER <= now.mono);
        self.held_until.take_if(|until| *until <= now.ttl);
        self.row_version.take_if(|(_, until)| *until <= now.ttl);
        self.entry.is_some()
            || self.claim.is_some()
            || self.held_until.is_some()
            || self.row_version.is_some()
    }
}
