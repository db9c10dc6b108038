//! The task-local context of a cached call.

use std::sync::Arc;

use parking_lot::Mutex;

use super::frame::{Frame, FrameKind, LoadKind};
use super::task_bypass::TaskBypass;
use super::uncommitted::Uncommitted;
use crate::nested::Collector;
use crate::runtime::MonoTime;
use crate::store::{InstanceId, Key};
use crate::telemetry::{ObservedReads, ReadInfo};

tokio::task_local! {
    static CURRENT: Context;
}

/// How the reads in a [`scope`](Self::scope) use the cache. Puts and evicts apply in every mode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReadMode {
    /// A read loads only on a miss.
    #[default]
    Cached,
    /// A read runs its body, and leaves the cache as it is.
    Bypass,
    /// A read loads anew, and its value replaces the entry in the whole fleet.
    Refresh,
}

impl ReadMode {
    /// Runs `future` with every read in this mode, nested ones too. A task that it spawns needs
    /// [`inherit`](crate::inherit).
    pub async fn scope<F: Future>(self, future: F) -> F::Output {
        let context = Context {
            mode: self,
            ..Context::current()
        };
        context.scope(future).await
    }
}

/// Runs `future`, and tells how its cached reads were answered. Of several it gives
/// [the strictest](ReadInfo). Reads inside the body of another do not count.
///
/// It gives `None` if there was no read, or if any failed, bypassed the cache or was a `get` that missed.
pub async fn with_info<F: Future>(future: F) -> (F::Output, Option<ReadInfo>) {
    let observer = Arc::<Mutex<ObservedReads>>::default();
    let mut context = Context::current();
    let outer = context.observer.replace(Arc::clone(&observer));
    let output = context.scope(future).await;
    let reads = *observer.lock();
    if let Some(outer) = outer {
        outer.lock().extend(reads);
    }
    (output, reads.info())
}

#[derive(Clone, Default)]
pub(crate) struct Context {
    pub(crate) mode: ReadMode,
    pub(crate) transaction: Option<Arc<dyn Uncommitted>>,
    /// Where [`with_info`] wants to hear of a read.
    observer: Option<Arc<Mutex<ObservedReads>>>,
    innermost: Option<Arc<Frame>>,
}

impl Context {
    #[inline]
    pub(crate) fn current() -> Self {
        let mut context = CURRENT.try_with(Self::clone).unwrap_or_default();
        if TaskBypass::is_active() {
            context.mode = ReadMode::Bypass;
        }
        context
    }

    /// Calls `act` inside `with_info`, a read mode, another cached function's body or a transaction.
    #[inline]
    pub(crate) fn unless_plain<T>(act: impl FnOnce(&Self) -> T) -> Option<T> {
        if TaskBypass::is_active() {
            return Some(act(&Self::current()));
        }
        CURRENT
            .try_with(|it| (!it.is_plain()).then(|| act(it)))
            .ok()?
    }

    #[inline]
    pub(crate) fn is_plain(&self) -> bool {
        self.mode == ReadMode::Cached
            && self.transaction.is_none()
            && self.observer.is_none()
            && self.innermost.is_none()
    }

    pub(crate) fn scope<F: Future>(self, future: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(self, future)
    }

    pub(crate) fn sync_scope<T>(self, run: impl FnOnce() -> T) -> T {
        CURRENT.sync_scope(self, run)
    }

    pub(crate) fn open_transaction(&self) -> Option<&Arc<dyn Uncommitted>> {
        self.transaction.as_ref().filter(|it| it.is_open())
    }

    /// Makes this the context inside a body that begins at `began`. If the body is `claimed`, its
    /// value is bound for the whole fleet, which raises the floor of its nested calls.
    pub(crate) fn enter(
        &mut self,
        instance: InstanceId,
        kind: FrameKind,
        began: MonoTime,
        claimed: bool,
        collector: Option<Collector>,
    ) -> Arc<Frame> {
        let outer_floor = self
            .frame(instance)
            .map(|outer| outer.floor)
            .unwrap_or_default();
        let frame = Arc::new(Frame {
            instance,
            outer: self.innermost.take(),
            kind,
            floor: if claimed { began } else { outer_floor },
            as_of: began.0.into(),
            used_stale: false.into(),
            has_read: false.into(),
            collector,
            queries: Mutex::default(),
            audited: Mutex::default(),
        });
        (self.observer, self.innermost) = (None, Some(Arc::clone(&frame)));
        frame
    }

