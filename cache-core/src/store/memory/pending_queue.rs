//! The pending writes of one cache.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;

use crate::runtime::MonoTime;
use crate::store::behind::{
    Appended, Backlog, Item, MAX_BATCH_BYTES, MAX_DOUBLINGS, Outcome, Part, Pending, Take, Taken,
};
use crate::store::{Key, StoreTime};

/// The sequence and the arrival time of a part's first write. Parts are sent in this order.
type FirstWrite = (u64, MonoTime);

/// A part that a worker has taken, and the origin has not confirmed.
struct Sent {
    item: Item,
    since: FirstWrite,
    /// The token of the worker's claim, until the worker settles it.
    token: Option<u64>,
    /// The largest batch that it may be sent in.
    max_batch: u64,
    /// When it may be sent again: its claim lapses, or its pause after a failure ends.
    due: MonoTime,
}

#[derive(Default)]
pub(super) struct PendingQueue {
    waiting: BTreeMap<Key, (Part, FirstWrite)>,
    sent: BTreeMap<Key, Sent>,
    /// Keys that have only a waiting part.
    unsent: BTreeMap<FirstWrite, Key>,
    /// Keys whose sent part is to go out again.
    retries: BTreeSet<(MonoTime, Key)>,
    /// The oldest write of each key that is not dead.
    backlog: BTreeSet<FirstWrite>,
    /// The keys whose sent part is a dead letter.
    dead: BTreeMap<FirstWrite, Key>,
    /// The highest sequence so far.
    latest: u64,
    confirmations: u64,
    /// When the token bucket that enforces `Take::rate` will be full again.
    bucket_full_at: MonoTime,
}

impl PendingQueue {
    /// Sequences follow the wall clock, so that they keep rising when the process restarts.
    fn next_sequence(&mut self) -> u64 {
        let micros = StoreTime::system_now().as_nanos() / 1000;
        self.latest = micros.max(self.latest + 1);
        self.latest
    }

    pub(super) fn append(
        &mut self,
        key: &Key,
        bytes: Bytes,
        amount: Option<i64>,
        limit: u64,
        now: MonoTime,
    ) -> Appended {
        match self.pending(key).parts.first() {
            Some(part) if part.amount.is_some() != amount.is_some() => return Appended::OtherKind,
            None if self.backlog.len() as u64 >= limit => return Appended::Full,
            _ => {}
        }
        let before = self.waiting.get(key);
        let since = before.map(|(_, since)| *since);
        let sum = before.and_then(|(part, _)| part.amount).unwrap_or(0);
        let amount = match amount.map(|amount| amount.checked_add(sum)) {
            Some(None) => return Appended::Overflow,
            sum => sum.flatten(),
        };
        let sequence = self.next_sequence();
        let part = Part::new(sequence, bytes, amount);
        let since = since.unwrap_or((sequence, now));
        self.waiting.insert(key.clone(), (part, since));
        // The write waits behind a live sent part. On a dead letter, an amount brings one more
        // attempt and a value replaces it.
        match self.sent.get(key) {
            Some(sent) if !self.dead.contains_key(&sent.since) => {}
            Some(sent) if amount.is_some() => _ = self.retries.insert((sent.due, key.clone())),
            _ => self.forget_sent(key),
        }
        Appended::Stored
    }

    pub(super) fn pending(&self, key: &Key) -> Pending {
        let sent = self.sent.get(key).map(|sent| &sent.item.part);
        let waiting = self.waiting.get(key).map(|(part, _)| part);
        let parts = sent.into_iter().chain(waiting).cloned().collect();
        Pending::new(parts, self.confirmations)
    }

    pub(super) fn take(&mut self, take: Take, now: MonoTime) -> Taken {
        let unsent_at = self.unsent.keys().next().map(|(_, at)| *at + take.delay);
        let retry_at = self.retries.first().map(|(due, _)| *due);
        let is_due = |at: Option<MonoTime>| at.is_some_and(|at| at <= now);
        let limit = take.limit.min(take.rate.unwrap_or(u64::MAX));
        let keys: Vec<Key> = if is_due(retry_at) && (take.retries_first || !is_due(unsent_at)) {
            self.due_again(limit, now)
        } else if is_due(unsent_at) {
            let oldest = self.unsent.values().take(to_usize(limit));
            oldest.cloned().collect()
        } else {
            let next = unsent_at.into_iter().chain(retry_at).min();
            return next.map_or(Taken::Empty, |at| Taken::Wait(at.since(now)));
        };

        let cost = |items: usize| {
            let nanos = |rate| (items as u64 * 1_000_000_000).div_ceil(rate);
            Duration::from_nanos(take.rate.map_or(0, nanos))
        };
        let wait = (self.bucket_full_at + cost(keys.len())).since(now + Duration::from_secs(1));
        if !wait.is_zero() {
            return Taken::Wait(wait);
        }
        let token = self.next_sequence();
        let until = now + take.lease;
        let items = batch(keys.iter().filter_map(|key| self.send(key, token, until)));
        self.bucket_full_at = self.bucket_full_at.max(now) + cost(items.len());
        Taken::Batch(token, items)
    }

    /// The next batch of retries: keys that are due, and have the same `max_batch` as the first.
    fn due_again(&self, limit: u64, now: MonoTime) -> Vec<Key> {
        let due = self.retries.iter().take_while(|(due, _)| *due <= now);
        let mut due = due.filter_map(|(_, key)| self.sent.get(key)).peekable();
        let max_batch = due.peek().map_or(0, |first| first.max_batch);
        due.take_while(|sent| sent.max_batch == max_batch)
            .take(to_usize(limit.min(max_batch)))
            .map(|sent| sent.item.key.clone())
            .collect()
    }

