//! What a store must do for a worker that comes back after its claim has lapsed.

use std::time::Duration;

use cache_core::store::Key;
use cache_core::store::behind::{Outcome, PendingWrites, Take, Taken};
use cache_tests::rig::{millis, seconds};

use crate::fleet::Fleet;

everywhere! {
    a_lapsed_claim_settles_nothing,
    a_batch_of_large_values_ends_early,
}

pub(crate) async fn take(store: &dyn PendingWrites, lease: Duration) -> (u64, usize) {
    let mut take = Take::new(100, lease);
    take.retries_first = true;
    loop {
        match store.take("rows", take).await.unwrap() {
            Taken::Batch(token, items) => return (token, items.len()),
            Taken::Wait(pause) => tokio::time::sleep(pause).await,
            other @ Taken::Empty => panic!("nothing is pending: {other:?}"),
        }
    }
}

async fn a_lapsed_claim_settles_nothing(fleet: Fleet) {
    let session = fleet.session().await;
    let (store, keys) = (session.pending_writes().unwrap(), [Key::new("rows:A")]);
    store.append(&keys[0], "old".into(), None, 9).await.unwrap();
    let (lapsed, _) = take(store, millis(1)).await;
    store.append(&keys[0], "new".into(), None, 9).await.unwrap();
    let (token, _) = take(store, seconds(600)).await;

    for outcome in [Outcome::Confirmed, Outcome::Split(1)] {
        store.settle("rows", lapsed, &keys, &outcome).await.unwrap();
        let parts = store.pending(&keys[0]).await.unwrap().parts;
        assert_eq!(parts[0].bytes, "new");
    }
    let confirm = store.settle("rows", token, &keys, &Outcome::Confirmed);
    confirm.await.unwrap();
    assert_eq!(store.pending(&keys[0]).await.unwrap().parts, []);
}

async fn a_batch_of_large_values_ends_early(fleet: Fleet) {
    let session = fleet.session().await;
    let store = session.pending_writes().unwrap();
    for id in 0..17 {
        let (key, bytes) = (Key::new(format!("rows:{id}")), vec![0; 1 << 20]);
        store.append(&key, bytes.into(), None, 99).await.unwrap();
    }
    assert_eq!(take(store, seconds(600)).await.1, 16);
    assert_eq!(take(store, seconds(600)).await.1, 1);
}
