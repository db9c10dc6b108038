//! A write of one build reaches Redis and the other's L1, and ends only the entries that it names.

use crate::build::working_tree;
use crate::fleet::{Peer, in_both_directions};

/// The reader has 1 in L1 for both reads. After `write`, with 2 in the origin, it must give
/// `answer` for the `target` and still have the `bystander` in L1.
fn check(write: &str, target: &str, answer: &str, bystander: &str) {
    in_both_directions("", |writer, reader, _| {
        reader.warm(target, 1);
        reader.warm(bystander, 1);
        writer.write(write);
        // A release loads, where the working tree finds what was put.
        let answer = if reader.is_release {
            "2 from origin"
        } else {
            answer
        };
        reader.expect_change(&format!("read {target} 2"), "1 from l1", answer);
        reader.expect(&format!("read {bystander} 2"), "1 from l1");
    });
}

#[test]
fn a_put_replaces_the_value() {
    check("put-price 7 9", "price 7", "9 from l2", "price 8");
}

#[test]
fn a_put_in_a_declared_cache_replaces_the_value() {
    let (target, bystander) = ("product acme 7", "product acme 8");
    check("put-product acme 7 9", target, "9 from l2", bystander);
}

#[test]
fn an_evict_ends_each_of_its_keys() {
    check("evict-prices 7", "price 7", "2 from origin", "price 8");
    check("evict-prices 5,6,7", "price 7", "2 from origin", "price 8");
}

#[test]
fn an_evict_of_a_declared_tag_ends_its_entries() {
    let (target, bystander) = ("product acme 7", "product other 7");
    check("evict-tenant acme", target, "2 from origin", bystander);
}

#[test]
fn an_evict_of_a_tag_from_the_result_ends_its_entries() {
    check("evict-row 1", "product acme 7", "2 from origin", "price 7");
}

#[test]
fn a_soft_purge_makes_a_key_or_a_tag_stale() {
    check("purge-price 7", "price 7", "2 from origin", "price 8");
    let (target, bystander) = ("product acme 7", "product other 7");
    check("purge-tenant acme", target, "2 from origin", bystander);
}

#[test]
fn a_clear_ends_the_entries_of_its_cache() {
    check("clear-prices", "price 7", "2 from origin", "product acme 7");
}

#[test]
fn a_clear_of_the_namespace_ends_every_entry() {
    in_both_directions("", |writer, reader, _| {
        reader.warm("price 7", 1);
        reader.warm("product acme 7", 1);
        writer.write("clear");
        reader.expect_change("read price 7 2", "1 from l1", "2 from origin");
        reader.expect_change("read product acme 7 2", "1 from l1", "2 from origin");
    });
}

#[test]
fn a_hold_off_keeps_the_others_loads_out_of_the_cache() {
    in_both_directions("", |writer, reader, _| {
        reader.warm("price 7", 1);
        writer.write("hold-off-price 7");
        reader.expect_change("read price 7 2", "1 from l1", "2 from origin");
        reader.expect("read price 7 3", "3 from origin");
        writer.expect("read price 7 4", "4 from origin");
    });
}

#[test]
fn an_older_row_does_not_replace_the_others_newer_one() {
    in_both_directions("", |newer, older, server| {
        newer.write("put-product acme 7 9");
        older.write("put-product acme 7 8");
        let mut newcomer = Peer::start(&working_tree(), &server.url(), "");
        let answer = newcomer.ask("read product acme 7 9");
        assert!(answer.starts_with("9 from"), "{answer}");
    });
}
