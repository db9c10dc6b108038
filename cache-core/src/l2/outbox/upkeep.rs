//! Tells L2 of the reads that keep an entry with an `idle_ttl` alive, a few times per TTL.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::client::StoreClient;
use crate::entry::IdleTimer;
use crate::runtime::TtlTime;
use crate::store::{Key, Maintenance};

/// How many reads can wait to be reported. At half of this, all are reported whether or not they are due.
const CAPACITY: usize = 32_768;
const INTERVAL: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(crate) struct Touches {
    unreported: Mutex<IndexMap<Key, Arc<IdleTimer>, foldhash::fast::RandomState>>,
    first: Notify,
}

impl Touches {
    /// The entry at `key` was read, and L2 has not heard of it.
    pub(crate) fn push(&self, key: &str, timer: &Arc<IdleTimer>, now: TtlTime) {
        let mut unreported = self.unreported.lock();
        let len = unreported.len();
        if len == CAPACITY {
            timer.report(now);
            return;
        }
        unreported.insert(Key::new(key), Arc::clone(timer));
        if len == 0 {
            self.first.notify_one();
        }
    }

    pub(super) async fn keep_sending(&self, client: &StoreClient) {
        loop {
            let idle = self.unreported.lock().is_empty();
            if idle {
                self.first.notified().await;
            }
            let due = self.take_due(client.clock.ttl_time());
            if !due.is_empty() {
                let touches = due.iter().map(|it| client.session.maintain(it));
                _ = client
                    .call(&client.background_budget(), try_join_all(touches))
                    .await;
            }
            sleep(INTERVAL).await;
        }
    }

    fn take_due(&self, now: TtlTime) -> Vec<Maintenance> {
        let mut unreported = self.unreported.lock();
        let crowded = unreported.len() >= CAPACITY / 2;
        let due = unreported.extract_if(.., |_, timer| crowded || timer.is_report_due(now));
        let reports = due.map(|(key, timer)| (key, timer.report(now)));
        reports
            .filter(|(_, ttl)| !ttl.is_zero())
            .map(|(key, ttl)| Maintenance::Touch(key, ttl))
            .collect()
    }
}
