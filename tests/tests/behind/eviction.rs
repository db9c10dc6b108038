//! A server that may evict pending writes is given none.

use cache_core::behind::{Counters, ErrorKind};
use cache_tests::cluster::Cluster;
use cache_tests::proxy::{Imitation, Proxy};
use cache_tests::rig::eventually;
use cache_tests::server::Server;

use crate::fleet::Fleet;
use crate::sink::Table;

fn set_policy(server: &Server, policy: &str) {
    server.run(&["CONFIG", "SET", "maxmemory", "1gb"]);
    server.run(&["CONFIG", "SET", "maxmemory-policy", policy]);
}

/// It adds nothing either way.
async fn is_refused(counters: &Counters<char>) -> bool {
    counters.add(&'A', 0).await.is_err_and(|error| {
        error.kind() == ErrorKind::Misconfigured && error.to_string().contains("`volatile-lru`")
    })
}

#[tokio::test]
async fn the_first_write_is_refused_with_the_remedy() {
    for imitation in [Imitation::STOCK, Imitation::REDIS_CLOUD] {
        let server = imitation.server();
        let proxy = Proxy::imitating(&server, imitation);
        for policy in ["allkeys-random", "allkeys-lru", "allkeys-lfu"] {
            set_policy(&server, policy);
            let node = Fleet::at(proxy.url()).join("").await;
            assert!(is_refused(&node.counters()).await, "{policy}");
            let error = node.values().set(&'B', &1).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Misconfigured);
        }
        assert_eq!(
            server.command::<Vec<String>>(&["KEYS", "*behind*"]),
            [""; 0]
        );
        // Rented services forbid it.
        assert!(proxy.take_commands().iter().all(|it| it.name() != "CONFIG"));
    }
}

#[tokio::test]
async fn a_server_without_a_memory_limit_evicts_nothing_whatever_its_policy() {
    let server = Server::with_config("maxmemory-policy allkeys-lru");
    let node = Fleet::at(server.url()).join("").await;
    node.set(&[('A', 1)]).await;
    assert_eq!(node.read('A', 0).await, 1);
}

#[tokio::test]
async fn a_change_of_policy_is_followed_and_earlier_writes_are_still_flushed() {
    let (server, table) = (Server::start(), Table::default());
    let counters = Fleet::at(server.url()).join("").await.counters();
    counters.add(&'A', 5).await.unwrap();

    set_policy(&server, "allkeys-random");
    eventually("it refuses", async || is_refused(&counters).await).await;
    counters.flush_to(table.adding()).unwrap();
    counters.flush().await.unwrap();
    assert_eq!(table.rows(), [('A', 5)]);

    set_policy(&server, "volatile-lru");
    eventually("it accepts", async || counters.add(&'A', 1).await.is_ok()).await;
    assert_eq!(table.total(&counters, 'A').await, 6);
}

#[tokio::test]
async fn on_a_cluster_the_node_with_the_pending_writes_decides() {
    let cluster = Cluster::start();
    let slot = cluster.slot("{shop:rows}");
    let evicting = (cluster.owner(slot).unwrap() + 1) % 3;
    set_policy(&cluster.nodes()[evicting], "allkeys-lru");
    let counters = Fleet::at(cluster.url()).join("").await.counters();
    counters.add(&'A', 1).await.unwrap();

    cluster.move_slot(slot, evicting);
    counters.add(&'A', 1).await.unwrap_err();
    eventually("it refuses", async || is_refused(&counters).await).await;
}
