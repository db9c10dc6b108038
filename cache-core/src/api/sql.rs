//! What `cache-sqlx` calls. It is no part of the interface.

#![allow(missing_debug_implementations, reason = "no user sees these")]

use std::sync::Arc;

use tokio::sync::Notify;

pub use crate::context::TaskBypass;
use crate::context::{Context, Frame, FrameKind};
use crate::entry::key::EncodedKey;
use crate::entry::{MAX_TAGS, Stamps, any_superseded};
use crate::manager::CacheManager;
use crate::runtime::DetachedTasks;
use crate::store::{Group, Key};

/// The bodies of the cached functions that the caller is in.
#[derive(Clone)]
pub struct Bodies(Context);

impl Bodies {
    /// `None` outside any cached function.
    #[must_use]
    pub fn current() -> Option<Self> {
        let context = Context::current();
        let is_inside = context.all_frames().next().is_some();
        is_inside.then_some(Self(context))
    }

    /// Whether the invalidations of `caches` reach the values that they give.
    #[must_use]
    pub fn belong_to(&self, caches: &CacheManager) -> bool {
        let mut frames = self.0.nearest_frames();
        frames.all(|it| it.instance == caches.instance().id)
    }

    /// How many more tags their values can take.
    #[must_use]
    pub fn room_for_tags(&self) -> usize {
        let used = |it: &Frame| it.queries.lock().as_ref().map_or(0, |it| it.most_tags());
        MAX_TAGS.saturating_sub(self.0.nearest_frames().map(used).max().unwrap_or(0))
    }

    /// Gives `tags` to their values, which are not stored if one was invalidated since the body began.
    pub fn depend_on(&self, tags: &[Group]) {
        for frame in self.0.nearest_frames() {
            let mut queries = frame.queries.lock();
            let queries = queries.get_or_insert_default();
            queries.shared.extend(tags.iter().cloned());
            queries.has_rows = true;
        }
    }

    /// Lets a query get its tags after it has run. `None` if the caller needs them before it returns,
    /// as a cached function around it does.
    #[must_use]
    pub fn defer(&self, caches: &CacheManager) -> Option<DeferredTags> {
        let frame = self.0.all_frames().next()?;
        let FrameKind::Load {
            may_release_caller: true,
            ..
        } = frame.kind
        else {
            return None;
        };
        let mut queries = frame.queries.lock();
        let queries = queries.get_or_insert_default();
        queries.unrecorded += 1;
        let new_tasks = || Arc::new(caches.instance().fills.sibling());
        Some(DeferredTags {
            bodies: self.clone(),
            tasks: Arc::clone(queries.deferred.get_or_insert_with(new_tasks)),
        })
    }

    /// Whether the innermost is a batch that has read nothing yet, and so knows only its ids.
    #[must_use]
    pub fn is_new_batch(&self) -> bool {
        self.0.all_frames().next().is_some_and(|frame| {
            let has_rows = frame.queries.lock().as_ref().is_some_and(|it| it.has_rows);
            frame.loading().len() > 1 && !has_rows && !frame.has_read()
        })
    }

    /// Gives each key of a batch the tags of its own id. It does nothing, and says so, unless the
    /// ids are exactly those of the batch.
    #[must_use]
    pub fn depend_by_id(&self, ids: Vec<(String, Vec<Group>)>) -> bool {
        let Some(frame) = self.0.all_frames().next() else {
            return false;
        };
        let Some(keys) = keys_by_id(frame.loading(), ids.iter().map(|(id, _)| &**id)) else {
            return false;
        };
        let mut queries = frame.queries.lock();
        let queries = queries.get_or_insert_default();
        for (key, (_, tags)) in keys.into_iter().zip(ids) {
            queries.by_key.entry(key.clone()).or_default().extend(tags);
        }
        queries.has_rows = true;
        true
    }

