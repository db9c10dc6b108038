//! The stores under test. Another one needs a [`Backend`] and a line in `contract!`.

use std::sync::Arc;

use cache_core::MemoryStore;
use cache_core::store::Store;

use crate::peer::Peer;

/// Makes each case, an `async fn(&Backend)`, a test on each store.
macro_rules! contract {
    ($($case:ident),+ $(,)?) => {
        contract!(@on memory, true, $($case)+);
    };
    (@on $backend:ident, $paused:tt, $($case:ident)+) => {
        mod $backend {
            $(
                #[tokio::test(start_paused = $paused)]
                async fn $case() {
                    super::$case(&crate::matrix::Backend::$backend()).await;
                }
            )+
        }
    };
}

/// An empty store, and whatever serves it.
pub(crate) struct Backend {
    store: Arc<dyn Store>,
    flush: Box<dyn Fn()>,
}

impl Backend {
    pub(crate) fn memory() -> Self {
        let store = MemoryStore::new();
        Self {
            store: Arc::new(store.clone()),
            flush: Box::new(move || store.flush()),
        }
    }

    pub(crate) async fn peer(&self) -> Peer {
        self.peer_in("shop").await
    }

    pub(crate) async fn peer_in(&self, namespace: &str) -> Peer {
        Peer::join(&*self.store, Some(namespace), cache_core::Clock::default()).await
    }

    pub(crate) fn flush(&self) {
        (self.flush)();
    }
}
