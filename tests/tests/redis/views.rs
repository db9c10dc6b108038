//! Instances that see a Cluster differently for a moment do not void its entries over and over.
//!
//! Real nodes cannot be made to disagree on cue, so these give the heartbeat's script the views.

use cache_tests::server::Server;

use crate::instance::{CONTROL, unique};

const HEARTBEAT: &str = concat!(
    include_str!("../../../cache-redis/src/script/clock.lua"),
    include_str!("../../../cache-redis/src/script/control.lua"),
    include_str!("../../../cache-redis/src/script/servers.lua"),
    include_str!("../../../cache-redis/src/script/losses.lua"),
    include_str!("../../../cache-redis/src/script/heartbeat.lua"),
);

/// Says whether a heartbeat with this view of the primaries recorded a loss. The view is "node=id ..",
/// and each node has been reported before.
fn records_loss(server: &Server, view: &str) -> bool {
    let primary = |(node, id): (&str, &str)| {
        let (flags, run) = (if node == "a" { "c" } else { "" }, id.to_uppercase());
        format!("{node},{id},{run},{flags},,1-2,, ")
    };
    let view: String = view
        .split(' ')
        .filter_map(|it| it.split_once('='))
        .map(primary)
        .collect();
    let record = || server.command::<[Option<String>; 2]>(&["HMGET", CONTROL, "epoch", "losses"]);
    let (before, nonce) = (record(), format!("{:016x}", unique()));
    server.run(&[
        "EVAL", HEARTBEAT, "1", CONTROL, &nonce, &view, "", "", "", "1", "", "", "own", "echo",
    ]);
    record() != before
}

/// The first view starts the first epoch. Those marked `!` must record a loss.
fn check(views: &[&str]) -> Server {
    let server = Server::start();
    for (index, view) in views.iter().enumerate() {
        let expected = index == 0 || view.starts_with('!');
        assert_eq!(
            records_loss(&server, view),
            expected,
            "view {index}: {view}"
        );
    }
    server
}

#[test]
fn a_restart_counts_once() {
    check(&[
        "a=a1 b=b1",
        "a=a1 b=",
        "! a=a1 b=b2",
        "a=a1 b=b1",
        "a=a1 b=b2",
        "! a=a1 b=b3",
    ]);
}

#[test]
fn a_failover_counts_once_and_so_does_the_way_back() {
    let (before, after) = ("a=a1 b=b1", "a=a1 c=c1");
    check(&[
        before,
        "a=a1 c=",
        "! a=a1 c=c1",
        before,
        "a=a1 b=",
        after,
        before,
        "! a=a1 b=b2",
    ]);
}

#[test]
fn adding_or_removing_a_primary_does_not_count() {
    let (small, large) = ("a=a1 b=b1", "a=a1 b=b1 c=c1");
    check(&[
        small,
        large,
        small,
        large,
        "a=a1 c=c1",
        large,
        "a=a1 c=c1",
        "! a=a1 c=c2",
    ]);
}

#[test]
fn a_view_that_differs_for_long_is_believed() {
    let server = check(&["a=a1 b=b1", "! a=a1 c=c1", "a=a1 b=b1"]);
    for field in ["born", "changed"] {
        server.run(&["HINCRBY", CONTROL, field, "-31000000"]);
    }
    assert!(records_loss(&server, "a=a1 b=b1"));
}

#[test]
fn version_1_of_the_record_still_tells_a_restart() {
    for (view, is_loss) in [("a=a1 b=b1", false), ("a=a1 b=b2", true)] {
        let server = check(&["a=a1 b=b1"]);
        let (ids, with_runs) = ("a=a1 b=b0", "a=a1/A1 b=b1/B1");
        let record = ["primaries", ids, "servers_for", ids, "servers", with_runs];
        server.run(&[&["HSET", CONTROL], &record[..]].concat());
        assert_eq!(records_loss(&server, view), is_loss, "{view}");
    }
}