    /// Has their values, at every depth, go to their own callers alone. `cause` is logged.
    pub fn keep_private(&self, cause: &Arc<str>) {
        for frame in self.0.all_frames() {
            let mut queries = frame.queries.lock();
            let private = &mut queries.get_or_insert_default().private;
            private.get_or_insert_with(|| Arc::clone(cause));
        }
    }
}

/// The tags that a query owes to its load. Without them the value is not stored.
pub struct DeferredTags {
    bodies: Bodies,
    tasks: Arc<DetachedTasks>,
}

impl DeferredTags {
    /// Runs `record`, which gives the bodies those tags, on a task. The load is stored after that.
    pub fn spawn<F: Future<Output = ()> + Send + 'static>(self, record: impl FnOnce(Bodies) -> F) {
        let Self { bodies, tasks } = self;
        let recorded = record(bodies.clone());
        tasks.spawn(async move {
            recorded.await;
            let frame = bodies.0.all_frames().next();
            if let Some(queries) = frame
                .map(|it| it.queries.lock())
                .as_deref_mut()
                .and_then(Option::as_mut)
            {
                queries.unrecorded = queries.unrecorded.saturating_sub(1);
            }
        });
    }
}

/// The key of each id, if exactly one part of the keys has those ids and no others.
fn keys_by_id<'a, 'id>(
    keys: &'a [Key],
    ids: impl Iterator<Item = &'id str>,
) -> Option<Vec<&'a Key>> {
    let encode = |id: &str| {
        let mut encoded = EncodedKey::empty();
        encoded.write("", id).ok()?;
        // The database gives numbers as text too, and a key marks text that reads as a number.
        Some(encoded.as_str().trim_start_matches('~').to_owned())
    };
    let ids: Vec<_> = ids.map(encode).collect::<Option<_>>()?;
    let parts = |key: &'a Key| {
        key.in_cache()
            .split(':')
            .map(|it| it.trim_start_matches('~'))
    };
    let by_part = |position: usize| {
        let pairs = keys
            .iter()
            .map(|key| Some((parts(key).nth(position)?, key)));
        let mut unmatched: foldhash::HashMap<_, _> = pairs.collect::<Option<_>>()?;
        let matched = ids.iter().map(|id| unmatched.remove(&**id));
        let matched: Vec<_> = matched.collect::<Option<_>>()?;
        (matched.len() == keys.len()).then_some(matched)
    };
    let mut matches = (0..parts(keys.first()?).count()).filter_map(by_part);
    matches.next().filter(|_| matches.next().is_none())
}

/// Tells whether a tag has been invalidated on this instance, as it also is by a clear or a lost message.
pub struct TagWatch(Stamps);

impl TagWatch {
    /// Watches `tag` from now on.
    #[must_use]
    pub fn begin(caches: &CacheManager, tag: Group) -> Self {
        Self(caches.instance().caches.stamps.watch([tag]))
    }

    /// Whether that has happened since it began.
    #[must_use]
    pub fn is_invalidated(&self) -> bool {
        any_superseded(&self.0)
    }
}

/// Waits for an invalidation that names one tag. A clear or a lost message does not count.
pub struct TagWaiter<'a> {
    caches: &'a CacheManager,
    tag: Group,
    arrived: Arc<Notify>,
}

impl<'a> TagWaiter<'a> {
    /// Listens from now on. No other waiter may have the same `tag`.
    #[must_use]
    pub fn begin(caches: &'a CacheManager, tag: Group) -> Self {
        let arrived = caches.instance().caches.tag_waiters.add(tag.clone());
        Self {
            caches,
            tag,
            arrived,
        }
    }

    /// Returns once the invalidation has arrived, and says whether all earlier ones have too.
    pub async fn wait(&self) -> bool {
        self.arrived.notified().await;
        self.caches.instance().hear_all_writes().await
    }
}

impl Drop for TagWaiter<'_> {
    fn drop(&mut self) {
        self.caches.instance().caches.tag_waiters.remove(&self.tag);
    }
}
