//! Cached calls inside the body of another.
//!
//! Say that `can()` loads from `roles()`, and a writer evicts both. An instance that has not heard
//! yet could claim `can`, take `roles` from its own L1, and fill the whole fleet with an old answer.
//! So a nested call must reflect every write up to the outer claim, and the outer value is only as
//! current as the least current value that it used.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::attention::Attention;
use crate::clock::Tick;
use crate::store::{InstanceId, Key};

tokio::task_local! {
    static INNERMOST: Arc<Frame>;
}

/// A body that is running.
pub(crate) struct Frame {
    instance: InstanceId,
    /// What it loads. A put loads nothing.
    key: Option<Key>,
    /// Its nested calls must reflect every write before this.
    pub(crate) floor: Tick,
    as_of: AtomicU64,
    outer: Option<Arc<Frame>>,
}

impl Frame {
    /// A frame inside the current one, for a body that begins at `began`. If it is `claimed`, its
    /// value is bound for the whole fleet.
    pub(crate) fn new(
        instance: InstanceId,
        key: Option<Key>,
        began: Tick,
        claimed: bool,
    ) -> Arc<Self> {
        let inherited = Self::current(instance).map(|outer| outer.floor);
        Arc::new(Self {
            instance,
            key,
            floor: if claimed {
                began
            } else {
                inherited.unwrap_or_default()
            },
            as_of: AtomicU64::new(began.0),
            outer: INNERMOST.try_with(Arc::clone).ok(),
        })
    }

    /// The innermost body of this instance that the caller is in.
    #[inline]
    pub(crate) fn current(instance: InstanceId) -> Option<Arc<Self>> {
        let find = |innermost: &Arc<Self>| {
            let mut frames = innermost.outwards();
            frames.find(|frame| frame.instance == instance).cloned()
        };
        INNERMOST.try_with(find).ok().flatten()
    }

    /// Whether this body, or one around it, is the load of `key`, and so cannot be waited for.
    pub(crate) fn is_loading(self: &Arc<Self>, key: &str) -> bool {
        self.outwards().any(|frame| {
            frame.instance == self.instance
                && frame.key.as_ref().is_some_and(|it| it.as_str() == key)
        })
    }

    /// The body was given a value that reflects only the writes before `as_of`.
    pub(crate) fn used(&self, as_of: Tick) {
        self.as_of.fetch_min(as_of.0, Ordering::AcqRel);
    }

    /// The body's result reflects every write before this.
    pub(crate) fn as_of(&self) -> Tick {
        Tick(self.as_of.load(Ordering::Acquire))
    }

    pub(crate) async fn run<F: Future>(
        self: &Arc<Self>,
        attention: &Attention,
        body: Pin<&mut F>,
    ) -> F::Output {
        let body = pin!(INNERMOST.scope(Arc::clone(self), body));
        attention.attend(body).await
    }

    fn outwards(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> {
        std::iter::successors(Some(self), |frame| frame.outer.as_ref())
    }
}
