//! Gets writes to the store: at once for a caller, or later from the backlog.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;

use super::claims::CLAIM_TTL;
use super::client::{Link, Unanswered};
use super::deferred::DeferredOp;
use super::follower::Sending;
use crate::runtime::MonoTime;
use crate::store::{Invalidation, Key, Receipt, Write};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(800);

/// With the pauses between them, these take about five seconds.
const STRIKES: u32 = 9;
const STRIKES_FOR_A_TIMEOUT: u32 = 3;

/// The failed deliveries in a row that each came after an answered heartbeat.
#[derive(Default)]
pub(super) struct Strikes {
    count: u32,
    after_beat: MonoTime,
}

impl Link {
    /// To be held from before a caller's write is sent until it has been applied locally.
    pub(crate) fn sending<'a>(&'a self, invalidations: &'a [Invalidation]) -> Sending<'a> {
        self.follower.sending(invalidations)
    }

    /// Returns once no strict instance can serve what the write replaced.
    pub(crate) async fn honour_leases(&self, receipt: &Receipt) {
        self.follower.leases.honour(receipt).await;
    }

    pub(crate) async fn keep_delivering(&self) {
        let mut pause = FIRST_PAUSE;
        loop {
            if self.backlog.len() == 0 {
                pause = FIRST_PAUSE;
                self.backlog.pushed.notified().await;
            }
            // While the breaker is open it is the heartbeat that delivers, before it closes it.
            if !self.breaker.is_closed() {
                sleep(FIRST_PAUSE).await;
            } else if !self.deliver_backlog().await {
                sleep(pause).await;
                pause = LONGEST_PAUSE.min(2 * pause);
            }
        }
    }

    /// Sends the whole backlog as one write, which keeps together what was evicted together.
    pub(crate) async fn deliver_backlog(&self) -> bool {
        let queued = self.backlog.up_to(MonoTime::MAX);
        if queued.is_empty() {
            return true;
        }
        let invalidations = queued.iter().map(|it| it.invalidation.clone()).collect();
        let write = Write::new(Vec::new(), invalidations);
        let sent = self
            .attempt(&mut self.patience(), self.session.write(&write))
            .await;
        match &sent {
            Ok(_) => {
                // Keys may have become a clear that this instance has not applied to itself yet.
                self.local.drop_covered(&write.invalidations);
                self.backlog.remove(&queued);
                *self.strikes.lock() = Strikes::default();
            }
            Err(failure) => self.strike(failure),
        }
        sent.is_ok()
    }

    /// A store that answers heartbeats may still never take the backlog: it is too large for the
    /// network, or one node of a Cluster is gone. Clears need a few bytes, and one node.
    fn strike(&self, failure: &Unanswered) {
        let (mut strikes, answered) = (self.strikes.lock(), self.last_answered_beat());
        if std::mem::replace(&mut strikes.after_beat, answered) == answered {
            return;
        }
        strikes.count += match failure {
            Unanswered::TimedOut => STRIKES_FOR_A_TIMEOUT,
            _ => 1,
        };
        if strikes.count >= STRIKES {
            strikes.count = 0;
            if self.backlog.coarsen() {
                let cause = failure.to_error();
                tracing::warn!(%cause, "the cache store does not take the backlog, so it becomes clears");
            }
        }
    }

    /// Has the entry at `key` removed if it is longer than `max_len`.
    pub(crate) fn trim(&self, key: &Key, max_len: usize) {
        self.chores.push(DeferredOp::Trim(key.clone(), max_len));
    }

    pub(crate) async fn keep_doing_chores(&self) {
        loop {
            self.chores.pushed.notified().await;
            self.do_chores().await;
        }
    }

    pub(crate) async fn do_chores(&self) {
        let perform = |chore| async move {
            match chore {
                DeferredOp::Renew(key, token) => self.session.renew(&key, token, CLAIM_TTL).await,
                DeferredOp::Release(key, token) => self.session.release(&key, token).await,
                DeferredOp::Trim(key, max_len) => self.session.trim(&key, max_len).await,
                DeferredOp::Acknowledge(writer, position) => {
                    self.session.acknowledge(writer, position).await
                }
            }
        };
        let chores = join_all(self.chores.take().into_iter().map(perform));
        let mut budget = self.budget();
        budget.spend(budget.left(), chores).await;
    }
}
