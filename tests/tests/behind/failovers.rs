//! A write that was acknowledged is on the next primary, and counts once.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::UNIX_EPOCH;

use cache_core::behind::{Counters, ErrorKind};
use cache_core::store::Key;
use cache_core::store::behind::{Appended, Take, Taken};
use cache_tests::cluster::Cluster;
use cache_tests::rig::{eventually, millis, seconds};
use cache_tests::sentinel::Sentinels;
use cache_tests::server::{Server, wait_until};
use futures_util::future::{join_all, try_join_all};

use crate::fleet::Fleet;
use crate::redis::documented_rules;
use crate::sink::Table;

const KEYS: [char; 6] = ['A', 'B', 'C', 'D', 'E', 'F'];

fn replica_of(primary: &Server) -> Server {
    let replica = Server::with_config(&format!("replicaof 127.0.0.1 {}", primary.port()));
    wait_until("the replica is in step", || replica.follows(primary));
    wait_for_replicas(primary);
    replica
}

/// Waits until each replica has reported an offset, before which it counts as still loading.
fn wait_for_replicas(primary: &Server) {
    wait_until("the replicas have reported", || {
        // It gives the replicas something to report. A Cluster does not replicate it.
        primary.run(&["PUBLISH", "any", ""]);
        let info: String = primary.command(&["INFO", "replication"]);
        let replicas: Vec<_> = info.lines().filter(|it| it.contains(",state=")).collect();
        let has_reported = |it: &&str| it.contains("=online,") && !it.contains(",offset=0,");
        !replicas.is_empty() && replicas.iter().all(has_reported)
    });
}

/// How many `WAIT`s it has served.
fn waits(server: &Server) -> u64 {
    let stats = server.info("cmdstat_wait").unwrap_or_default();
    let calls = stats.split([',', '=']).nth(1);
    calls.map_or(0, |calls| calls.parse().unwrap())
}

#[derive(Default)]
struct Progress {
    acknowledged: AtomicUsize,
    is_over: AtomicBool,
}

impl Progress {
    async fn await_more(&self) {
        let wanted = self.acknowledged.load(SeqCst) + 500;
        eventually("writes are acknowledged", async || {
            self.acknowledged.load(SeqCst) >= wanted
        })
        .await;
    }
}

/// Adds ones until the test is over. Gives how many were acknowledged, and how many uncertain.
async fn keep_adding(counters: Counters<char>, key: char, progress: Arc<Progress>) -> (i64, i64) {
    let (mut acknowledged, mut uncertain) = (0, 0);
    while !progress.is_over.load(SeqCst) {
        match counters.add(&key, 1).await.map_err(|error| error.kind()) {
            Ok(()) => {
                acknowledged += 1;
                progress.acknowledged.fetch_add(1, SeqCst);
            }
            Err(kind) => {
                uncertain += i64::from(kind == ErrorKind::Uncertain);
                tokio::time::sleep(millis(50)).await;
            }
        }
    }
    (acknowledged, uncertain)
}

/// Two instances add and flush before, during and after `fail_over`. The first flushes often, so
/// that batches are taken from a deposed primary, and the second never, so that writes stay there.
async fn assert_exact_through(url: String, fail_over: impl FnOnce()) {
    let (fleet, progress) = (Fleet::at(url), Arc::new(Progress::default()));
    let mut runs = Vec::new();
    for (namespace, interval) in [("shop", "20ms"), ("idle", "1h")] {
        let settings = format!("flush_interval = '{interval}'\nflush_timeout = '1s'");
        let counters = fleet
            .in_namespace(namespace)
            .join(&settings)
            .await
            .counters();
        let table = Table::default();
        counters.flush_to(table.adding()).unwrap();
        let add = |key| tokio::spawn(keep_adding(counters.clone(), key, progress.clone()));
        runs.push((KEYS.map(add), counters, table));
    }
    progress.await_more().await;
    fail_over();
    progress.await_more().await;
    progress.is_over.store(true, SeqCst);

    for (adders, counters, table) in runs {
        let counts = try_join_all(adders).await.unwrap();
        eventually("a flush works", async || counters.flush().await.is_ok()).await;
        assert_eq!(table.rows().len(), KEYS.len());
        for ((key, count), (acknowledged, uncertain)) in table.rows().into_iter().zip(counts) {
            assert!(
                (acknowledged..=acknowledged + uncertain).contains(&count),
                "{key} is {count}, with {acknowledged} acknowledged and {uncertain} uncertain"
            );
        }
    }
}