    /// Claims a key for `token`. Its waiting part becomes the sent one, unless an amount was sent.
    fn send(&mut self, key: &Key, token: u64, until: MonoTime) -> Option<Item> {
        if let Some(sent) = self.sent.get_mut(key) {
            if sent.item.part.amount.is_none()
                && let Some((newer, _)) = self.waiting.remove(key)
            {
                sent.item.part = newer;
            }
        } else {
            let (part, since) = self.waiting.remove(key)?;
            self.unsent.remove(&since);
            let sent = Sent {
                item: Item::new(key.clone(), part, 0, String::new()),
                since,
                token: None,
                max_batch: u64::MAX,
                due: until,
            };
            self.sent.insert(key.clone(), sent);
        }
        Some(self.schedule(key, Some(token), until)?.item.clone())
    }

    /// Sets who holds a key's sent part, and when it is due again.
    fn schedule(&mut self, key: &Key, token: Option<u64>, due: MonoTime) -> Option<&mut Sent> {
        let sent = self.sent.get_mut(key)?;
        self.retries.remove(&(sent.due, key.clone()));
        self.retries.insert((due, key.clone()));
        (sent.token, sent.due) = (token, due);
        Some(sent)
    }

    /// Says whether the key has become a dead letter.
    pub(super) fn settle(
        &mut self,
        key: &Key,
        token: u64,
        outcome: &Outcome,
        now: MonoTime,
    ) -> bool {
        let Some(sent) = self.sent.get_mut(key).filter(|it| it.token == Some(token)) else {
            return false;
        };
        match outcome {
            Outcome::Confirmed => {
                self.confirmations += 1;
                self.forget_sent(key);
            }
            Outcome::Split(max_batch) => {
                sent.max_batch = *max_batch;
                // A time in the past that grows with the limit, so the smallest batches go first.
                self.schedule(key, None, MonoTime(*max_batch).min(now));
            }
            Outcome::Postponed(pause) => _ = self.schedule(key, None, now + *pause),
            Outcome::Blamed {
                cause,
                backoff,
                attempts,
                limit,
            } => {
                let doublings = sent.item.strikes.min(MAX_DOUBLINGS.into());
                let due = now + backoff.saturating_mul(1 << doublings);
                (sent.max_batch, sent.item.cause) = (1, cause.clone());
                sent.item.strikes += 1;
                let replaced = sent.item.part.amount.is_none() && self.waiting.contains_key(key);
                let (since, exhausted) = (sent.since, sent.item.strikes >= *attempts && !replaced);
                self.schedule(key, None, due);
                if self.dead.contains_key(&since)
                    || (exhausted && (self.dead.len() as u64) < *limit)
                {
                    self.retries.remove(&(due, key.clone()));
                    self.backlog.remove(&since);
                    return self.dead.insert(since, key.clone()).is_none();
                }
            }
        }
        false
    }

    /// Drops a key's sent part. Its waiting part, if any, is queued by the time of its first write.
    fn forget_sent(&mut self, key: &Key) {
        if let Some(sent) = self.sent.remove(key) {
            self.retries.remove(&(sent.due, key.clone()));
            self.backlog.remove(&sent.since);
            self.dead.remove(&sent.since);
        }
        if let Some((_, since)) = self.waiting.get(key) {
            self.backlog.insert(*since);
            self.unsent.insert(*since, key.clone());
        }
    }

    pub(super) fn measure(&self, now: MonoTime) -> Backlog {
        let oldest = self.backlog.first();
        Backlog {
            keys: self.backlog.len() as u64,
            dead: self.dead.len() as u64,
            age: oldest.map_or(Duration::ZERO, |(_, at)| now.since(*at)),
            oldest: oldest.map(|(sequence, _)| *sequence),
            latest: self.latest,
        }
    }

    pub(super) fn dead_letters(&self, limit: u64) -> Vec<Item> {
        let keys = self.dead.values().take(to_usize(limit));
        batch(keys.filter_map(|key| Some(self.sent.get(key)?.item.clone())))
    }

    /// Returns the oldest dead letter to the backlog, if there is one.
    pub(super) fn replay(&mut self, now: MonoTime) -> Option<()> {
        let (since, key) = self.dead.pop_first()?;
        self.backlog.insert(since);
        let sent = self.sent.get_mut(&key)?;
        sent.item.strikes = 0;
        if sent.token.is_none() {
            self.schedule(&key, None, now);
        }
        Some(())
    }

    pub(super) fn discard(&mut self, key: &Key, sequence: u64) -> bool {
        let matches = |sent: &Sent| {
            sent.item.part.sequence == sequence && self.dead.contains_key(&sent.since)
        };
        let found = self.sent.get(key).is_some_and(matches);
        if found {
            self.forget_sent(key);
        }
        found
    }
}

fn to_usize(limit: u64) -> usize {
    usize::try_from(limit).unwrap_or(usize::MAX)
}

/// Collects up to `MAX_BATCH_BYTES`. It reads no item beyond that, since reading one may claim it.
fn batch(items: impl Iterator<Item = Item>) -> Vec<Item> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    for item in items {
        bytes += item.part.bytes.len();
        batch.push(item);
        if bytes >= MAX_BATCH_BYTES {
            break;
        }
    }
    batch
}
