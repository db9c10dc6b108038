//! Takes a slot that nobody holds: as it stands, from its spare, or else as a new one.

use std::pin::pin;

use tokio::time::timeout;

use super::clears::{ClearQueue, Reason};
use super::failures::Failures;
use super::feed::Feed;
use super::watcher::Watcher;
use crate::error::{FeedError, code};
use crate::setup::{self, Lifespan, Slot, Status};
use crate::wire::{Confirmer, LogReader, LogStream};

/// A slot that has begun to stream to this instance.
pub(super) struct Term {
    pub(super) log: LogReader,
    pub(super) replies: Confirmer,
    /// The server process that holds the slot.
    pub(super) pid: i32,
    /// From just before the stream began.
    pub(super) status: Status,
}

/// `None` if another instance was first, or the slot is no longer the one that is needed.
pub(super) async fn take_over(
    watcher: &mut Watcher<'_>,
    slot: &Slot,
    failures: &mut Failures,
) -> Result<Option<Term>, FeedError> {
    let feed = watcher.feed;
    let mut stream = LogStream::open(&feed.server).await?;
    let (pid, sql) = (stream.pid, &mut stream.connection);
    if !setup::try_claim(sql, slot).await? {
        return Ok(None);
    }
    let found = Status::read(sql, &feed.name, Some(slot)).await?;
    if found.holder().is_some() {
        return Ok(None);
    }
    if found
        .spare
        .is_some_and(|it| failures.allow(it) && !found.holds_too_much_log(it))
    {
        // Its owner may just be dropping it.
        let is_gone = |it: &FeedError| {
            it.has_code(code::UNDEFINED_OBJECT) || it.has_code(code::NOT_IN_PREREQUISITE_STATE)
        };
        match slot.restore(sql).await {
            Err(error) if is_gone(&error) => return Ok(None),
            restored => restored?,
        }
    } else if !found.slot.is_some_and(|it| failures.allow(it)) {
        for name in found
            .idle_slots
            .iter()
            .map(String::as_str)
            .chain([slot.name()])
        {
            setup::drop_if_idle(sql, name).await?;
        }
        if !watch_during(watcher, slot, failures, slot.create(sql)).await? {
            return Ok(None);
        }
        *failures = Failures::default();
    }
    let status = Status::read(sql, &feed.name, Some(slot)).await?;
    match stream.start(slot.name(), feed.name.as_str()).await {
        Ok((log, replies)) => Ok(Some(Term {
            log,
            replies,
            pid,
            status,
        })),
        Err(error) if error.has_code(code::OBJECT_IN_USE) => Ok(None),
        Err(error) => {
            failures.note(&error, status.confirmed(), false);
            Err(error)
        }
    }
}

/// Goes on mending and reporting while `creation` waits. Gives `false` if it has been given up.
async fn watch_during(
    watcher: &mut Watcher<'_>,
    slot: &Slot,
    failures: &mut Failures,
    creation: impl Future<Output = Result<(), FeedError>>,
) -> Result<bool, FeedError> {
    let mut creation = pin!(creation);
    loop {
        if let Ok(created) = timeout(watcher.interval, &mut creation).await {
            // A service that keeps failing to start must not keep clearing its fleet.
            if created.is_err() && !watcher.is_starting() {
                clear_early(watcher.feed, slot, failures).await;
            }
            return created.map(|()| true);
        }
        clear_early(watcher.feed, slot, failures).await;
        watcher.maintain().await?;
        let status = watcher.status().await?;
        if watcher.slot.as_ref() != Some(slot) || watcher.feed.is_closed() {
            return Ok(false);
        }
        // The next attempt holds the log only from its own start.
        let is_uncapped = slot.lifespan != Lifespan::Lasting;
        if is_uncapped && status.draft.is_some_and(|it| status.holds_too_much_log(it)) {
            slot.cancel_creation(&mut watcher.sql).await?;
            return Ok(false);
        }
    }
}

/// A new slot brings its own clear. If it is not to be had at once, what a migration or a failover has
/// outdated must not wait for it.
async fn clear_early(feed: &Feed, slot: &Slot, failures: &mut Failures) {
    if failures.take_early_clear(slot) {
        let mut clears = ClearQueue::default();
        clears.waiting.add_namespace(Reason::NewSlot);
        clears.apply(feed).await;
    }
}
