//! Sinks that fail, and dead letters.

use std::future::pending;

use cache_core::behind::ErrorKind;
use cache_tests::rig::{Logs, eventually, millis, seconds, timed};
use tokio::time::{Instant, sleep};

use crate::fleet::Fleet;
use crate::sink::{Batch, Table, held, start_flush};

everywhere! {
    a_bad_item_becomes_a_dead_letter_and_the_rest_of_its_batch_lands,
    a_newer_value_replaces_a_dead_letter,
    a_value_written_during_the_last_attempt_is_tried,
    a_discarded_letter_is_gone_for_reads_too,
    with_the_dead_letters_full_an_item_stays_in_the_backlog,
    a_write_that_no_longer_decodes_becomes_a_dead_letter,
    a_sink_that_panics_or_hangs_has_failed,
    an_item_is_retried_after_longer_and_longer_pauses,
}

async fn a_bad_item_becomes_a_dead_letter_and_the_rest_of_its_batch_lands(fleet: Fleet) {
    let (node, table) = (fleet.join("flush_attempts = 3").await, Table::default());
    let values = node.values();
    values.flush_to(table.replacing()).unwrap();
    table.lock().poison.insert('K');
    let writes: Vec<_> = ('A'..='Z').map(|key| (key, 1)).collect();
    node.set(&writes).await;
    values.flush().await.unwrap();

    assert_eq!(table.rows().len(), 25);
    let alone = |call: &&Vec<_>| **call == [('K', 1)];
    assert_eq!(table.lock().calls.iter().filter(alone).count(), 3);
    let letters = values.dead_letters(usize::MAX).await.unwrap();
    let [letter] = &letters[..] else {
        panic!("{letters:?}");
    };
    assert_eq!(letter.update().map(|it| (it.key, it.value)), Some(('K', 1)));
    assert_eq!(letter.name(), "rows:K");
    assert_eq!(letter.cause(), "a constraint failed");
    assert_eq!(node.stats().write_behind_dead_letters, 1);
    assert_eq!(node.read('K', 0).await, 1);
    assert!(values.dead_letters(0).await.unwrap().is_empty());

    table.lock().poison.clear();
    assert_eq!(values.replay().await.unwrap(), 1);
    values.flush().await.unwrap();
    assert_eq!(table.rows(), writes);
    assert!(values.dead_letters(9).await.unwrap().is_empty());
}

async fn a_newer_value_replaces_a_dead_letter(fleet: Fleet) {
    let (node, table) = (fleet.join("flush_attempts = 1").await, Table::default());
    let values = node.values();
    values.flush_to(table.replacing()).unwrap();
    table.lock().poison.insert('A');
    node.set(&[('A', 1)]).await;
    values.flush().await.unwrap();
    let letter = values.dead_letters(9).await.unwrap().remove(0);

    node.set(&[('A', 2)]).await;
    assert_eq!(values.replay().await.unwrap(), 0);
    values.flush().await.unwrap();
    assert!(!values.discard(&letter).await.unwrap());
    table.lock().poison.clear();
    assert_eq!(values.replay().await.unwrap(), 1);
    values.flush().await.unwrap();
    assert_eq!(table.lock().calls, [[('A', 1)], [('A', 2)], [('A', 2)]]);
}

async fn a_value_written_during_the_last_attempt_is_tried(fleet: Fleet) {
    let (node, (sink, mut calls)) = (fleet.join("flush_attempts = 1").await, held());
    node.values().flush_to(sink).unwrap();
    node.set(&[('A', 1)]).await;
    let flush = start_flush!(node.values());
    let call = calls.next().await;
    node.set(&[('A', 2)]).await;
    call.fail();
    let call = calls.next().await;
    assert_eq!(call.batch[0].value, 2);
    call.confirm();
    flush.await.unwrap();
}

async fn a_discarded_letter_is_gone_for_reads_too(fleet: Fleet) {
    let (node, table) = (fleet.join("flush_attempts = 1").await, Table::default());
    let values = node.values();
    values.flush_to(table.replacing()).unwrap();
    table.lock().poison.insert('A');
    node.set(&[('A', 1)]).await;
    values.flush().await.unwrap();
    assert_eq!(node.read('A', 0).await, 1);

    let letter = values.dead_letters(9).await.unwrap().remove(0);
    assert!(values.discard(&letter).await.unwrap());
    assert_eq!(node.read('A', 0).await, 0);
    assert_eq!(values.replay().await.unwrap(), 0);
}

async fn with_the_dead_letters_full_an_item_stays_in_the_backlog(fleet: Fleet) {
    let settings = "flush_attempts = 1\nmax_backlog = 1\nflush_interval = '5ms'";
    let (node, table) = (fleet.join(settings).await, Table::default());
    let values = node.values();
    values.flush_to(table.replacing()).unwrap();
    table.lock().poison.extend(['A', 'B']);
    node.set(&[('A', 1)]).await;
    values.flush().await.unwrap();
    node.set(&[('B', 1)]).await;
    eventually("B is retried", async || table.lock().calls.len() > 3).await;
    assert_eq!(values.dead_letters(9).await.unwrap().len(), 1);

    table.lock().poison.clear();
    values.flush().await.unwrap();
    assert_eq!(table.rows(), [('B', 1)]);
}

