//! The pending writes of one cache.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;

use crate::runtime::MonoTime;
use crate::store::behind::{
    Appended, Backlog, Item, MAX_BATCH_BYTES, MAX_DOUBLINGS, Outcome, Part, Pending, Take, Taken,
};
use crate::store::name::Key;

/// The first write of a part: its sequence, and when it came.
type Since = (u64, MonoTime);

struct Sent {
    item: Item,
    since: Since,
    /// The claim on it.
    token: Option<u64>,
    /// The largest batch that it may travel in.
    width: u64,
    /// When its claim lapses, or its pause ends.
    due: MonoTime,
}

#[derive(Default)]
pub(super) struct PendingQueue {
    waiting: BTreeMap<Key, (Part, Since)>,
    sent: BTreeMap<Key, Sent>,
    /// Keys that have only a waiting part.
    fresh: BTreeMap<Since, Key>,
    /// Keys whose sent part is to go out again.
    retries: BTreeSet<(MonoTime, Key)>,
    /// The oldest write of each key that is not dead.
    backlog: BTreeSet<Since>,
    dead: BTreeMap<Since, Key>,
    latest: u64,
    confirmations: u64,
    /// When the token bucket will be full again.
    refilled: MonoTime,
}

impl PendingQueue {
    /// From the wall clock, since the origin remembers the sequences of earlier processes.
    fn next_sequence(&mut self) -> u64 {
        let now = SystemTime::now().duration_since(UNIX_EPOCH);
        let micros = u64::try_from(now.unwrap_or_default().as_micros());
        self.latest = micros.unwrap_or_default().max(self.latest + 1);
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
        let part = Part {
            sequence,
            bytes,
            amount,
        };
        let since = since.unwrap_or((sequence, now));
        self.waiting.insert(key.clone(), (part, since));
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
        Pending {
            parts: sent.into_iter().chain(waiting).cloned().collect(),
            confirmations: self.confirmations,
        }
    }

    pub(super) fn take(&mut self, take: Take, now: MonoTime) -> Taken {
        let fresh_at = self.fresh.keys().next().map(|(_, at)| *at + take.delay);
        let retry_at = self.retries.first().map(|(due, _)| *due);
        let is_due = |at: Option<MonoTime>| at.is_some_and(|at| at <= now);
        let limit = take.limit.min(take.rate.unwrap_or(u64::MAX));
        let keys: Vec<Key> = if is_due(retry_at) && (take.retries_first || !is_due(fresh_at)) {
            self.due_again(limit, now)
        } else if is_due(fresh_at) {
            self.fresh.values().take(count(limit)).cloned().collect()
        } else {
            let next = fresh_at.into_iter().chain(retry_at).min();
            return next.map_or(Taken::Empty, |at| Taken::Wait(at.since(now)));
        };

        let cost = |items: usize| {
            let nanos = |rate| (items as u64 * 1_000_000_000).div_ceil(rate);
            Duration::from_nanos(take.rate.map_or(0, nanos))
        };
        let wait = (self.refilled + cost(keys.len())).since(now + Duration::from_secs(1));
        if !wait.is_zero() {
            return Taken::Wait(wait);
        }
        let token = self.next_sequence();
        let items = batch(
            keys.iter()
                .filter_map(|key| self.send(key, token, now + take.lease)),
        );
        self.refilled = self.refilled.max(now) + cost(items.len());
        Taken::Batch(token, items)
    }

    fn due_again(&self, limit: u64, now: MonoTime) -> Vec<Key> {
        let due = self.retries.iter().take_while(|(due, _)| *due <= now);
        let mut due = due.filter_map(|(_, key)| self.sent.get(key)).peekable();
        let width = due.peek().map_or(0, |first| first.width);
        due.take_while(|sent| sent.width == width)
            .take(count(limit.min(width)))
            .map(|sent| sent.item.key.clone())
            .collect()
    }

    fn send(&mut self, key: &Key, token: u64, until: MonoTime) -> Option<Item> {
        if let Some(sent) = self.sent.get_mut(key) {
            if sent.item.part.amount.is_none()
                && let Some((newer, _)) = self.waiting.remove(key)
            {
                sent.item.part = newer;
            }
        } else {
            let (part, since) = self.waiting.remove(key)?;
            self.fresh.remove(&since);
            let item = Item {
                key: key.clone(),
                part,
                strikes: 0,
                cause: String::new(),
            };
            let sent = Sent {
                item,
                since,
                token: None,
                width: u64::MAX,
                due: until,
            };
            self.sent.insert(key.clone(), sent);
        }
        Some(self.schedule(key, Some(token), until)?.item.clone())
    }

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
            Outcome::Split(width) => {
                sent.width = *width;
                self.schedule(key, None, MonoTime(*width).min(now));
            }
            Outcome::Blamed {
                cause,
                backoff,
                attempts,
                limit,
            } => {
                let doublings = sent.item.strikes.min(MAX_DOUBLINGS.into());
                let due = now + backoff.saturating_mul(1 << doublings);
                (sent.width, sent.item.cause) = (1, cause.clone());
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

    /// Leaves the key with its waiting part, if it has one, at that part's place in the line.
    fn forget_sent(&mut self, key: &Key) {
        if let Some(sent) = self.sent.remove(key) {
            self.retries.remove(&(sent.due, key.clone()));
            self.backlog.remove(&sent.since);
            self.dead.remove(&sent.since);
        }
        if let Some((_, since)) = self.waiting.get(key) {
            self.backlog.insert(*since);
            self.fresh.insert(*since, key.clone());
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
        let keys = self.dead.values().take(count(limit));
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
        let is_meant = |sent: &Sent| {
            sent.item.part.sequence == sequence && self.dead.contains_key(&sent.since)
        };
        let found = self.sent.get(key).is_some_and(is_meant);
        if found {
            self.forget_sent(key);
        }
        found
    }
}

fn count(limit: u64) -> usize {
    usize::try_from(limit).unwrap_or(usize::MAX)
}

/// Draws items until they are too large together, and no further.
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
