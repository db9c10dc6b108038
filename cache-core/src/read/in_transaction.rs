//! A read inside a transaction.
//!
//! It sees the transaction's own writes, and takes from the cache what those have not touched. Its
//! body may see uncommitted rows, or an old snapshot, so nobody shares its load and nothing keeps it.

use super::call::{Call, Found, Sighting};
use super::consult::Permit;
use crate::context::ReadMode;
use crate::l1::FlightResult;
use crate::runtime::MonoTime;
use crate::telemetry::Level;
use crate::write::Effect;

impl Call {
    pub(super) async fn find_secluded(self: Box<Self>) -> Found {
        if let Some(found) = self.glance().await {
            return Found::Served(self.serve(found));
        }
        let seat = self
            .cache
            .board_alone(&self.key, &self.watchdog, self.began);
        let stamps = self.watch();
        self.turn(seat, stamps, Permit::Nowhere, MonoTime::default())
    }

    /// A fresh value that needs no load: the transaction's if the call is in one, else a level's.
    pub(super) async fn glance(&self) -> Option<Sighting> {
        if self.context.mode != ReadMode::Cached {
            return None;
        }
        let Some(holder) = &self.holder else {
            return self.cached().await;
        };
        let found = match holder.effect_on(self.instance.id, &self.key) {
            Effect::None => self.cached().await?,
            Effect::Put(entry) if self.reader.takes(&entry, self.tags()) => {
                Sighting::fresh(FlightResult {
                    refused: false,
                    entry,
                    level: Level::L1,
                    began: self.began,
                })
            }
            Effect::Put(_) | Effect::Outdated => return None,
        };
        (!holder.covers(self.instance.id, &found.landing.entry)).then_some(found)
    }
}
