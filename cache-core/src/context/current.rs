//! What a cached call inherits from the code around it.

use std::sync::Arc;

use parking_lot::Mutex;

use super::frame::Frame;
use crate::store::InstanceId;
use crate::telemetry::ReadInfo;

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

/// Runs `future`, and tells how its last cached read was answered. Reads inside the body of another
/// do not count, and one that failed or bypassed the cache gives `None`.
pub async fn with_info<F: Future>(future: F) -> (F::Output, Option<ReadInfo>) {
    let observer = Arc::default();
    let context = Context {
        observer: Some(Arc::clone(&observer)),
        ..Context::current()
    };
    let output = context.scope(future).await;
    (output, observer.lock().take())
}

#[derive(Clone, Default)]
pub(crate) struct Context {
    pub(crate) mode: ReadMode,
    pub(super) observer: Option<Arc<Mutex<Option<ReadInfo>>>>,
    pub(super) innermost: Option<Arc<Frame>>,
}

impl Context {
    #[inline]
    pub(crate) fn current() -> Self {
        CURRENT.try_with(Self::clone).unwrap_or_default()
    }

    #[inline]
    pub(crate) fn is_in_scope() -> bool {
        CURRENT.try_with(|_| ()).is_ok()
    }

    pub(crate) fn scope<F: Future>(self, future: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(self, future)
    }

    /// The bodies on this instance that the caller is in, from the inside out.
    #[inline]
    pub(crate) fn frames(&self, instance: InstanceId) -> impl Iterator<Item = &Frame> {
        std::iter::successors(self.innermost.as_deref(), |frame| frame.outer.as_deref())
            .filter(move |frame| frame.instance == instance)
    }

    #[inline]
    pub(crate) fn report(&self, info: impl FnOnce() -> Option<ReadInfo>) {
        if let Some(observer) = &self.observer {
            *observer.lock() = info();
        }
    }

    /// For a load that goes on after its caller has been answered.
    pub(crate) fn detach(&mut self) {
        (self.observer, self.innermost) = (None, None);
    }
}
