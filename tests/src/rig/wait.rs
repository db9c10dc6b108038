//! Waiting, on paused time and on real time alike.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

/// How long anything may take on a loaded machine.
const MAX_WAIT: Duration = Duration::from_secs(60);

/// That many milliseconds.
#[must_use]
pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// That many seconds.
#[must_use]
pub const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Returns once `condition` holds.
///
/// # Panics
///
/// If it does not within a minute.
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !condition().await {
        assert!(began.elapsed() < MAX_WAIT, "it never happened that {what}");
        sleep(millis(1)).await;
    }
}

/// Runs a whole test.
///
/// # Panics
///
/// If it hangs.
pub async fn in_time(test: Pin<Box<dyn Future<Output = ()>>>) {
    timeout(3 * MAX_WAIT, test).await.expect("the test hangs");
}

/// What `future` gives, and how long it took.
pub async fn timed<T>(future: impl Future<Output = T>) -> (T, Duration) {
    let began = Instant::now();
    (future.await, began.elapsed())
}

/// Runs `future` up to its first wait, and then leaves it to a task of its own.
pub async fn start<T: Send + 'static>(
    future: impl Future<Output = T> + Send + 'static,
) -> JoinHandle<T> {
    let mut future = Box::pin(tokio::task::unconstrained(future));
    match poll_fn(|context| Poll::Ready(future.as_mut().poll(context))).await {
        Poll::Ready(output) => tokio::spawn(async { output }),
        Poll::Pending => tokio::spawn(future),
    }
}
