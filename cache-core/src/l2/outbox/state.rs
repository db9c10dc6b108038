//! The outbox itself, and its operations on claims and leases.

use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, join3};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::backlog::Backlog;
use super::upkeep::Upkeep;
use crate::l2::budget::Budget;
use crate::l2::client::StoreClient;
use crate::l2::inbox::Inbox;
use crate::runtime::{Clock, MonoTime};
use crate::store::{Key, Maintenance};

/// An operation past this is dropped, which costs only time: claims lapse and leases run out.
const MAX_WAITING: usize = 16_384;

/// How many keys are checked for a huge value after reads have timed out. The reads that queued
/// behind a huge one time out after it, so the first few keys include it.
const MAX_SUSPECTS: usize = 16;

/// A release or an acknowledgement that fails is sent again after this pause. Others wait for it,
/// until the claim has lapsed or the lease has run out.
const RETRY_PAUSE: Duration = Duration::from_millis(50);
const RETRY_FOR: Duration = Duration::from_secs(3);

pub(crate) struct Outbox {
    pub(crate) backlog: Backlog,
    pub(crate) upkeep: Upkeep,
    /// Each with when it was first sent, if that failed.
    waiting: Mutex<Vec<(Maintenance, Option<MonoTime>)>>,
    for_next_tick: Mutex<Vec<Maintenance>>,
    /// The keys of reads that timed out, each with the length of the longest entry that it may have.
    suspects: Mutex<foldhash::HashMap<Key, usize>>,
    pushed: Notify,
}

impl Outbox {
    pub(crate) fn new(clock: &Clock, inbox: Arc<dyn Inbox>, replays: bool) -> Self {
        Self {
            backlog: Backlog::new(clock, inbox, replays),
            upkeep: Upkeep::default(),
            waiting: Mutex::default(),
            for_next_tick: Mutex::default(),
            suspects: Mutex::default(),
            pushed: Notify::new(),
        }
    }

    pub(crate) fn push(&self, operation: Maintenance) {
        let mut waiting = self.waiting.lock();
        if waiting.len() < MAX_WAITING {
            waiting.push((operation, None));
            self.pushed.notify_one();
        }
    }

    pub(crate) fn push_at_next_tick(&self, operation: Maintenance) {
        let mut waiting = self.for_next_tick.lock();
        if waiting.len() < MAX_WAITING {
            waiting.push(operation);
        }
    }

    /// A read of `key` has timed out: because of a huge value, or because the store is slow.
    pub(crate) fn suspect(&self, key: &Key, max_len: usize) {
        let mut suspects = self.suspects.lock();
        if suspects.len() < MAX_SUSPECTS {
            suspects.insert(key.clone(), max_len);
        }
    }

    /// For when the store has shown that it is not slow, and so can take the extra work.
    pub(crate) fn trim_suspects(&self) {
        for (key, max_len) in take(&mut *self.suspects.lock()) {
            self.push(Maintenance::Trim(key, max_len));
        }
    }

    /// Has what has gathered since the last tick sent.
    pub(crate) fn tick(&self) {
        let due = take(&mut *self.for_next_tick.lock());
        for operation in due {
            self.push(operation);
        }
        self.upkeep.tick();
    }

    /// It never ends.
    pub(crate) async fn keep_sending(&self, client: &StoreClient) {
        let operations = async {
            loop {
                self.pushed.notified().await;
                while !self.send(client).await {
                    _ = timeout(RETRY_PAUSE, self.pushed.notified()).await;
                }
            }
        };
        let backlog = self.backlog.keep_delivering(client);
        join3(backlog, operations, self.upkeep.keep_sending(client)).await;
    }

    /// For a shutdown.
    pub(crate) async fn send_all(&self, client: &StoreClient) {
        self.backlog.deliver_all(client).await;
        self.send(client).await;
    }

    /// Says whether nothing is left to send again.
    async fn send(&self, client: &StoreClient) -> bool {
        let (session, now) = (&client.session, client.clock.mono_time());
        let send = |(operation, first_sent): (Maintenance, Option<MonoTime>)| async move {
            let sent = session.maintain(&operation);
            let sent = Budget::new(client.timeout())
                .spend(client.timeout(), sent)
                .await;
            let first_sent = first_sent.unwrap_or(now);
            let is_awaited = matches!(
                operation,
                Maintenance::Release(..) | Maintenance::Acknowledge(..)
            );
            let is_repeated = is_awaited && now.since(first_sent) < RETRY_FOR;
            (is_repeated && !matches!(sent, Some(Ok(())))).then_some((operation, Some(first_sent)))
        };
        let waiting = take(&mut *self.waiting.lock());
        let failed = join_all(waiting.into_iter().map(send)).await;
        let mut waiting = self.waiting.lock();
        let room = MAX_WAITING - waiting.len();
        waiting.extend(failed.into_iter().flatten().take(room));
        waiting.is_empty()
    }
}
