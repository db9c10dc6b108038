//! What a read tells the bodies of the cached functions that it is inside.

use std::sync::atomic::Ordering::Relaxed;

use super::request::Request;
use crate::context::{Context, ReadMode};
use crate::entry::key::EncodedKey;
use crate::entry::{Entry, groups};
use crate::instance::{CacheView, Instance};
use crate::runtime::MonoTime;
use crate::store::Key;

/// Whether a body around the caller follows its nested reads. The caller then follows its own.
#[inline]
pub(super) fn is_followed(context: &Context, instance: &Instance) -> bool {
    let mut frames = context.frames_that_use_a_read(instance.id);
    frames.any(|it| it.collector.is_some())
}

/// Comes first in a read, and says whether that [is followed](is_followed).
#[inline]
pub(super) fn begin(request: &Request<'_>, context: &Context) -> bool {
    context.note_read_on(request.instance.id);
    let mut is_followed = false;
    for frame in context.frames_that_use_a_read(request.instance.id) {
        frame.note_nested_read();
        is_followed |= frame.collector.is_some();
    }
    if is_followed && !request.binding.is_nested.load(Relaxed) {
        request.binding.is_nested.store(true, Relaxed);
    }
    // A refresh purges its key first, which must not void the bodies. It announces itself after that.
    if is_followed && context.mode != ReadMode::Refresh {
        announce_request(request, context);
    }
    is_followed
}

pub(super) fn announce_request(request: &Request<'_>, context: &Context) {
    let Request {
        instance, binding, ..
    } = request;
    if is_followed(context, instance) {
        let bound = binding.bound.load();
        announce(context, bound.view(), request.key.as_str(), request.tags);
    }
}

/// Comes before the read looks at any level.
pub(super) fn announce(context: &Context, view: CacheView<'_>, key: &str, tags: &[EncodedKey]) {
    let frames = context.frames_that_use_a_read(view.instance.id);
    for collector in frames.filter_map(|it| it.collector.as_ref()) {
        collector.announce(
            (&view.instance.caches.dependents, view.policy),
            key,
            groups(&view.cache.group, tags),
        );
    }
}

/// The read gives `entry`, which is known to reflect every write before `as_of`.
#[inline]
pub(super) fn answer(
    context: &Context,
    view: CacheView<'_>,
    (key, entry): (&str, &Entry),
    as_of: MonoTime,
    stale: bool,
) {
    for frame in context.frames_that_use_a_read(view.instance.id) {
        frame.note_answer(as_of, stale);
        if let Some(collector) = &frame.collector {
            collector.add_entry(
                (&view.instance.caches.dependents, view.policy),
                (key, entry),
            );
        }
    }
}

/// [`answer`] for a fresh one, where no body [follows](is_followed) the read.
#[inline]
pub(super) fn answer_without_entry(context: &Context, instance: &Instance, as_of: MonoTime) {
    for frame in context.frames_that_use_a_read(instance.id) {
        frame.note_answer(as_of, false);
    }
}

/// A `get` has found no entry at `key`.
pub(super) fn answer_absent(context: &Context, instance: &Instance, key: &Key) {
    let frames = context.frames_that_use_a_read(instance.id);
    for collector in frames.filter_map(|it| it.collector.as_ref()) {
        collector.add_absence(key);
    }
}
