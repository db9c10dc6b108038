//! What `with_info` is told of a read.

use std::time::{Duration, UNIX_EPOCH};

use crate::entry::Entry;
use crate::instance::CacheView;
use crate::runtime::{MonoTime, TtlTime};
use crate::store::StoreTime;
use crate::telemetry::{Level, ReadInfo};

pub(super) fn info(
    view: CacheView<'_>,
    entry: &Entry,
    level: Level,
    stale: bool,
    now: TtlTime,
) -> ReadInfo {
    let (lifetime, policy) = (&entry.lifetime, view.policy);
    let window = |it: Option<Duration>| it.filter(|_| !entry.is_negative()).unwrap_or_default();
    // Until the store has answered a heartbeat, its time of day is not known.
    let is_undated = view.l2().is_some() && view.instance.confirmed() == MonoTime::default();
    let today = match view.l2().filter(|_| !is_undated) {
        Some(l2) => l2.store_time(now),
        None => StoreTime::system_now(),
    };
    let written = lifetime.written_on(today.since(StoreTime::default()), now);
    let fresh_for = (!stale).then(|| lifetime.fresh_for(policy, now));
    ReadInfo {
        level,
        age: lifetime.age(now),
        fresh_for: fresh_for.unwrap_or_default(),
        stale,
        stale_for: lifetime.stale_for(policy, now),
        stale_while_revalidate: window(policy.stale_while_revalidate),
        stale_if_error: window(policy.stale_if_error),
        loaded_at: UNIX_EPOCH + written,
        stored: true,
    }
}
