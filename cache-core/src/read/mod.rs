//! The read path: L1, then the key's flight, then L2, then the origin.

mod admit;
mod batch;
mod call;
mod consult;
mod decode;
mod fill;
mod in_transaction;
mod load;
#[cfg(feature = "write-behind")]
mod pending;
mod reading;
mod running;
mod thread_cache;
mod wait;

use std::sync::Arc;

pub(crate) use batch::resolve_all;
pub(crate) use call::{Call, Resolved};
pub(crate) use load::{Instead, Load};
pub(crate) use thread_cache::recall;

use self::reading::Reading;
use crate::context::{Context, ReadMode};
use crate::entry::key::EncodedKey;
use crate::entry::{Entry, Freshness, Meaning, Owner, Reader, ValueType};
use crate::instance::Binding;
use crate::l1::L1;
use crate::manager::CacheManager;
use crate::telemetry::{Count, Level};
use crate::write::Transaction;

/// One read, as its caller states it.
pub(crate) struct Request<'a> {
    pub(crate) manager: &'a CacheManager,
    pub(crate) binding: &'a Arc<Binding>,
    pub(crate) key: &'a EncodedKey,
    pub(crate) tags: &'a [EncodedKey],
    pub(crate) value_type: ValueType,
    /// Whether the caller can express a negative entry.
    pub(crate) takes_absent: bool,
    /// Whether the caller can express a [`LoadError`](crate::LoadError). One that cannot, waits.
    pub(crate) can_fail: bool,
    pub(crate) owner: Owner,
}

impl Request<'_> {
    #[inline]
    fn reader(&self, version: u32) -> Reader {
        Reader {
            value_type: self.value_type,
            takes_absent: self.takes_absent,
            meaning: Meaning {
                owner: self.owner,
                version,
            },
        }
    }
}

pub(crate) enum Begun {
    Hit(Arc<Entry>),
    /// The key filter knows that there is no such thing.
    Absent,
    Miss(Box<Call>),
    /// The caller is to run its body, and leave the cache alone.
    Bypass,
}

/// The part of a read that needs no waiting.
pub(crate) fn begin(request: &Request<'_>) -> Begun {
    let instance = request.manager.instance();
    let cache = &*request.binding.cache;
    let ticket = cache.l1.ticket(request.key.as_str());
    let policy = request.binding.policy.load();
    let context = Context::current();
    let holder = Transaction::current();
    let now = instance.clock.now();
    let outer_floor = context.frames(instance.id).next().map(|outer| outer.floor);
    let floor = instance.floor(&policy, now.mono);
    let floor = floor.map(|floor| floor.max(outer_floor.unwrap_or_default()));
    let tags = || request.tags.iter().map(EncodedKey::as_str);
    let reading = Reading {
        instance,
        cache,
        policy: &policy,
        context: &context,
        key: request.key.as_str(),
        reader: request.reader(policy.version),
    };

    let mut due = None;
    if let Some(floor) = floor
        && !policy.bypass
        && holder.is_none()
        && context.mode == ReadMode::Cached
    {
        match reading.in_l1(L1::get, tags(), floor, now.ttl) {
            Some((entry, Freshness::Fresh, _)) if reading.is_due(&entry, now.ttl) => {
                due = Some(entry.life.times.written);
            }
            Some((entry, Freshness::Fresh, as_of)) => {
                reading.served(&entry, Level::L1, Freshness::Fresh, as_of, now.ttl);
                reading.remember(request.binding, ticket, &entry, as_of, now);
                return Begun::Hit(entry);
            }
            None if reading.is_filtered(tags(), floor) => return Begun::Absent,
            _ => {}
        }
    }
    let own_key = context
        .frames(instance.id)
        .any(|it| it.is_loading(reading.key));
    if policy.bypass || context.mode == ReadMode::Bypass || own_key || instance.is_closed() {
        cache.counters.add(Count::Bypassed);
        context.report(|| None);
        return Begun::Bypass;
    }
    context.report(|| None);
    Begun::Miss(Call::new(
        request,
        reading.reader,
        Arc::clone(&policy),
        context.clone(),
        holder,
        floor,
        due,
    ))
}
