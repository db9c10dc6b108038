//! Keeps the store from dropping what this instance uses: entries with an `idle_ttl` that are read in
//! L1, a few times per TTL, and stamps.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join, try_join_all};
use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep;

use crate::entry::{IdleTimer, Stamp};
use crate::l2::budget::Budget;
use crate::l2::client::StoreClient;
use crate::runtime::TtlTime;
use crate::store::{Key, Maintenance};

/// How many reads can wait to be reported. At half of this, all are reported whether or not they are due.
const CAPACITY: usize = 32_768;
/// The pause between batches, for as long as reads are unreported. A tick would be too late for a
/// short `idle_ttl`.
const INTERVAL: Duration = Duration::from_millis(50);

/// How many stamps with one TTL can wait, and how many are read in one request.
const MAX_STAMPS: usize = 16_384;
const STAMPS_AT_ONCE: usize = 256;

#[derive(Default)]
pub(crate) struct Upkeep {
    unreported: Mutex<IndexMap<Key, Arc<IdleTimer>, foldhash::fast::RandomState>>,
    /// By the TTL to ask for.
    rereads: Mutex<BTreeMap<Duration, Vec<Arc<Stamp>>>>,
    has_touches: Notify,
    has_rereads: Notify,
}

impl Upkeep {
    /// The entry at `key` was read, and L2 has not heard of it.
    pub(crate) fn touch(&self, key: &str, timer: &Arc<IdleTimer>, now: TtlTime) {
        let mut unreported = self.unreported.lock();
        let len = unreported.len();
        if len == CAPACITY {
            timer.report(now);
            return;
        }
        unreported.insert(Key::new(key), Arc::clone(timer));
        if len == 0 {
            self.has_touches.notify_one();
        }
    }

    /// Has `stamp` read again by the next tick, so that the store keeps it for `ttl`.
    pub(crate) fn reread(&self, stamp: &Arc<Stamp>, ttl: Duration) {
        let mut rereads = self.rereads.lock();
        let stamps = rereads.entry(ttl).or_default();
        if stamps.len() < MAX_STAMPS {
            stamps.push(Arc::clone(stamp));
        }
    }

    pub(super) fn tick(&self) {
        if !self.rereads.lock().is_empty() {
            self.has_rereads.notify_one();
        }
    }

    /// Many rereads take long on a slow store, and must not make a touch late.
    pub(super) async fn keep_sending(&self, client: &StoreClient) {
        let touches = async {
            loop {
                if self.unreported.lock().is_empty() {
                    self.has_touches.notified().await;
                }
                self.send_touches(client).await;
                sleep(INTERVAL).await;
            }
        };
        let rereads = async {
            loop {
                self.has_rereads.notified().await;
                self.send_rereads(client).await;
            }
        };
        join(touches, rereads).await;
    }

    async fn send_touches(&self, client: &StoreClient) {
        let due = self.take_due(client.clock.ttl_time());
        if !due.is_empty() {
            let touches = try_join_all(due.iter().map(|it| client.session.maintain(it)));
            _ = client.call(&client.background_budget(), touches).await;
        }
    }

    async fn send_rereads(&self, client: &StoreClient) {
        let rereads = take(&mut *self.rereads.lock());
        for (ttl, stamps) in rereads {
            for stamps in stamps.chunks(STAMPS_AT_ONCE) {
                let budget = Budget::new(client.timeout());
                _ = client.call(&budget, client.fetch_stamps(stamps, ttl)).await;
            }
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
