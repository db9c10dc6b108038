//! The spare: a recent copy of a temporary slot, from which the next leader goes on without a clear.
//!
//! One instance that does not lead owns it, so it outlives the leader but never the fleet.

use std::time::{Duration, Instant};

use super::watcher::Watcher;
use crate::error::FeedError;
use crate::setup::{self, Lifespan, Slot, Status};

/// How often it is copied anew. The next leader repeats the invalidations since then.
const REFRESH_INTERVAL: Duration = Duration::from_secs(1);

/// After a copy has failed, as when the server has no free slot.
const RETRY_INTERVAL: Duration = Duration::from_secs(3);

/// It belongs to one connection.
#[derive(Default)]
pub(super) struct Spare {
    /// The slot that the connection has copied. Any error on it also drops the copy.
    of: Option<Slot>,
    next_copy: Option<Instant>,
}

impl Spare {
    /// For an instance that does not lead: takes the spare if nobody has it, and keeps it recent.
    pub(super) async fn keep(
        &mut self,
        watcher: &mut Watcher<'_>,
        status: &Status,
    ) -> Result<(), FeedError> {
        let own = status.spare.filter(|it| it.is_own);
        if self.of != watcher.slot || own.is_some_and(|it| status.holds_too_much_log(it)) {
            self.release(watcher).await?;
        }
        let is_wanted =
            status.spare.is_none() || own.is_some_and(|it| it.confirmed() < status.confirmed());
        if is_wanted
            && status.holder().is_some()
            && self.next_copy.is_none_or(|it| it <= Instant::now())
        {
            self.copy(watcher).await?;
        }
        Ok(())
    }

    /// Makes the spare, unless another instance has it.
    pub(super) async fn copy(&mut self, watcher: &mut Watcher<'_>) -> Result<(), FeedError> {
        let Some(slot) = watcher
            .slot
            .as_ref()
            .filter(|it| it.lifespan == Lifespan::Fleet)
        else {
            return Ok(());
        };
        let copied = slot.make_spare(&mut watcher.sql).await;
        self.of = copied.is_ok().then(|| slot.clone());
        let pause = if copied.is_ok() {
            REFRESH_INTERVAL
        } else {
            RETRY_INTERVAL
        };
        self.next_copy = Some(Instant::now() + pause);
        copied.or_else(FeedError::if_connection_lost)
    }

    pub(super) async fn release(&mut self, watcher: &mut Watcher<'_>) -> Result<(), FeedError> {
        match self.of.take() {
            Some(_) => setup::drop_own_slots(&mut watcher.sql).await,
            None => Ok(()),
        }
    }
}
