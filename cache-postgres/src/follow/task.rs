//! The loop of each instance: connect, wait for the slot to be free, lead.

use std::time::Duration;

use cache_core::{FeedHealth, State};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::feed::Feed;
use super::handover::LeaderHandover;
use super::leader;
use super::watcher::{Observed, POLL_INTERVAL, Watcher};
use crate::error::FeedError;
use crate::wire::Lsn;

/// How often an instance that does not lead reads the catalog.
const MAINTENANCE_INTERVAL: Duration = Duration::from_secs(5);

/// After an error. It is longer than the others' poll, so that one of them gets the slot first.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// How long `start` waits for the clear that its set-up has asked for.
const CLEAR_WAIT: Duration = Duration::from_secs(5);

type SetupResult = Result<Option<Lsn>, FeedError>;

/// The feed's task, which ends when this is dropped.
#[derive(Debug)]
pub(crate) struct Task(JoinHandle<()>);

impl Task {
    /// Returns once the set-up is checked and complete.
    pub(crate) async fn start(feed: Feed) -> Result<Self, FeedError> {
        let runtime = tokio::runtime::Handle::try_current()
            .map_err(|_| FeedError::setup("a feed must be started inside a tokio runtime"))?;
        let (observed, caches) = (Observed::default(), feed.caches.clone());
        let mut confirmed = observed.confirmed.subscribe();
        let (set_up, result) = oneshot::channel();
        let task = Self(runtime.spawn(run(feed, observed, set_up)));
        let ended = |_| FeedError::setup("the feed's task ended before it had started");
        if let Some(position) = result.await.map_err(ended)?? {
            // Only so that what the caller caches next stays cached. The clear is made in any case.
            _ = timeout(CLEAR_WAIT, confirmed.wait_for(|it| *it >= position)).await;
        }
        let is_behind = || caches.health().feeds().iter().any(FeedHealth::is_behind);
        _ = timeout(CLEAR_WAIT, async {
            while is_behind() {
                sleep(POLL_INTERVAL / 10).await;
            }
        })
        .await;
        Ok(task)
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

async fn run(feed: Feed, mut observed: Observed, set_up: oneshot::Sender<SetupResult>) {
    let mut set_up = Some(set_up);
    while let Err(error) = session(&feed, &mut observed, &mut set_up).await {
        if let Some(caller) = set_up.take() {
            _ = caller.send(Err(error));
            return;
        }
        feed.report.set_error(Some(&error));
        sleep(RETRY_PAUSE).await;
    }
}

/// Runs until the connection fails or the manager is shut down.
async fn session(
    feed: &Feed,
    observed: &mut Observed,
    set_up: &mut Option<oneshot::Sender<SetupResult>>,
) -> Result<(), FeedError> {
    if feed.caches.health().state() == State::Closed && set_up.is_none() {
        return Ok(());
    }
    let mut watcher = Watcher::connect(feed, observed).await?;
    if set_up.is_some() {
        let position = watcher.set_up().await?;
        _ = set_up.take().map(|caller| caller.send(Ok(position)));
    }
    let mut handover = LeaderHandover::default();
    loop {
        let state = feed.caches.health().state();
        if state == State::Closed {
            return Ok(());
        }
        let is_held = watcher.status().await?.holder().is_some();
        let may_lead = !is_held && state != State::Down;
        if may_lead || watcher.is_maintenance_due(MAINTENANCE_INTERVAL) {
            watcher.maintain().await?;
        }
        if is_held {
            handover.note_other_leader();
            watcher.leave_repartitioned_to_the_leader();
        }
        if may_lead && !handover.should_yield(watcher.catalog()) {
            leader::lead(&mut watcher, &mut handover).await?;
        }
        sleep(POLL_INTERVAL).await;
    }
}
