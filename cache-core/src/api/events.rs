//! Invalidations that come from a stream: domain events, or a database's change log.

use futures_util::{Stream, StreamExt};

use super::invalidate::Invalidate;
use crate::instance::Delivery;
use crate::manager::CacheManager;
use crate::write;
use crate::write::{When, WritePlan};

/// Leaves room for dozens of targets per event in one message.
const BATCH: usize = 256;

impl CacheManager {
    /// Applies what `describe` lists for each event. Events that are ready together, up to 256, travel
    /// as one message, and none waits for another. An event that comes twice does no harm.
    ///
    /// The result must be polled. It gives each batch once it is in force here, which is the time to
    /// acknowledge those that are [`Delivery::Applied`].
    ///
    /// ```
    /// use futures_util::{Stream, StreamExt};
    ///
    /// async fn follow(caches: cache_core::CacheManager, changed: impl Stream<Item = u64>) {
    ///     let batches = caches.invalidate_from(changed, |id, evict| evict.key("products", id));
    ///     batches.for_each(async |(ids, _)| println!("{} evicted", ids.len())).await;
    /// }
    /// ```
    pub fn invalidate_from<S, D>(
        &self,
        events: S,
        mut describe: D,
    ) -> impl Stream<Item = (Vec<S::Item>, Delivery)> + use<S, D>
    where
        S: Stream,
        D: FnMut(&S::Item, Invalidate) -> Invalidate,
    {
        let manager = self.clone();
        events.ready_chunks(BATCH).then(move |batch| {
            let mut plan = WritePlan::new(manager.instance());
            plan.note_earlier_commit();
            for event in &batch {
                let invalidations = describe(event, manager.invalidate()).invalidations();
                invalidations.for_each(|it| plan.invalidate(it, When::After));
            }
            let delivery = write::apply(plan);
            async move { (batch, delivery.await) }
        })
    }
}
