//! The manager's exporters.

use super::handle::CacheManager;

#[cfg(feature = "metrics")]
impl CacheManager {
    /// Gives this instance's counts to the current recorder of the `metrics` crate, version 0.24 or
    /// 0.25. Call it before each export, or leave it to
    /// [`record_metrics_every`](Self::record_metrics_every).
    ///
    /// The facade cannot take a histogram that is already counted, so each comes as its parts:
    /// the gauges `_bucket`, `_count` and `_sum`.
    pub fn record_metrics(&self) {
        // The snapshots are taken under the lock, so that they reach the recorder in order.
        let mut recorded = self.0.recorded.lock();
        recorded.record(&self.stats(), &self.health());
    }

    /// Calls [`record_metrics`](Self::record_metrics) at once and after each `period`, which is at
    /// least 10 ms. Spawn it. It holds a clone of the manager, and ends after
    /// [`shutdown`](Self::shutdown).
    pub fn record_metrics_every(
        &self,
        period: std::time::Duration,
    ) -> impl Future<Output = ()> + use<> {
        let caches = self.clone();
        async move {
            loop {
                let closed = caches.health().state() == crate::State::Closed;
                caches.record_metrics();
                if closed {
                    return;
                }
                tokio::time::sleep(period.max(std::time::Duration::from_millis(10))).await;
            }
        }
    }
}

#[cfg(feature = "prometheus")]
impl CacheManager {
    /// The media type of [`prometheus_text`](Self::prometheus_text).
    pub const PROMETHEUS_CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

    /// This instance's metrics as they are now, in the Prometheus text format. It needs no recorder
    /// or registry, and can be appended to the text of one.
    #[must_use]
    pub fn prometheus_text(&self) -> String {
        crate::telemetry::metrics::prometheus_text(&self.stats(), &self.health())
    }
}
