//! Carries what surrounds a cached call into another task or thread.

use std::fmt;

use futures_util::future::Either;

use crate::context::Context;
use crate::manager::CacheManager;

/// Makes `future` run as if it were awaited here, so that it can be spawned.
///
/// It keeps the scoped manager, the [`ReadMode`](crate::ReadMode), the
/// [`transaction`](crate::transaction), and its place in the body of a cached function, whose
/// nested reads must be as current as its own. Use it for a task that the caller waits for.
///
/// ```
/// # async fn roles(user: u64) -> Vec<String> { Vec::new() }
/// # async fn run() -> Result<(), tokio::task::JoinError> {
/// let roles = tokio::spawn(cache_core::inherit(roles(7))).await?;
/// # Ok(()) }
/// ```
pub fn inherit<F: Future>(future: F) -> impl Future<Output = F::Output> {
    let future = Context::current().scope(future);
    match CacheManager::scoped() {
        Some(manager) => Either::Left(manager.scope(future)),
        None => Either::Right(future),
    }
}

/// What [`inherit`] keeps, for plain functions on another thread.
///
/// ```
/// # fn roles(user: u64) -> Vec<String> { Vec::new() }
/// # async fn run() -> Result<(), tokio::task::JoinError> {
/// let inherited = cache_core::Inherited::current();
/// let roles = tokio::task::spawn_blocking(move || inherited.run(|| roles(7))).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Inherited {
    context: Context,
    manager: Option<CacheManager>,
}

impl Inherited {
    /// What surrounds the caller.
    #[must_use]
    pub fn current() -> Self {
        Self {
            context: Context::current(),
            manager: CacheManager::scoped(),
        }
    }

    /// Runs `work` as if it were called where this was made. Use it for a thread that the caller waits for.
    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        self.context.clone().sync_scope(|| match &self.manager {
            Some(manager) => manager.scope_blocking(work),
            None => work(),
        })
    }
}

impl fmt::Debug for Inherited {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inherited").finish_non_exhaustive()
    }
}
