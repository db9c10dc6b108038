//! What is left of a call that has ended.

use std::sync::Arc;
use std::time::Duration;

use cache_core::CacheManager;
use futures_util::future::join;
use tokio::time::{Instant, sleep, sleep_until};

use super::body::Body;
use super::event::{Event, Outcome};
use super::op::Reader;

/// A failed write evicts again after the first of these, and after twice as long each time up to the last.
pub(super) const FIRST_REPEAT: Duration = Duration::from_secs(1);
pub(super) const LAST_REPEAT: Duration = Duration::from_secs(64);
const POLL: Duration = Duration::from_millis(20);

/// A load in the background holds on to its body, and a forced refresh may have queued its purge.
pub(super) async fn of_read(caches: CacheManager, reader: Reader, body: Arc<Body>) {
    while Arc::strong_count(&body) > 1 {
        sleep(POLL).await;
    }
    if reader == Reader::Refresh {
        drained(&caches).await;
    }
    body.origin.tell(Event::Closed(body.call)).await;
}

pub(super) async fn of_write(
    caches: CacheManager,
    body: Arc<Body>,
    outcome: Outcome,
    ended: Instant,
) {
    let (origin, call) = (&body.origin, body.call);
    let delivery = async || {
        drained(&caches).await;
        origin.tell(Event::Delivered(call)).await;
    };
    let first_evict = async {
        if matches!(outcome, Outcome::Queued | Outcome::Abandoned) {
            delivery().await;
        }
    };
    let late_commit = async {
        let delay = body.script.late_commit.filter(|_| body.is_uncommitted())?;
        sleep_until(ended + delay).await;
        body.commit().await;
        Some(Instant::now())
    };
    let ((), late_commit) = join(first_evict, late_commit).await;

    if !body.has_succeeded() && outcome != Outcome::Keyless {
        // The repeats count from the failure, though the call may go on to wait for leases.
        let failed = body.failed_at().unwrap_or(ended);
        origin
            .tell(Event::Uncertain(call, failed.elapsed(), ended.elapsed()))
            .await;
        // A commit is followed within about as long as it was late.
        let landed = late_commit.unwrap_or(ended);
        let followed_within = FIRST_REPEAT.max((landed - failed) * 17 / 16);
        sleep_until(landed + followed_within + origin.recorder.margin()).await;
        origin.tell(Event::Repeated(call)).await;
        delivery().await;
    }
    origin.tell(Event::Closed(call)).await;
}

async fn drained(caches: &CacheManager) {
    while caches.health().backlog() > 0 {
        sleep(POLL).await;
    }
}
