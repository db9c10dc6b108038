//! Carries what surrounds a cached call into another task.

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