/// Waits until both instances have left `primary`, and so no longer subscribe there.
fn wait_until_left(primary: &Server) {
    wait_until("the instances have left the old primary", || {
        primary
            .command::<Vec<String>>(&["PUBSUB", "CHANNELS", "*:fleet"])
            .is_empty()
    });
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_planned_sentinel_failover_loses_no_increment_and_counts_none_twice() {
    let sentinels = Sentinels::start();
    sentinels.wait_for_quorum();
    let old = sentinels.primary();
    wait_for_replicas(old);
    assert_exact_through(sentinels.url(), || {
        sentinels.switch_over();
        wait_until_left(old);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn nor_does_a_cluster_failover_or_a_takeover() {
    let mut cluster = Cluster::start();
    let slot = cluster.slot("{shop:rows}");
    let first = cluster.owner(slot).unwrap();
    let second = cluster.add_replica(first);
    let nodes = cluster.nodes();
    assert_exact_through(cluster.url(), || {
        for (from, to, order) in [
            (first, second, &["CLUSTER", "FAILOVER"][..]),
            (second, first, &["CLUSTER", "FAILOVER", "TAKEOVER"]),
        ] {
            wait_until("writes wait for the replica", || waits(&nodes[from]) > 10);
            // On Redis 6.2 a former primary is silent for some seconds, and falls behind.
            wait_until("the replica is in step", || nodes[to].follows(&nodes[from]));
            let before = waits(&nodes[from]);
            wait_until("writes wait again", || waits(&nodes[from]) > before + 10);
            nodes[to].run(order);
            wait_until("the roles have changed", || {
                nodes[to].is_primary() && !nodes[from].is_primary()
            });
        }
    })
    .await;
}

#[tokio::test]
async fn a_primary_that_has_lost_one_of_its_replicas_pauses_and_then_goes_on() {
    let primary = Server::start();
    let [promoted, _other] = [replica_of(&primary), replica_of(&primary)];
    let fleet = Fleet::at(primary.url());
    fleet.join("").await.counters().add(&'A', 1).await.unwrap();

    promoted.run(&["REPLICAOF", "NO", "ONE"]);
    wait_until("the replica has left", || {
        primary.info("connected_slaves").unwrap() == "1"
    });
    // This instance never saw the replica.
    let (counters, table) = (fleet.join("").await.counters(), Table::default());
    let error = counters.add(&'A', 10).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert!(
        error.to_string().contains("replica has just left"),
        "{error}"
    );

    eventually("it writes", async || counters.add(&'A', 100).await.is_ok()).await;
    counters.flush_to(table.adding()).unwrap();
    counters.flush().await.unwrap();
    assert_eq!(table.rows(), [('A', 101)]);
}

#[tokio::test]
async fn a_write_and_a_batch_wait_for_every_replica_until_one_counts_as_silent() {
    let primary = Server::start();
    let [frozen, _other] = [replica_of(&primary), replica_of(&primary)];
    let session = Fleet::at(primary.url()).session().await;
    let (store, key) = (session.pending_writes().unwrap(), Key::new("rows:A"));
    let append = || store.append(&key, "".into(), Some(1), 9);
    let take = || store.take("rows", Take::new(9, seconds(600)));
    assert_eq!(append().await.unwrap(), Appended::Stored);

    frozen.freeze();
    let (appended, taken) = tokio::join!(append(), take());
    for error in [appended.unwrap_err(), taken.unwrap_err()] {
        assert!(error.to_string().contains("replicas may lack"), "{error}");
    }
    eventually("it writes", async || append().await.is_ok()).await;
    let is_batch = async || matches!(take().await, Ok(Taken::Batch(..)));
    eventually(
        "the batch is given out, long before its lease ends",
        is_batch,
    )
    .await;
}

/// Redis gives a replica's lag as -1 for a moment at the start of a second.
#[tokio::test]
async fn every_write_waits_at_the_turn_of_a_second_too() {
    let primary = Server::start();
    let _replica = replica_of(&primary);
    let counters = Fleet::at(primary.url()).join("").await.counters();
    let second = || UNIX_EPOCH.elapsed().unwrap().as_secs();
    let (last, mut writes) = (second() + 3, 0);
    while second() <= last {
        counters.add(&'A', 1).await.unwrap();
        writes += 1;
    }
    let waits = waits(&primary);
    // One more has tried the command.
    assert!(waits > writes, "{waits} waits for {writes} writes");
}

#[tokio::test]
async fn writes_that_share_a_wait_all_fail_if_their_connection_ends() {
    let primary = Server::start();
    let replica = replica_of(&primary);
    let session = Fleet::at(primary.url()).session().await;
    let (store, key) = (session.pending_writes().unwrap(), Key::new("rows:A"));
    let append = || store.append(&key, "".into(), Some(1), 9);
    append().await.unwrap();

    replica.freeze();
    let (results, ()) = tokio::join!(join_all((0..20).map(|_| append())), async {
        let is_waiting = async || primary.info("blocked_clients").unwrap() == "1";
        eventually("they wait", is_waiting).await;
        session.close().await;
    });
    assert!(results.iter().all(Result::is_err), "{results:?}");
}

#[tokio::test]
async fn a_full_primary_with_a_replica_still_flushes() {
    let (primary, table) = (
        Server::with_config("maxmemory-policy volatile-lru"),
        Table::default(),
    );
    let _replica = replica_of(&primary);
    let node = Fleet::at(primary.url()).join("").await;
    node.set(&[('A', 1)]).await;
    primary.run(&["CONFIG", "SET", "maxmemory", "1"]);
    node.values().flush_to(table.replacing()).unwrap();
    node.values().flush().await.unwrap();
    assert_eq!(table.rows(), [('A', 1)]);
}

#[tokio::test]
async fn with_replicas_a_user_who_may_not_wait_is_refused_with_the_rule() {
    let primary = Server::start();
    let _replica = replica_of(&primary);
    for rule in documented_rules() {
        primary.run(&rule);
    }
    let fleet = Fleet::at(format!("redis://shop:secret@{}", primary.address()));
    let (counters, table) = (fleet.join("").await.counters(), Table::default());
    let error = counters.add(&'A', 1).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Misconfigured);
    assert!(error.to_string().contains("add +wait"), "{error}");

    primary.run(&["ACL", "SETUSER", "shop", "+wait"]);
    counters.add(&'A', 10).await.unwrap();
    assert_eq!(table.total(&counters, 'A').await, 10);
}
