//! The read path: L1, then the key's flight, then L2, then the origin.

mod call;
mod consult;
mod decode;
mod load;
mod wait;

use std::sync::Arc;

pub(crate) use call::{Call, Resolved};
pub(crate) use load::Load;

use crate::binding::Binding;
use crate::entry::{Entry, Owner, Reader};
use crate::key::Encoded;
use crate::local::Source;
use crate::manager::CacheManager;
use crate::nest::Frame;
use crate::stats::Count;
use crate::value::ValueType;

/// One read, as its caller states it.
pub(crate) struct Request<'a> {
    pub(crate) manager: &'a CacheManager,
    pub(crate) binding: &'a Arc<Binding>,
    pub(crate) key: &'a Encoded,
    pub(crate) tags: &'a [Encoded],
    pub(crate) value_type: ValueType,
    /// Whether the caller can express a negative entry.
    pub(crate) takes_absent: bool,
    pub(crate) owner: Owner,
}

pub(crate) enum Begun {
    Hit(Arc<Entry>),
    Miss(Box<Call>),
    /// The caller is to run its body, and leave the cache alone.
    Bypass,
}

/// The part of a read that needs no waiting. A hit allocates nothing.
pub(crate) fn begin(request: &Request<'_>) -> Begun {
    let instance = request.manager.instance();
    let cache = &request.binding.cache;
    let policy = request.binding.policy.load();
    let reader = Reader {
        value_type: request.value_type,
        takes_absent: request.takes_absent,
        owner: request.owner,
    };
    let key = request.key.as_str();
    let now = instance.clock.now();
    let outer = Frame::current(instance.id);
    let floor = instance.floor(&policy, now.tick);
    let floor = floor.map(|floor| outer.as_ref().map_or(floor, |outer| outer.floor.max(floor)));

    if let Some(floor) = floor
        && let Some((entry, as_of)) =
            call::from_l1(instance, cache, &policy, key, floor, now.moment)
        && reader.takes(&entry, request.tags.iter().map(Encoded::as_str))
    {
        call::count_served(cache, &entry, Source::L1);
        if let Some(outer) = outer {
            outer.used(as_of);
        }
        return Begun::Hit(entry);
    }
    if policy.bypass || instance.is_closed() || outer.as_ref().is_some_and(|it| it.is_loading(key))
    {
        cache.counters.add(Count::Bypassed);
        return Begun::Bypass;
    }
    Begun::Miss(Call::new(
        request,
        reader,
        Arc::clone(&policy),
        floor,
        outer,
    ))
}
