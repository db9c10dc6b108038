//! The working tree's `cachectl` operates a fleet that runs a release.

use std::process::Command;

use cache_tests::server::Server;
use serde_json::Value;

use crate::build;
use crate::fleet::Peer;

fn cachectl(server: &Server, args: &str) -> Value {
    let output = Command::new(env!("CARGO_BIN_EXE_cachectl-under-test"))
        .env_clear()
        .args([
            "--redis",
            &server.url(),
            "--namespace",
            "shop",
            "--json",
            "--yes",
        ])
        .args(args.split(' '))
        .output()
        .unwrap();
    assert!(output.status.success(), "{args}: {output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn it_reads_the_entries_of_a_release_whose_strict_readers_follow_its_writes() {
    for release in build::releases() {
        let server = Server::start();
        let mut peer = Peer::start(release, &server.url(), "consistency = 'strict'");
        peer.warm("price 1", 1);
        peer.warm("product acme 7", 1);
        assert_eq!(cachectl(&server, "caches")["caches"][1]["entries"], 1);
        let explained = cachectl(&server, "explain products acme:7");
        assert_eq!(explained["state"], "fresh");
        assert_eq!(explained["entry"]["version"], 3);

        for (row, write) in (2..).zip([
            "evict products acme:7",
            "evict-tag tenant:acme",
            "clear products",
        ]) {
            cachectl(&server, write);
            peer.expect(
                &format!("read product acme 7 {row}"),
                &format!("{row} from origin"),
            );
            peer.warm("product acme 7", row);
        }
        // Its joining has voided nothing.
        peer.warm("price 1", 1);
        assert_eq!(cachectl(&server, "explain prices 1")["state"], "fresh");
        peer.expect("health", "Healthy, 0 gaps, 0 store errors");
    }
}
