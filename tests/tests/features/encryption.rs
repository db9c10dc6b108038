//! Entries under encryption, on Redis. The unit tests of the format alter and move them bit by bit.

use std::future::ready;

use cache_core::{BuildError, CacheManager, Level, State, with_info};
use cache_redis::RedisStore;
use cache_tests::rig::{Fleet, eventually};

const OLD: [u8; 32] = [0xa7; 32];
const NEW: [u8; 32] = [0xb8; 32];

async fn join(fleet: &Fleet, keys: &[[u8; 32]]) -> CacheManager {
    let store = RedisStore::new(fleet.server().url()).unwrap();
    let mut builder = CacheManager::builder()
        .config(fleet.config(""))
        .store(store);
    if !keys.is_empty() {
        builder = builder.encrypt_with(keys.iter().copied());
    }
    let caches = builder.build().await.unwrap();
    eventually("it is healthy", async || {
        caches.health().state() == State::Healthy
    })
    .await;
    caches
}

async fn read(caches: &CacheManager, id: u64, row: Option<&str>) -> Option<String> {
    let users = caches.cache::<String>("users");
    users
        .get_or_load(&id, || ready(row.map(str::to_owned)))
        .await
}

fn stored(fleet: &Fleet, id: u64) -> Vec<u8> {
    fleet
        .server()
        .command(&["GET", &format!("shop:users:{id}")])
}

fn unreadable(caches: &CacheManager) -> u64 {
    caches.stats().cache("users").unwrap().unreadable
}

#[tokio::test]
async fn instances_share_what_redis_cannot_read() {
    let fleet = Fleet::redis();
    let (a, b) = (join(&fleet, &[OLD]).await, join(&fleet, &[OLD]).await);
    read(&a, 1, Some("password")).await;
    a.cache("users").put(&2, "password".to_owned()).await;
    read(&a, 3, None).await;
    for id in [1, 2] {
        let bytes = stored(&fleet, id).escape_ascii().to_string();
        assert!(
            bytes.contains("2L") && !bytes.contains("password"),
            "{bytes}"
        );
        assert_eq!(read(&b, id, Some("loaded")).await.unwrap(), "password");
    }
    assert_eq!(read(&b, 3, Some("loaded")).await, None);
}

#[tokio::test]
async fn a_value_made_from_others_is_a_hit_in_redis() {
    let fleet = Fleet::redis();
    for level in [Level::Origin, Level::L2] {
        let caches = join(&fleet, &[OLD]).await;
        // An instance takes a value only if it knows the settings of its inputs.
        _ = caches.cache::<String>("users");
        let pages = caches.cache::<String>("pages");
        let page = pages.get_or_load(&1, || read(&caches, 1, Some("row")));
        let (page, info): (Option<String>, _) = with_info(page).await;
        assert_eq!((&*page.unwrap(), info.unwrap().level()), ("row", level));
    }
}

#[tokio::test]
async fn the_steps_of_a_rotation_lose_no_entry() {
    let fleet = Fleet::redis();
    let steps = [&[OLD][..], &[OLD, NEW], &[NEW, OLD], &[NEW]];
    for (id, pair) in (0..).step_by(2).zip(steps.windows(2)) {
        let (before, after) = (join(&fleet, pair[0]).await, join(&fleet, pair[1]).await);
        read(&before, id, Some("row")).await;
        read(&after, id + 1, Some("row")).await;
        assert_eq!(read(&after, id, None).await.unwrap(), "row");
        assert_eq!(read(&before, id + 1, None).await.unwrap(), "row");
    }
}

#[tokio::test]
async fn an_entry_of_another_key_or_in_clear_text_is_a_counted_miss_and_is_replaced() {
    let fleet = Fleet::redis();
    for (id, (writer, reader)) in
        (0..).zip([(&[OLD][..], &[NEW][..]), (&[], &[NEW]), (&[NEW], &[])])
    {
        read(&join(&fleet, writer).await, id, Some("theirs")).await;
        let caches = join(&fleet, reader).await;
        assert_eq!(read(&caches, id, Some("ours")).await.unwrap(), "ours");
        assert_eq!(unreadable(&caches), 1);
        assert_eq!(
            read(&join(&fleet, reader).await, id, None).await.unwrap(),
            "ours"
        );
    }
}

#[tokio::test]
async fn an_entry_that_was_altered_or_moved_is_a_counted_miss() {
    let fleet = Fleet::redis();
    read(&join(&fleet, &[OLD]).await, 1, Some("row")).await;
    let mut bytes = stored(&fleet, 1);
    fleet.server().run(&[b"SET", &b"shop:users:2"[..], &bytes]);
    *bytes.last_mut().unwrap() ^= 1;
    fleet.server().run(&[b"SET", &b"shop:users:1"[..], &bytes]);
    let caches = join(&fleet, &[OLD]).await;
    assert_eq!(
        (read(&caches, 1, None).await, read(&caches, 2, None).await),
        (None, None)
    );
    assert_eq!(unreadable(&caches), 2);
}

#[tokio::test]
async fn no_key_is_printed() {
    let builder = CacheManager::builder().store(cache_core::MemoryStore::new());
    let plain = format!("{builder:?}");
    let builder = builder.encrypt_with([OLD, NEW]);
    assert_eq!(format!("{builder:?}"), plain);
    let printed = format!("{:?}", builder.build().await.unwrap());
    assert!(
        !printed.contains("167") && !printed.contains("a7"),
        "{printed}"
    );
}

#[tokio::test]
async fn an_empty_list_of_keys_does_not_turn_encryption_off() {
    let built = CacheManager::builder().encrypt_with([]).build().await;
    assert!(matches!(built, Err(BuildError::NoEncryptionKey)));
}
