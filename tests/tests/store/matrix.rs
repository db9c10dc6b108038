//! The stores under test. Another one needs a [`Backend`] and a line in `contract!`.

use std::sync::Arc;

use cache_core::store::Store;
use cache_core::{Clock, MemoryStore};
use cache_redis::RedisStore;
use cache_tests::cluster::Cluster;
use cache_tests::proxy::{Imitation, Proxy};
use cache_tests::sentinel::Sentinels;
use cache_tests::server::Server;

use crate::peer::Peer;

/// Runs each case, an `async fn(&Backend)`, on each store.
macro_rules! contract {
    ($($case:ident),+ $(,)?) => {
        contract!(@each memory, true, $($case)+);
        contract!(@each standalone, false, $($case)+);
        contract!(@all sentinel, $($case)+);
        contract!(@all cluster, $($case)+);
        contract!(@rented [
            NO_REPLICATION_ID ZERO_REPLICATION_ID CONSTANT_REPLICATION_ID NO_IDENTITY NO_ROLE
            ACTIVE_REPLICA SHARDS NO_INFO_IN_SCRIPTS NO_TIME_IN_SCRIPTS NO_ASKING SERVERLESS
            REDIS_CLOUD
        ] $($case)+);
    };
    (@rented [$($imitation:ident)+] $($case:ident)+) => {
        #[tokio::test]
        async fn every_case_holds_on_each_imitation() {
            let imitations = [$(cache_tests::proxy::Imitation::$imitation),+];
            let backends = crate::matrix::Backend::rented(&imitations);
            futures_util::future::join_all(backends.iter().zip(imitations).map(async |(backend, imitation)| {
                $(
                    println!("{} on {}", stringify!($case), imitation.name());
                    backend.flush();
                    Box::pin($case(backend)).await;
                )+
            }))
            .await;
        }
    };
    (@each $backend:ident, $paused:tt, $($case:ident)+) => {
        mod $backend {
            $(
                #[tokio::test(start_paused = $paused)]
                async fn $case() {
                    super::$case(&crate::matrix::Backend::$backend()).await;
                }
            )+
        }
    };
    // These take seconds to start, so the cases take turns on one.
    (@all $backend:ident, $($case:ident)+) => {
        mod $backend {
            #[tokio::test]
            async fn every_case_holds() {
                let backend = crate::matrix::Backend::$backend();
                $(
                    println!("{}", stringify!($case));
                    backend.flush();
                    super::$case(&backend).await;
                )+
            }
        }
    };
}

/// An empty store, and whatever serves it.
pub(crate) struct Backend {
    store: Arc<dyn Store>,
    flush: Box<dyn Fn()>,
    /// Nothing shows a restart of its server, so each new peer starts an epoch.
    pub(crate) lacks_identity: bool,
}

impl Backend {
    pub(crate) fn memory() -> Self {
        let store = MemoryStore::new();
        Self {
            store: Arc::new(store.clone()),
            flush: Box::new(move || store.wipe()),
            lacks_identity: false,
        }
    }

    pub(crate) fn standalone() -> Self {
        let server = Server::start();
        Self::redis(&server.url(), move || flush_all(&server))
    }

    pub(crate) fn sentinel() -> Self {
        let sentinels = Sentinels::start();
        Self::redis(&sentinels.url(), move || flush_all(sentinels.primary()))
    }

    pub(crate) fn cluster() -> Self {
        let cluster = Cluster::start();
        Self::redis(&cluster.url(), move || {
            cluster.nodes().iter().for_each(flush_all);
        })
    }

    /// Starts them side by side, since one with slots takes two seconds.
    pub(crate) fn rented(imitations: &[Imitation]) -> Vec<Self> {
        let servers: Vec<_> = std::thread::scope(|scope| {
            let starts: Vec<_> = imitations
                .iter()
                .map(|it| scope.spawn(|| it.server()))
                .collect();
            starts.into_iter().map(|it| it.join().unwrap()).collect()
        });
        let backend = |(server, imitation): (Server, &Imitation)| {
            let proxy = Proxy::imitating(&server, *imitation);
            Self {
                store: Arc::new(imitation.store(proxy.address().port()).build().unwrap()),
                lacks_identity: imitation.lacks_identity(),
                flush: Box::new(move || {
                    proxy.take_commands();
                    flush_all(&server);
                }),
            }
        };
        servers.into_iter().zip(imitations).map(backend).collect()
    }

    fn redis(url: &str, flush: impl Fn() + 'static) -> Self {
        Self {
            store: Arc::new(RedisStore::new(url).unwrap()),
            flush: Box::new(flush),
            lacks_identity: false,
        }
    }

    pub(crate) async fn peer(&self) -> Peer {
        self.peer_in("shop").await
    }

    pub(crate) async fn peer_in(&self, namespace: &str) -> Peer {
        Peer::join(&*self.store, Some(namespace), Clock::default()).await
    }

    pub(crate) fn flush(&self) {
        (self.flush)();
    }
}

fn flush_all(server: &Server) {
    server.run(&["FLUSHALL"]);
}
