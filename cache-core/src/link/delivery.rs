//! Gets writes to the store: at once for a caller, or later from the backlog.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;

use super::chores::Chore;
use super::follower::Sending;
use super::{CLAIM_TTL, Link};
use crate::clock::Tick;
use crate::store::{Invalidation, Receipt, Write};

const RETRY_INTERVAL: Duration = Duration::from_millis(100);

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
        loop {
            if self.backlog.len() == 0 {
                self.backlog.pushed.notified().await;
            }
            // While the breaker is open it is the heartbeat that delivers, before it closes it.
            if !(self.breaker.is_closed() && self.deliver_backlog().await) {
                sleep(RETRY_INTERVAL).await;
            }
        }
    }

    /// Sends the whole backlog as one write, which keeps together what was evicted together.
    pub(crate) async fn deliver_backlog(&self) -> bool {
        let queued = self.backlog.up_to(Tick::MAX);
        if queued.is_empty() {
            return true;
        }
        let invalidations = queued.iter().map(|it| it.invalidation.clone()).collect();
        let write = Write::new(Vec::new(), invalidations);
        let sent = self
            .attempt(&mut self.patience(), self.session.write(&write))
            .await;
        if sent.is_ok() {
            // An overflow became a clear that this instance has not applied to itself yet.
            for invalidation in &write.invalidations {
                self.local.drop_covered(invalidation);
            }
            self.backlog.remove(&queued);
        }
        sent.is_ok()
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
                Chore::Renew(key, token) => self.session.renew(&key, token, CLAIM_TTL).await,
                Chore::Release(key, token) => self.session.release(&key, token).await,
                Chore::Acknowledge(writer, position) => {
                    self.session.acknowledge(writer, position).await
                }
            }
        };
        let chores = join_all(self.chores.take().into_iter().map(perform));
        let mut budget = self.budget();
        budget.spend(budget.left(), chores).await;
    }
}
