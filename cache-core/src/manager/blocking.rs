//! The manager, for code that is not async.

use std::future::poll_fn;
use std::pin::pin;

use tokio::task::JoinError;

use super::builder::{BuildError, CacheManagerBuilder};
use super::handle::CacheManager;
use crate::instance::Delivery;
use crate::runtime::blocking::{background_runtime, may_wait, poll_path, wait, wait_anywhere};

impl CacheManagerBuilder {
    /// [`build`](Self::build) for a program with no async code. The manager's background task lives on
    /// a thread that the library starts, and that all such managers share.
    ///
    /// It blocks until the store has answered or timed out, even if it is called from async code.
    ///
    /// ```
    /// #[cache_core::cacheable(cache = "squares")]
    /// fn square(n: u64) -> u64 {
    ///     n * n
    /// }
    ///
    /// cache_core::CacheManager::builder().build_blocking()?.install()?;
    /// assert_eq!(square(7), 49);
    /// # Ok::<_, Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for `build`, and if the system refuses the thread.
    pub fn build_blocking(mut self) -> Result<CacheManager, BuildError> {
        let runtime = background_runtime().map_err(BuildError::NoThread)?;
        self.clock = self.clock.never_paused();
        match wait_anywhere(runtime.spawn(self.build())).map_err(JoinError::try_into_panic) {
            Ok(built) => built,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            Err(Err(_)) => Err(BuildError::NoRuntime),
        }
    }
}

impl CacheManager {
    /// [`shutdown`](Self::shutdown) for code that is not async.
    ///
    /// In async code it only begins the shutdown, and gives [`Delivery::Queued`].
    #[expect(clippy::must_use_candidate, reason = "shutting down is a use")]
    pub fn shutdown_blocking(&self) -> Delivery {
        self.0.worker.stop();
        let mut ended = pin!(self.0.worker.ended());
        wait(poll_fn(|task| {
            if may_wait() {
                poll_path(ended.as_mut(), task)
            } else {
                Delivery::Queued.into()
            }
        }))
    }
}
