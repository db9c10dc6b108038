//! Flushing all that has been written so far, without waiting for the interval.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::error::{Error, ErrorKind};
use super::flush_worker::FlushWorker;

/// How often a drain looks whether another worker has finished.
const POLL: Duration = Duration::from_millis(25);

impl FlushWorker {
    /// Returns once every earlier write of the fleet is confirmed, or a dead letter.
    pub(crate) async fn drain(&self, limit: Duration) -> Result<(), Error> {
        let drain = async {
            let mut backlog = self.measure().await?;
            let last = backlog.latest;
            while backlog.oldest.is_some_and(|oldest| oldest <= last) {
                let pause = match self.flusher() {
                    Some(flusher) => flusher.round(self, Duration::ZERO).await?,
                    None => POLL,
                };
                if !pause.is_zero() {
                    sleep(pause.min(POLL)).await;
                }
                backlog = self.measure().await?;
            }
            Ok(())
        };
        timeout(limit, drain).await.unwrap_or_else(|_| {
            let cause = "writes are still pending after `drain_timeout`";
            Err(self.error(ErrorKind::TimedOut, cause))
        })
    }
}
