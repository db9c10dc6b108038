//! The loop of each instance: connect, wait for the slot to be free, lead.

use std::time::Duration;

use cache_core::State;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::failures::Failures;
use super::feed::Feed;
use super::leader::lead;
use super::spare::Spare;
use super::takeover::take_over;
use super::watcher::{Starter, Watcher};
use crate::error::FeedError;

/// How often an instance reads the catalog while another leads.
const MAINTENANCE_INTERVAL: Duration = Duration::from_secs(5);

/// After an error. It is longer than the others' poll, so that one of them gets the slot first.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// How long `start` waits for the feed to catch up.
const START_WAIT: Duration = Duration::from_secs(3);

/// The feed's task, which ends when this is dropped.
#[derive(Debug)]
pub(crate) struct Task(JoinHandle<()>);

impl Task {
    /// Returns once the set-up is checked, and the feed has caught up or has had time to.
    pub(crate) async fn start(feed: Feed) -> Result<Self, FeedError> {
        let runtime = tokio::runtime::Handle::try_current()
            .map_err(|_| FeedError::setup("a feed must be started inside a tokio runtime"))?;
        let ((set_up, checked), (starter, outcome)) = (oneshot::channel(), oneshot::channel());
        let task = Self(runtime.spawn(run(feed, set_up, starter)));
        let ended = |_| FeedError::setup("the feed's task ended before it had started");
        checked.await.map_err(ended)??;
        match timeout(START_WAIT, outcome).await {
            Ok(Ok(Err(error))) => Err(error),
            _ => Ok(task),
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

async fn run(feed: Feed, set_up: oneshot::Sender<Result<(), FeedError>>, starter: Starter) {
    let first = async {
        let mut watcher = Watcher::connect(&feed, Some(starter)).await?;
        watcher.set_up().await.map(|()| watcher)
    };
    let mut connected = first.await;
    _ = set_up.send(connected.as_ref().map(drop).map_err(FeedError::clone));
    if connected.is_err() {
        return;
    }
    let mut failures = Failures::default();
    loop {
        let watched = async { watch(connected?, &mut failures).await };
        match watched.await {
            Err(error) if !feed.is_closed() => feed.report.set_error(Some(&error)),
            _ => return,
        }
        sleep(RETRY_PAUSE).await;
        connected = Watcher::connect(&feed, None).await;
    }
}

/// Runs until the connection fails or the manager is shut down.
async fn watch(mut watcher: Watcher<'_>, failures: &mut Failures) -> Result<(), FeedError> {
    let (feed, mut spare, mut was_held) = (watcher.feed, Spare::default(), false);
    while !feed.is_closed() {
        // A slot may be free because the catalog has changed, so only a fresh one tells which to take.
        let has_fresh_catalog = !was_held || watcher.is_maintenance_due(MAINTENANCE_INTERVAL);
        if has_fresh_catalog {
            watcher.maintain().await?;
        }
        let status = watcher.status().await?;
        was_held = status.holder().is_some();
        if !was_held && !has_fresh_catalog {
            continue;
        }
        if was_held {
            failures.forget_early_clear();
        }
        spare.keep(&mut watcher, &status).await?;
        let (sql, slot) = (&mut watcher.sql, watcher.slot.as_ref());
        watcher.handover.answer(sql, &feed.caches, slot).await?;
        let may_lead =
            !was_held && !status.is_claimed && feed.caches.health().state() != State::Down;
        if let Some(slot) = watcher.slot.clone().filter(|_| may_lead) {
            let led = match take_over(&mut watcher, &slot, failures).await {
                Ok(Some(term)) => lead(&mut watcher, (&slot, term), &mut spare, failures).await,
                other => other.map(drop).inspect_err(|it| watcher.refuse_start(it)),
            };
            match led {
                Ok(()) if watcher.slot != Some(slot) => continue,
                Ok(()) => {}
                Err(error) => {
                    watcher.note_failure(error);
                    sleep(RETRY_PAUSE).await;
                    continue;
                }
            }
        }
        sleep(watcher.pause()).await;
    }
    Ok(())
}
