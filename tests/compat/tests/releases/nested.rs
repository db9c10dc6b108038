//! Entries that were made from nested reads, beside the releases.

use cache_tests::server::Server;

use crate::build::{releases, working_tree};
use crate::fleet::Peer;

fn start(server: &Server) -> (Peer, Peer) {
    let old = Peer::start(&releases()[0], &server.url(), "");
    let new = Peer::start(&working_tree(), &server.url(), "");
    (old, new)
}

#[test]
fn each_write_of_release_1_voids_what_was_made_from_its_target() {
    for (write, total) in [
        ("evict-prices 7", 3),
        ("purge-price 7", 3),
        ("put-price 7 9", 10),
        ("clear-prices", 3),
        ("evict-tenant acme", 3),
        ("purge-tenant acme", 3),
    ] {
        let server = Server::start();
        let (mut old, mut new) = start(&server);
        old.warm("price 7", 1);
        new.expect("read total 7 1", "2 from l2 and origin");
        new.expect("read total 7 1", "2 from l1");

        old.write(write);

        // It has not read the entry before, so only what Redis holds tells it of the write.
        let mut newcomer = Peer::start(&working_tree(), &server.url(), "");
        let answer = newcomer.ask("read total 7 2");
        assert!(
            answer.starts_with(&format!("{total} from")),
            "{write}: {answer}"
        );
        new.expect_change("read total 7 2", "2 from l1", &format!("{total} from l2"));
    }
}

#[test]
fn an_entry_of_release_2_opens_with_its_dependencies() {
    let server = Server::start();
    let mut old = Peer::start(&releases()[1], &server.url(), "follow_nested = true");
    let [mut first, mut second] = [(); 2].map(|()| Peer::start(&working_tree(), &server.url(), ""));
    old.expect("read total 7 1", "2 from origin");
    first.expect("read total 7 5", "2 from l2");
    old.write("evict-prices 7");
    second.expect("read total 7 5", "6 from l2 and origin");
}

#[test]
fn an_entry_that_release_2_made_without_following_its_reads_is_a_miss() {
    let server = Server::start();
    let mut old = Peer::start(&releases()[1], &server.url(), "");
    old.expect("read total 7 1", "2 from origin");
    old.write("evict-prices 7");
    let mut new = Peer::start(&working_tree(), &server.url(), "");
    new.expect("read total 7 5", "6 from l2 and origin");
}
