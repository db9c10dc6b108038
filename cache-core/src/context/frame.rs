//! Cached calls inside the body of another.
//!
//! Say that `can()` loads from `roles()`, and a writer evicts both. An instance that has not heard
//! yet could claim `can`, take `roles` from its own L1, and fill the whole fleet with an old answer.
//! So a nested call must reflect every write up to the outer claim, and the outer value is only as
//! current as the least current value that it used.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;

use super::current::{Context, ReadMode};
use crate::origin::LoadPermits;
use crate::runtime::{MonoTime, PollWatchdog};
use crate::store::{InstanceId, Invalidation, Key};

/// A body that is running.
pub(crate) struct Frame {
    pub(super) instance: InstanceId,
    pub(super) outer: Option<Arc<Frame>>,
    mode: ReadMode,
    pub(crate) body: Body,
    /// Its nested calls must reflect every write before this.
    pub(crate) floor: MonoTime,
    as_of: AtomicU64,
    used_stale: AtomicBool,
}

pub(crate) enum Body {
    Load {
        /// Sorted.
        keys: Vec<Key>,
        loan: Option<Loan>,
    },
    /// With the invalidations that the body has named so far, or `None` once it has ended.
    Write(Mutex<Option<Vec<Invalidation>>>),
}

/// A load's place under `max_concurrent_loads`, which it lends to one nested load at a time.
pub(crate) struct Loan {
    pub(crate) cache: Arc<str>,
    pub(crate) place: Arc<LoadPermits>,
}

impl Frame {
    /// A frame for a body that begins at `began`. If it is `claimed`, its value is bound for the
    /// whole fleet.
    pub(crate) fn new(
        around: &Context,
        instance: InstanceId,
        body: Body,
        began: MonoTime,
        claimed: bool,
    ) -> Arc<Self> {
        let inherited = around.frames(instance).next().map(|outer| outer.floor);
        Arc::new(Self {
            instance,
            outer: around.innermost.clone(),
            mode: around.mode,
            body,
            floor: if claimed {
                began
            } else {
                inherited.unwrap_or_default()
            },
            as_of: AtomicU64::new(began.0),
            used_stale: AtomicBool::new(false),
        })
    }

    /// Whether this body is the load of `key`, and so cannot be waited for from inside.
    pub(crate) fn is_loading(&self, key: &str) -> bool {
        matches!(&self.body, Body::Load { keys, .. } if keys.binary_search_by_key(&key, Key::as_str).is_ok())
    }

    pub(crate) fn loan(&self) -> Option<&Loan> {
        match &self.body {
            Body::Load { loan, .. } => loan.as_ref(),
            Body::Write(_) => None,
        }
    }

    /// The body was given a value that reflects only the writes before `as_of`.
    pub(crate) fn used(&self, as_of: MonoTime, stale: bool) {
        self.as_of.fetch_min(as_of.0, Ordering::AcqRel);
        self.used_stale.fetch_or(stale, Ordering::AcqRel);
    }

    /// The body's result reflects every write before this.
    pub(crate) fn as_of(&self) -> MonoTime {
        MonoTime(self.as_of.load(Ordering::Acquire))
    }

    /// A result that was made from a stale value must not be stored as a fresh one.
    pub(crate) fn used_stale(&self) -> bool {
        self.used_stale.load(Ordering::Acquire)
    }

    pub(crate) async fn run<F: Future>(
        self: &Arc<Self>,
        watchdog: &PollWatchdog,
        body: Pin<&mut F>,
    ) -> F::Output {
        let context = Context {
            mode: self.mode,
            observer: None,
            innermost: Some(Arc::clone(self)),
        };
        watchdog.watch(pin!(context.scope(body))).await
    }
}
