//! The servers of a run, and their failovers.

use std::collections::HashMap;
use std::thread::sleep;
use std::time::Duration;

use cache_redis::RedisStore;
use cache_tests::cluster::Cluster;
use cache_tests::proxy::{Imitation, Proxy};
use cache_tests::sentinel::Sentinels;
use cache_tests::server::{Server, wait_until};
use serde::{Deserialize, Serialize};

pub(crate) enum Deployment {
    Single(Server, Imitation),
    Sentinel(Box<Sentinels>),
    /// Nodes 0 and 3 serve one shard, 1 and 4 the next, and 2 has no replica.
    Cluster(Cluster),
}

/// How one process reaches the servers: through a proxy for each.
#[derive(Serialize, Deserialize)]
pub(crate) struct Route {
    url: String,
    /// The port of each server's proxy.
    proxies: HashMap<u16, u16>,
}

impl Route {
    pub(crate) fn store(self) -> anyhow::Result<RedisStore> {
        let map = move |_: &str, port| {
            (
                "127.0.0.1".into(),
                *self.proxies.get(&port).unwrap_or(&port),
            )
        };
        Ok(RedisStore::builder(self.url).map_address(map).build()?)
    }
}

impl Deployment {
    pub(crate) fn start(name: &str) -> anyhow::Result<Self> {
        Ok(match name {
            "sentinel" => Self::Sentinel(Box::new(Sentinels::start())),
            "cluster" => {
                let mut cluster = Cluster::start();
                cluster.add_replica(0);
                cluster.add_replica(1);
                Self::Cluster(cluster)
            }
            name => {
                let imitation: Imitation = name.parse()?;
                Self::Single(imitation.server(), imitation)
            }
        })
    }

    pub(crate) fn servers(&self) -> &[Server] {
        match self {
            Self::Single(server, _) => std::slice::from_ref(server),
            Self::Sentinel(sentinels) => sentinels.servers(),
            Self::Cluster(cluster) => cluster.nodes(),
        }
    }

    pub(crate) fn imitation(&self) -> Imitation {
        match self {
            Self::Single(_, imitation) => *imitation,
            _ => Imitation::STOCK,
        }
    }

    pub(crate) fn proxies(&self) -> Vec<Proxy> {
        let proxy = |server| Proxy::imitating(server, self.imitation());
        self.servers().iter().map(proxy).collect()
    }

    pub(crate) fn route(&self, proxies: &[Proxy]) -> Route {
        let url = match self {
            Self::Single(_, imitation) => imitation.url(proxies[0].address().port()),
            Self::Sentinel(sentinels) => sentinels.url(),
            Self::Cluster(_) => format!(
                "redis-cluster://{}?node={}",
                proxies[2].address(),
                proxies[0].address()
            ),
        };
        let ports = self.servers().iter().zip(proxies);
        let proxies = ports.map(|(server, proxy)| (server.port(), proxy.address().port()));
        Route {
            url,
            proxies: proxies.collect(),
        }
    }

    /// Kills a primary whose replica has missed the writes of the last `span`, and makes it a replica.
    pub(crate) fn fail_over(&self, span: Duration) {
        let (primary, replica) = self.some_pair();
        replica.freeze();
        primary.run(&["CLIENT", "KILL", "TYPE", "replica"]);
        sleep(span);
        primary.kill();
        replica.thaw();
        self.wait_for_primary(replica);
        primary.restart();
        self.make_replica(primary, replica);
    }

    /// Promotes a replica while its primary lives.
    pub(crate) fn switch_over(&self) {
        let (primary, replica) = self.some_pair();
        match self {
            Self::Sentinel(sentinels) => sentinels.switch_over(),
            _ => replica.run(&["CLUSTER", "FAILOVER"]),
        }
        self.wait_for_primary(replica);
        // Sentinel leaves the old primary taking writes for a while.
        sleep(Duration::from_secs(1));
        self.make_replica(primary, replica);
    }

    fn some_pair(&self) -> (&Server, &Server) {
        let pair = match self {
            Self::Sentinel(sentinels) => {
                sentinels.wait_for_quorum();
                [0, 1]
            }
            _ => [[0, 3], [1, 4]][fastrand::usize(..2)],
        };
        let mut pair = pair.map(|index| &self.servers()[index]);
        pair.sort_by_key(|server| !server.is_primary());
        wait_until("the replica is in step", || pair[1].follows(pair[0]));
        pair.into()
    }

    fn wait_for_primary(&self, server: &Server) {
        match self {
            Self::Sentinel(sentinels) => sentinels.wait_for_primary(server),
            _ => wait_until("the replica takes over", || server.is_primary()),
        }
    }

    fn make_replica(&self, server: &Server, primary: &Server) {
        if let Self::Sentinel(_) = self {
            server.run(&["REPLICAOF", "127.0.0.1", &primary.port().to_string()]);
        }
        wait_until("the former primary is a replica", || {
            server.follows(primary)
        });
    }
}
