//! `dead-letters`.

use std::future::ready;
use std::sync::{Arc, Mutex};

use cache_core::behind::{Update, WriteBehind};
use cache_tests::rig::eventually;
use serde_json::json;

use crate::service::{Service, shop};

pub(crate) const WRITE_BEHIND: &str = "
    [caches.notes]
    write_behind = true
    flush_attempts = 1
    flush_backoff = '1ms'";

/// The keys that the database has got, or `None` while it fails.
type Database = Arc<Mutex<Option<Vec<u64>>>>;

/// Makes dead letters of the keys below `count`.
pub(crate) async fn fail_writes(
    service: &Service,
    count: u64,
) -> (WriteBehind<u64, String>, Database) {
    let notes: WriteBehind<u64, String> = service.caches.cache("notes").write_behind().unwrap();
    let database = Database::default();
    let for_sink = database.clone();
    let sink = move |batch: Vec<Update<u64, String>>| {
        let mut rows = for_sink.lock().unwrap();
        let written = rows
            .as_mut()
            .map(|rows| rows.extend(batch.iter().map(|it| it.key)));
        ready(written.ok_or_else(|| format!("cannot store {}", batch[0].value)))
    };
    notes.flush_to(sink).unwrap();
    for key in 0..count {
        notes.set(&key, &"private".to_owned()).await.unwrap();
    }
    notes.flush().await.unwrap();
    (notes, database)
}

#[tokio::test(flavor = "multi_thread")]
async fn they_are_listed_without_their_values_and_replayed() {
    let (_server, service, cachectl) = shop(WRITE_BEHIND).await;
    let (notes, database) = fail_writes(&service, 3).await;
    assert_eq!(cachectl.json("caches")["caches"][0]["dead_letters"], 3);
    let listed = cachectl.json("dead-letters list notes --limit 2");
    assert_eq!(listed["total"], 3);
    let [first, _] = &listed["dead_letters"].as_array().unwrap()[..] else {
        panic!("{listed}");
    };
    assert_eq!(
        (&first["key"], &first["attempts"]),
        (&json!("notes:0"), &json!(1))
    );
    let text = cachectl.text("dead-letters list notes");
    assert!(text.contains("notes:2") && !format!("{text}{listed}").contains("private"));

    *database.lock().unwrap() = Some(Vec::new());
    assert_eq!(cachectl.json("dead-letters replay notes")["replayed"], 3);
    notes.flush().await.unwrap();
    let mut rows = database.lock().unwrap().take().unwrap();
    rows.sort_unstable();
    assert_eq!(rows, [0, 1, 2]);
    cachectl.fails(
        "dead-letters list notes",
        3,
        "with nothing pending leaves no trace",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_discarded_letter_is_gone_for_reads_too() {
    let (_server, service, cachectl) = shop(WRITE_BEHIND).await;
    let (notes, _) = fail_writes(&service, 3).await;
    let cache = service.caches.cache::<String>("notes");
    let read =
        async |key: u64| -> String { cache.get_or_load(&key, || ready("stored".to_owned())).await };
    for key in 0..3 {
        assert_eq!(read(key).await, "private");
    }

    cachectl.fails("dead-letters discard notes", 2, "or --all");
    cachectl.fails("dead-letters discard notes 9", 3, "no dead letter");
    cachectl.fails("dead-letters discard notes 1", 2, "add --yes");
    cachectl.fails("dead-letters discard notes --all", 2, "3 in all");
    assert_eq!(
        cachectl.json("dead-letters discard notes:1 --yes")["discarded"],
        1
    );
    eventually("reads follow", async || read(1).await == "stored").await;
    assert_eq!(read(2).await, "private");
    cachectl.fails("dead-letters discard notes 1 --yes", 3, "no dead letter");

    assert_eq!(
        cachectl.json("dead-letters discard notes --all --yes")["discarded"],
        2
    );
    eventually("reads follow", async || read(2).await == "stored").await;
    assert!(notes.dead_letters(9).await.unwrap().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn explain_and_evict_tell_of_a_write_that_readers_still_see() {
    let config = format!("{WRITE_BEHIND}\n[caches.drafts]\nwrite_behind = true");
    let (_server, service, cachectl) = shop(&config).await;
    let _notes = fail_writes(&service, 1).await;
    // It has no sink, so its write stays in the backlog.
    let drafts: WriteBehind<u64, String> = service.caches.cache("drafts").write_behind().unwrap();
    drafts.set(&0, &"private".to_owned()).await.unwrap();

    for (name, pending, words) in [
        ("notes", "dead_letter", "a dead letter"),
        ("drafts", "in_backlog", "a write in the backlog"),
    ] {
        let text = cachectl.text(&format!("explain {name} 0"));
        assert!(text.contains(words) && !text.contains("private"), "{text}");
        let text = cachectl.text(&format!("evict {name} 0"));
        assert!(text.contains("an evict does not withdraw it"), "{text}");
        let pending_of =
            |key| cachectl.json(&format!("explain {name} {key}"))["pending_write"].take();
        assert_eq!([0, 1].map(pending_of), [pending, "none"]);

        let cache = service.caches.cache::<String>(name);
        let read: String = cache.get_or_load(&0, || ready("stored".to_owned())).await;
        assert_eq!(read, "private");
    }
    cachectl.fails("dead-letters discard drafts 0", 3, "no dead letter");
}
