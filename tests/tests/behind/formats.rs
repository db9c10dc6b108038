//! What is stored. Pending writes outlive a deploy, so a change here needs a new version.

use std::collections::BTreeMap;

use cache_tests::server::Server;

use crate::fleet::Fleet;
use crate::sink::{Table, held, start_flush};

const PREFIX: &str = "shop:{shop:rows}:behind1";

/// `'A'`, and then `7`, each in MessagePack under `version = 3`.
const KEY: &[u8] = b"\x01\0\0\0\x03\x02\xbe\xdd\xfd\xfc\xbf\xe6\x8f\x8f\0\0\0\x02\xa1A";
const VALUE: &[u8] = b"\x02\x75\xda\x9d\x14\x62\x0b\x9c\xe2\0\0\0\x01\x07";
const SETTINGS: &str = "codec = 'messagepack'\nversion = 3";

fn rows(server: &Server) -> BTreeMap<String, Vec<u8>> {
    server.command(&["HGETALL", &format!("{PREFIX}:rows")])
}

/// Stores a waiting part as another build would have.
fn plant(server: &Server, key: &str, part: &[u8]) {
    let (rows, field) = (format!("{PREFIX}:rows"), format!("w:rows:{key}"));
    server.run(&[b"HSET", rows.as_bytes(), field.as_bytes(), part]);
    for set in ["fresh", "backlog"] {
        let (set, member) = (format!("{PREFIX}:{set}"), format!("rows:{key}"));
        server.run(&["ZADD", &set, "5", &member]);
    }
}

fn letter_of(part: &[u8]) -> String {
    let letter = part.splitn(3, |byte| *byte == b' ').nth(2).unwrap();
    letter.escape_ascii().to_string()
}

#[tokio::test]
async fn a_value_is_stored_as_documented_and_without_a_ttl() {
    let server = Server::start();
    let node = Fleet::at(server.url()).join(SETTINGS).await;
    node.set(&[('A', 7)]).await;
    let golden = [KEY, VALUE].concat().escape_ascii().to_string();
    assert_eq!(letter_of(&rows(&server)["w:rows:A"]), golden);
    for name in ["rows", "fresh", "backlog"] {
        let ttl: i64 = server.command(&["PTTL", &format!("{PREFIX}:{name}")]);
        assert_eq!(ttl, -1, "{name}");
    }

    node.values().flush_to(Table::default().adding()).unwrap();
    node.values().flush().await.unwrap();
    let meta = format!("{PREFIX}:meta");
    let left: Vec<String> = server.command(&["KEYS", "*behind*"]);
    assert!(server.command::<i64>(&["PTTL", &meta]) > 0);
    assert_eq!(left, [meta]);
}

#[tokio::test]
async fn a_counter_is_stored_as_documented() {
    let server = Server::start();
    let counters = Fleet::at(server.url()).join(SETTINGS).await.counters();
    let (sink, mut calls) = held();
    counters.flush_to(sink).unwrap();
    counters.add(&'A', -5).await.unwrap();
    let _flush = start_flush!(counters);
    let _call = calls.next().await;
    counters.add(&'A', 2).await.unwrap();

    let rows = rows(&server);
    assert_eq!(letter_of(&rows["s:rows:A"]), KEY.escape_ascii().to_string());
    assert_eq!(letter_of(&rows["w:rows:A"]), KEY.escape_ascii().to_string());
    assert_eq!(rows["a:rows:A"], b"2");
    let trip: Vec<_> = str::from_utf8(&rows["t:rows:A"])
        .unwrap()
        .split(' ')
        .collect();
    assert!(matches!(trip[..], [_, "0", "0", _, "-5", ""]), "{trip:?}");
}

#[tokio::test]
async fn what_this_build_cannot_read_is_kept_and_never_misread() {
    let (server, table) = (Server::start(), Table::default());
    let good = [b"5 6 ", KEY, VALUE].concat();
    let mut future = good.clone();
    future[4] = 3;
    plant(&server, "A", &good);
    plant(&server, "F", &future);
    plant(&server, "G", b"garbage");
    for length in 4..good.len() {
        plant(&server, &format!("cut{length}"), &good[..length]);
    }

    let settings = format!("{SETTINGS}\nflush_attempts = 2");
    let node = Fleet::at(server.url()).join(&settings).await;
    assert_eq!((node.read('A', 0).await, node.read('F', 0).await), (7, 0));
    node.values().flush_to(table.replacing()).unwrap();
    node.values().flush().await.unwrap();
    assert_eq!(table.lock().calls, [[('A', 7)]]);
    let letters = node.values().dead_letters(999).await.unwrap();
    assert_eq!(letters.len(), 2 + good.len() - 4);
    assert!(letters[0].cause().contains("format 3"), "{letters:?}");
    assert_eq!(rows(&server)["s:rows:F"], future);
}

/// The value above for `'A'` in the namespace `shop`, under the key of 32 ones.
const ENCRYPTED: &[u8] = b"\
    \x02\xaa\xbc\x67\x87\xb6\x63\x40\xb3\x09\x6f\x7d\x2b\x8e\xde\x0e\xfa\xab\xad\x32\
    \x97\x5d\xfd\x0e\x4e\x8c\x40\x4a\xdb\x92\x83\x33\x73\xa4\x19\xc6\x3c\x1a\xcb\x5d\
    \x2e\x29\x3b\x04\x8a\x98\xf8\xa2\x10\x2b\xa2\xc7\x1b\x5c\xc9\x8f\x04\xd6\x15\xdb\
    \x28\x8a\xcb\x38\x27\x7c\xb0\x1f\x2d\x5e\xb4\xd8\x06\x2b\xfe\x69\xb8\x70\x12";

#[tokio::test]
async fn an_encrypted_value_opens_under_its_own_key_and_no_other() {
    let server = Server::start();
    let node = Fleet::at(server.url()).with_keys(&[1]).join(SETTINGS).await;
    node.set(&[('A', 7)]).await;
    let stored = rows(&server).remove("w:rows:A").unwrap();
    let stored = stored.splitn(3, |byte| *byte == b' ').nth(2).unwrap();
    // The format and the id of the key come before the nonce.
    assert_eq!(
        (&stored[..5], stored.len()),
        (&ENCRYPTED[..5], ENCRYPTED.len())
    );

    for key in ["A", "B"] {
        plant(&server, key, &[b"5 5 ", ENCRYPTED].concat());
    }
    assert_eq!((node.read('A', 0).await, node.read('B', 0).await), (7, 0));
}
