//! The part of the contract that write-behind needs: writes that the origin does not have yet.
//!
//! A key has up to two [`Part`]s. Writes merge into the *waiting* one. A worker takes that, and it
//! becomes the *sent* one, which no write changes. A key is with one worker at a time.
//!
//! Nothing here has a TTL, or is touched by an invalidation or a new epoch. A `cache` is an escaped
//! name, as [`Key::cache`] gives it.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use super::constructors::constructors;
use super::error::StoreError;
use super::name::Key;

/// A store's pending writes. Each method is atomic.
///
/// A store with replicas answers [`Appended::Stored`] or [`Taken::Batch`] only once its successor
/// would know of that too.
#[async_trait]
pub trait PendingWrites: Send + Sync {
    /// Merges a write into the key's waiting part, under a new sequence: `bytes` replace those
    /// before, and an `amount` is added. A new key is refused if the backlog has `limit` keys.
    ///
    /// A value replaces the key's dead letter. An amount keeps it, and gives it one more attempt.
    async fn append(
        &self,
        key: &Key,
        bytes: Bytes,
        amount: Option<i64>,
        limit: u64,
    ) -> Result<Appended, StoreError>;

    /// What is pending for a key, including a dead letter.
    async fn pending(&self, key: &Key) -> Result<Pending, StoreError>;

    /// Claims a batch, either of keys that were never sent or of keys that are due again.
    ///
    /// A sent amount is given out again as it is. A sent value is replaced by a waiting one, if any.
    async fn take(&self, cache: &str, take: Take) -> Result<Taken, StoreError>;

    /// Ends the claim on each of `keys` that `token` still holds, and says how many of them have
    /// become dead letters.
    async fn settle(
        &self,
        cache: &str,
        token: u64,
        keys: &[Key],
        outcome: &Outcome,
    ) -> Result<u64, StoreError>;

    /// How much is pending.
    async fn measure(&self, cache: &str) -> Result<Backlog, StoreError>;

    /// The oldest dead letters, up to `limit` or about [`MAX_BATCH_BYTES`].
    async fn dead_letters(&self, cache: &str, limit: u64) -> Result<Vec<Item>, StoreError>;

    /// Returns up to `limit` of the oldest dead letters to the backlog, and says how many.
    async fn replay(&self, cache: &str, limit: u64) -> Result<u64, StoreError>;

    /// Drops a key's dead letter if it has this sequence, and says whether it did.
    async fn discard(&self, key: &Key, sequence: u64) -> Result<bool, StoreError>;

    /// The ways in which the store's configuration could lose pending writes, for the log. It
    /// fails if a permission is missing.
    async fn risks(&self, cache: &str) -> Result<Vec<String>, StoreError>;
}

/// A batch takes no further item once it holds this many bytes.
pub const MAX_BATCH_BYTES: usize = 16 << 20;

/// The pause before a retry doubles at most this many times.
pub const MAX_DOUBLINGS: u32 = 8;

/// The answer to [`PendingWrites::append`]. All but the first leave the store as it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Appended {
    /// The store has the write.
    Stored,
    /// The backlog is at its limit.
    Full,
    /// The sum would not fit.
    Overflow,
    /// The key has an amount pending and this is a value, or the reverse.
    OtherKind,
    /// The store is set up to evict pending writes when it is full.
    MayEvict,
}

/// One or more writes to a key, merged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    /// The sequence of the latest write. Sequences rise, even after the store has lost everything.
    pub sequence: u64,
    /// The encoded write, which the store does not interpret.
    pub bytes: Bytes,
    /// The sum of the amounts, or `None` for a value.
    pub amount: Option<i64>,
}

/// The answer to [`PendingWrites::pending`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pending {
    /// The sent part and then the waiting one, as far as they exist.
    pub parts: Vec<Part>,
    /// Changes whenever a part of any key of the cache is confirmed.
    pub confirmations: u64,
}

/// What a worker asks for.
#[derive(Clone, Copy, Debug)]
pub struct Take {
    /// The most items in the batch.
    pub limit: u64,
    /// Keys that were never sent are given out once the oldest of them has waited this long.
    pub delay: Duration,
    /// After this long the keys are due again, unless they were settled.
    pub lease: Duration,
    /// Items per second for the whole fleet, of which one second's worth can be saved up.
    pub rate: Option<u64>,
    /// Which kind of batch to give if there are both.
    pub retries_first: bool,
}

/// The answer to a [`Take`].
#[derive(Clone, Debug)]
pub enum Taken {
    /// The oldest keys of one kind, and the token of the claim on them.
    Batch(u64, Vec<Item>),
    /// Nothing may be taken for this long, unless it is written meanwhile.
    Wait(Duration),
    /// There is nothing to take.
    Empty,
}

/// A key's sent part.
#[derive(Clone, Debug)]
pub struct Item {
    /// The key that was written.
    pub key: Key,
    /// What is to reach the origin.
    pub part: Part,
    /// How often it has failed on its own: see [`Outcome::Blamed`].
    pub strikes: u64,
    /// The cause of the latest such failure.
    pub cause: String,
}

/// What became of claimed keys.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// The origin has the sent parts, so the store forgets them.
    Confirmed,
    /// They failed together. They are due at once, in batches of at most this many that hold only
    /// keys with the same limit. The smallest limit goes first, which finds a bad key soonest.
    Split(u64),
    /// This worker cannot read them, and another may. They are due again after this long, with no strike.
    Postponed(Duration),
    /// Each failed on its own. It gets a *strike*, and is sent in a batch of one from now on.
    Blamed {
        /// Why it failed, which its dead letter will show.
        cause: String,
        /// The pause after a first strike. Each further strike doubles it.
        backoff: Duration,
        /// This many strikes make a dead letter, unless a newer value is waiting.
        attempts: u64,
        /// With this many dead letters, a key stays in the backlog instead.
        limit: u64,
    },
}

/// The answer to [`PendingWrites::measure`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Backlog {
    /// Keys with a pending write, other than dead letters.
    pub keys: u64,
    /// Dead letters.
    pub dead: u64,
    /// The age of the oldest write among `keys`.
    pub age: Duration,
    /// The sequence of that write.
    pub oldest: Option<u64>,
    /// No write so far has a higher sequence.
    pub latest: u64,
}

constructors! {
    /// A part as it was read.
    Part::new(sequence: u64, bytes: Bytes, amount: Option<i64>);
    /// What a key has pending.
    Pending::new(parts: Vec<Part>, confirmations: u64);
    /// Up to `limit` items for `lease`, with new keys first, with no delay and no limit on the rate.
    Take::new(limit: u64, lease: Duration)
        { delay: Duration::ZERO, rate: None, retries_first: false };
    /// An item as it was read.
    Item::new(key: Key, part: Part, strikes: u64, cause: String);
}