async fn a_write_that_no_longer_decodes_becomes_a_dead_letter(fleet: Fleet) {
    let old = fleet.join("").await.0.cache::<String>("rows");
    let old = old.write_behind::<char>().unwrap();
    old.set(&'A', &"one".to_owned()).await.unwrap();
    fleet.join("version = 2").await.set(&[('B', 1)]).await;
    let (node, table) = (fleet.join("flush_attempts = 2").await, Table::default());
    node.set(&[('C', 1)]).await;
    node.values().flush_to(table.replacing()).unwrap();
    node.values().flush().await.unwrap();

    assert_eq!(table.lock().calls, [[('C', 1)]]);
    let letters = node.values().dead_letters(9).await.unwrap();
    assert!(letters.iter().all(|letter| letter.update().is_none()));
    assert!(letters[0].cause().contains("does not decode"));
    assert!(letters[1].cause().contains("`version = 2`"));
    let readable = old.dead_letters(1).await.unwrap();
    assert_eq!(readable[0].update().unwrap().value, "one");
}

async fn a_sink_that_panics_or_hangs_has_failed(fleet: Fleet) {
    let settings = "flush_attempts = 1\nflush_timeout = '50ms'\nflush_batch = 1";
    let node = fleet.join(settings).await;
    let sink = |batch: Batch| async move {
        assert_eq!(batch[0].key, 'B', "this is the sink's own panic");
        pending::<Result<(), String>>().await
    };
    node.values().flush_to(sink).unwrap();
    node.set(&[('A', 1), ('B', 1)]).await;
    node.values().flush().await.unwrap();
    let letters = node.values().dead_letters(9).await.unwrap();
    assert_eq!(letters[0].cause(), "the sink panicked");
    assert_eq!(letters[1].cause(), "the sink ran into `flush_timeout`");
}

async fn an_item_is_retried_after_longer_and_longer_pauses(fleet: Fleet) {
    let (node, (sink, mut calls)) = (fleet.join("flush_backoff = '50ms'").await, held());
    node.values().flush_to(sink).unwrap();
    node.set(&[('A', 1)]).await;
    let flush = start_flush!(node.values());
    let mut call = calls.next().await;
    for pause in [50, 100, 200] {
        call.fail();
        let took;
        (call, took) = timed(calls.next()).await;
        assert!(took >= millis(pause - 1), "{took:?}");
    }
    call.confirm();
    flush.await.unwrap();
}

const BUILT_IN: &str = "flush_interval = '1s'\nflush_backoff = '100ms'";

fn many_keys() -> Vec<(char, i64)> {
    ('\u{100}'..).take(1000).map(|key| (key, 1)).collect()
}

#[tokio::test(start_paused = true)]
async fn ten_minutes_without_the_origin_cost_few_calls_and_no_dead_letter() {
    let (node, table) = (Fleet::memory().join(BUILT_IN).await, Table::default());
    let writes = many_keys();
    table.lock().poison = writes.iter().map(|(key, _)| *key).collect();
    node.values().flush_to(table.replacing()).unwrap();
    node.set(&writes).await;
    sleep(seconds(600)).await;
    let calls = table.lock().calls.len();
    assert!((25..40).contains(&calls), "{calls}");

    table.lock().poison.clear();
    sleep(seconds(30)).await;
    assert_eq!(table.rows(), writes);
}

#[tokio::test(start_paused = true)]
async fn a_new_write_does_not_wait_behind_a_thousand_bad_ones() {
    let (node, table) = (Fleet::memory().join(BUILT_IN).await, Table::default());
    table.lock().poison = many_keys().iter().map(|(key, _)| *key).collect();
    node.values().flush_to(table.replacing()).unwrap();
    node.set(&many_keys()).await;
    sleep(seconds(100)).await;

    let began = Instant::now();
    node.set(&[('A', 1)]).await;
    eventually("it lands", async || table.rows() == [('A', 1)]).await;
    assert!(began.elapsed() < seconds(27), "more than one pause");
}

#[tokio::test(start_paused = true)]
async fn what_a_shutdown_cannot_drain_waits_for_the_next_instance() {
    let (logs, fleet, table) = (Logs::capture(), Fleet::memory(), Table::default());
    let node = fleet
        .join("drain_timeout = '2s'\nflush_backoff = '1s'")
        .await;
    table.lock().poison.insert('Ж');
    node.values().flush_to(table.replacing()).unwrap();
    node.set(&[('Ж', 31337)]).await;
    let error = node.values().flush().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    assert!(timed(node.0.shutdown()).await.1 < seconds(3));
    assert_eq!(logs.count("shut down with writes pending"), 1);
    for private in ["Ж", "%D0", "31337", "constraint"] {
        assert_eq!(logs.count(private), 0);
    }

    table.lock().poison.clear();
    let next = fleet.join("").await;
    next.values().flush_to(table.replacing()).unwrap();
    next.0.shutdown().await;
    assert_eq!(table.rows(), [('Ж', 31337)]);
}

#[tokio::test(start_paused = true)]
async fn many_bad_items_hold_up_the_good_ones_for_seconds_at_most() {
    let node = Fleet::memory()
        .join("flush_backoff = '100ms'\nflush_interval = '1s'")
        .await;
    let (table, keys) = (Table::default(), ('\u{100}'..).take(500));
    table.lock().poison.extend(keys.clone().step_by(20));
    node.set(&keys.map(|key| (key, 1)).collect::<Vec<_>>())
        .await;
    node.values().flush_to(table.replacing()).unwrap();
    sleep(seconds(3)).await;
    assert!(table.rows().len() > 20);
    sleep(seconds(17)).await;
    assert_eq!(table.rows().len(), 475);
}