    /// The innermost body on this instance that the caller is in.
    #[inline]
    pub(crate) fn frame(&self, instance: InstanceId) -> Option<&Frame> {
        self.frames(instance).next()
    }

    /// The bodies on this instance that the caller is in, from the inside out.
    #[inline]
    pub(crate) fn frames(&self, instance: InstanceId) -> impl Iterator<Item = &Frame> {
        self.all_frames()
            .filter(move |frame| frame.instance == instance)
    }

    /// Whether the caller is in the audit of `key`, which must not be given the entry that it checks.
    #[inline]
    pub(crate) fn is_in_audit_of(&self, instance: InstanceId, key: &str) -> bool {
        self.frames(instance)
            .any(|it| it.is(LoadKind::Audit) && it.is_loading(key))
    }

    /// True once for each key within one outermost body. Audits nest, and would otherwise repeat a shared
    /// read for every way that leads to it.
    pub(crate) fn is_first_audit_of(&self, instance: InstanceId, key: &Key) -> bool {
        let outermost = self.frames(instance).last();
        outermost.is_none_or(|it| it.audited.lock().insert(key.clone()))
    }

    /// The bodies whose values may be made from the caller's read: the innermost load, and the writes
    /// inside that. Those further out hear of it through that load's entry.
    #[inline]
    pub(crate) fn frames_that_use_a_read(
        &self,
        instance: InstanceId,
    ) -> impl Iterator<Item = &Frame> {
        up_to_first_load(self.frames(instance))
    }

    /// The caller reads something that no invalidation tells of, so a body that follows its reads must
    /// not store its value, and [`with_info`] cannot say for how long the result is fresh.
    pub(crate) fn note_unfollowable_read(&self) {
        self.begin_read();
        let collectors = self.nearest_frames().filter_map(|it| it.collector.as_ref());
        collectors.for_each(Collector::add_unfollowable_read);
    }

    /// The caller reads on `instance`, whose invalidations do not reach the values of any other.
    #[inline]
    pub(crate) fn note_read_on(&self, instance: InstanceId) {
        let others = self.nearest_frames().filter(|it| it.instance != instance);
        let collectors = others.filter_map(|it| it.collector.as_ref());
        collectors.for_each(Collector::add_unfollowable_read);
    }

    /// The innermost load on any instance, and the writes inside that.
    #[inline]
    pub(crate) fn nearest_frames(&self) -> impl Iterator<Item = &Frame> {
        up_to_first_load(self.all_frames())
    }

    #[inline]
    pub(crate) fn all_frames(&self) -> impl Iterator<Item = &Frame> {
        std::iter::successors(self.innermost.as_deref(), |frame| frame.outer.as_deref())
    }

    /// Whether the caller is inside [`with_info`].
    #[inline]
    pub(crate) fn is_observed(&self) -> bool {
        self.observer.is_some()
    }

    /// Tells [`with_info`], if the caller is in it, of a read. It has no info until a `report` follows.
    #[inline]
    pub(crate) fn begin_read(&self) {
        if let Some(observer) = &self.observer {
            observer.lock().begin();
        }
    }

    /// Tells [`with_info`], if the caller is in it, how a read that has begun was answered.
    #[inline]
    pub(crate) fn report(&self, info: impl FnOnce() -> ReadInfo) {
        if let Some(observer) = &self.observer {
            observer.lock().answer(info());
        }
    }

    /// The context of a load that goes on after its caller has been answered.
    pub(crate) fn detached(&self) -> &'static Self {
        const fn bare(mode: ReadMode) -> Context {
            Context {
                mode,
                transaction: None,
                observer: None,
                innermost: None,
            }
        }
        match self.mode {
            ReadMode::Cached => const { &bare(ReadMode::Cached) },
            ReadMode::Bypass => const { &bare(ReadMode::Bypass) },
            ReadMode::Refresh => const { &bare(ReadMode::Refresh) },
        }
    }
}

#[inline]
fn up_to_first_load<'a>(
    frames: impl Iterator<Item = &'a Frame>,
) -> impl Iterator<Item = &'a Frame> {
    let mut is_past_load = false;
    frames.take_while(move |frame| {
        let is_load = matches!(frame.kind, FrameKind::Load { .. });
        !std::mem::replace(&mut is_past_load, is_load)
    })
}
