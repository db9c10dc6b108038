//! A slot holds at most one entry and at most one claim.

use std::time::Duration;

use bytes::Bytes;

use super::constructors::constructors;
use super::time::StoreTime;

/// An entry on its way into a slot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// The entry. It never starts with a zero byte, which leaves a store room for a prefix.
    pub bytes: Bytes,
    /// How long to keep it. A store may round up.
    pub ttl: Duration,
    /// The slot remembers this version for `ttl`, even if it is evicted, and meanwhile refuses any
    /// record with a lower one. A put that evicts instead of storing still records its version.
    /// Storing a record without a version makes the slot forget it.
    pub row_version: Option<u64>,
}

impl Record {
    /// The same record, with this [`row_version`](Self::row_version).
    #[must_use]
    pub fn with_row_version(mut self, row_version: Option<u64>) -> Self {
        self.row_version = row_version;
        self
    }
}

/// The contents of a slot as they were read. They may not be a valid entry: another program can
/// write to the store too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    /// The bytes, without the store's own prefix.
    pub bytes: Bytes,
    /// When a soft purge first marked the entry stale.
    pub purged_at: Option<StoreTime>,
    /// The slot's server may have lost writes until then, so an entry whose load began earlier is void.
    pub void_before: StoreTime,
    /// The same for a strict cache, which does not trust a replay of those writes.
    pub replayed_before: StoreTime,
}

impl Stored {
    /// How many leading bytes tell one entry from another.
    pub const FINGERPRINT_LEN: usize = 16;

    /// The leading bytes, which hold an entry's checksum.
    #[must_use]
    pub fn fingerprint(&self) -> Bytes {
        let len = self.bytes.len().min(Self::FINGERPRINT_LEN);
        self.bytes.slice(..len)
    }
}

/// Identifies one claim in the whole fleet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Token(pub u64);

/// A request for the right to store into a slot.
#[derive(Clone, Debug)]
pub struct Claim {
    /// What the holder passes to renew, release or fill the claim.
    pub token: Token,
    /// How long the claim is *live* without a renewal. After that it has *lapsed*: anyone may
    /// displace it, but its token stays for [`Claim::LINGER`] if nobody does.
    pub ttl: Duration,
    /// What the claim is for.
    pub intent: Intent,
}

impl Claim {
    /// How long a lapsed claim stays, for a holder whose thread was too busy to renew it.
    pub const LINGER: Duration = Duration::from_secs(30);
}

/// What a claim is for.
#[derive(Clone, Debug)]
pub enum Intent {
    /// A load. The first rule that applies gives the answer:
    ///
    /// 1. The slot has an entry whose fingerprint is not `seen`: [`Claimed::Found`].
    /// 2. It has a put's live claim, or is held: [`Claimed::Writing`].
    /// 3. It has another load's live claim with the same `basis`: [`Claimed::Loading`].
    /// 4. [`Claimed::Granted`], displacing any other claim.
    Load {
        /// The fingerprint of the entry that the caller has read and wants to replace.
        seen: Option<Bytes>,
        /// A hash of the stamps that the load will record. A load that began under other stamps
        /// will store nothing that this caller can use, so it is not worth waiting for.
        basis: u64,
    },
    /// A put. It is always granted, and displaces any other claim.
    Put,
}

/// The answer to a [`Claim`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claimed {
    /// The caller holds the claim.
    Granted,
    /// The slot has an entry that the caller has not seen.
    Found(Stored),
    /// A load holds the claim, under this token.
    Loading(Token),
    /// A put holds the claim, or the slot is held. No load may store.
    Writing,
}

constructors! {
    /// `bytes`, to be kept for `ttl`.
    Record::new(bytes: Bytes, ttl: Duration) { row_version: None };
    /// What was found in a slot.
    Stored::new(bytes: Bytes, purged_at: Option<StoreTime>)
        { void_before: StoreTime::default(), replayed_before: StoreTime::default() };
    /// A request for a claim.
    Claim::new(token: Token, ttl: Duration, intent: Intent);
}
