//! Flushing all that has been written so far, without waiting for the interval.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::lane::Lane;
use super::{Error, ErrorKind};
use crate::context::Context;
use crate::write::Holder;

/// How often a drain looks whether another worker has finished.
const POLL: Duration = Duration::from_millis(25);

impl Lane {
    /// Returns once every earlier write of the fleet is confirmed, or a dead letter.
    pub(super) async fn drain(&self, limit: Duration) -> Result<(), Error> {
        let drain = async {
            let mut backlog = self.measure().await?;
            let last = backlog.latest;
            while backlog.oldest.is_some_and(|oldest| oldest <= last) {
                let pause = match self.flusher() {
                    Some(flusher) => apart(flusher.round(self, Duration::ZERO)).await?,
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

/// The sink commits by itself, so it is no part of a transaction or a body that its caller is in.
fn apart<F: Future>(round: F) -> impl Future<Output = F::Output> {
    Holder::none().scope(Context::default().scope(round))
}
