//! A hit that repeats an earlier one on the same thread.
//!
//! Only [`begin`](super::begin) decides that an entry may be served. It then works out until when
//! time alone cannot change that, and leaves a memo. Whatever else could change it either retires
//! the memo (an evict, a purge, a new entry, a reload) or marks one of the entry's stamps.

use std::sync::Arc;
use std::time::Duration;

use super::Request;
use super::reading::Reading;
use crate::context::Context;
use crate::entry::key::EncodedKey;
use crate::entry::{Entry, any_superseded};
use crate::instance::Binding;
use crate::l1::{CachedHit, KeyGeneration, Recalled};
use crate::runtime::{MonoTime, Now};
use crate::telemetry::Count;
use crate::write::Transaction;

/// Memos end by themselves, which makes room in a full table and empties an idle one.
const LONGEST_MEMO: Duration = Duration::from_secs(5);

/// It allocates nothing, and writes to nothing that another thread reads on a hit.
pub(crate) fn recall<'a>(request: &Request<'a>) -> Option<Recalled<'a>> {
    if !is_plain() {
        return None;
    }
    let Binding { id, cache, .. } = &**request.binding;
    let now = request.manager.instance().clock.coarse_time();
    let entry = cache.l1.recall(request.key.as_str(), *id, now)?;
    // The binding's version was compared when the memo was made.
    let reader = request.reader(entry.meaning.version);
    if any_superseded(&entry.stamps)
        || !reader.takes(&entry, request.tags.iter().map(EncodedKey::as_str))
    {
        return None;
    }
    cache.counters.add(Count::L1Hit);
    if entry.is_negative() {
        cache.counters.add(Count::NegativeHit);
    }
    Some(entry)
}

/// Whether nothing around the call has a say in its answer, or wants to hear of it.
#[inline]
fn is_plain() -> bool {
    !Context::is_in_scope() && !Transaction::is_in_scope()
}

impl Reading<'_> {
    /// Leaves a memo of a hit on `entry`, which is current up to `as_of`.
    pub(super) fn remember(
        &self,
        binding: &Binding,
        ticket: KeyGeneration,
        entry: &Arc<Entry>,
        as_of: MonoTime,
        now: Now,
    ) {
        // `idle_ttl` must see each read, and a manual clock moves while ticks do not.
        if entry.usage.is_some() || self.instance.clock.is_manual() || !is_plain() {
            return;
        }
        let untroubled = entry.life.untroubled_for(self.policy, now.ttl);
        let until = now.mono + untroubled.min(LONGEST_MEMO);
        let until = until.min(self.instance.above_floor_until(self.policy, as_of));
        let until = self.instance.clock.coarse_time_before(until);
        let memo = CachedHit::new(ticket, binding.id, until, Arc::clone(entry));
        self.cache.l1.remember(memo);
    }
}
