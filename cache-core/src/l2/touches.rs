//! Tells L2 of the reads that keep an entry with an `idle_ttl` alive, a few times per TTL.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::client::Link;
use crate::entry::IdleTimer;
use crate::runtime::TtlTime;
use crate::store::Key;

/// At half of this, all are reported whether or not they are due.
const CAPACITY: usize = 32_768;
const INTERVAL: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct Touches {
    unreported: Mutex<IndexMap<Key, Arc<IdleTimer>, foldhash::fast::RandomState>>,
    first: Notify,
}

impl Link {
    /// The entry at `key` was read, and L2 has not heard of it.
    pub(crate) fn touch(&self, key: &str, usage: &Arc<IdleTimer>, now: TtlTime) {
        let mut unreported = self.touches.unreported.lock();
        let len = unreported.len();
        if len == CAPACITY {
            usage.report(now);
            return;
        }
        unreported.insert(Key::new(key), Arc::clone(usage));
        if len == 0 {
            self.touches.first.notify_one();
        }
    }

    pub(crate) async fn keep_touching(&self) {
        loop {
            let idle = self.touches.unreported.lock().is_empty();
            if idle {
                self.touches.first.notified().await;
            }
            let due = self.due_touches();
            if !due.is_empty() {
                let touches = due.iter().map(|(key, ttl)| self.session.touch(key, *ttl));
                _ = self.ask(&mut self.patience(), try_join_all(touches)).await;
            }
            sleep(INTERVAL).await;
        }
    }

    fn due_touches(&self) -> Vec<(Key, Duration)> {
        let now = self.clock.ttl_time();
        let mut unreported = self.touches.unreported.lock();
        let crowded = unreported.len() >= CAPACITY / 2;
        let due = unreported.extract_if(.., |_, usage| crowded || usage.is_report_due(now));
        let reports = due.map(|(key, usage)| (key, usage.report(now)));
        reports.filter(|(_, ttl)| !ttl.is_zero()).collect()
    }
}
