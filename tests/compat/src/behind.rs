//! Write-behind: the values of the cache `seen`, and the counters of the cache `views`.

use std::convert::Infallible;
use std::fmt::Debug;
use std::future::{Ready, ready};
use std::sync::mpsc::{Receiver, channel};

use cache_core::CacheManager;
use cache_core::behind::{Counters, Tally, Update, WriteBehind};

use crate::number;

type Key = (String, u64);

pub(crate) async fn answer(caches: &CacheManager, what: &[&str]) -> String {
    let key = |id| ("acme".to_owned(), number(id));
    let cache = caches.cache::<String>("seen");
    let seen: WriteBehind<Key, String> = cache.write_behind().unwrap();
    let views: Counters<Key> = caches.cache("views").counters().unwrap();
    match *what {
        ["set", id, value] => {
            seen.set(&key(id), &value.to_owned()).await.unwrap();
            "done".into()
        }
        ["get", id, row] => cache.get_or_load(&key(id), || ready(row.to_owned())).await,
        ["flush-values"] => {
            let (sink, batches) = sink();
            seen.flush_to(sink).unwrap();
            seen.flush().await.unwrap();
            describe(&batches)
        }
        ["add", id, amount] => {
            views.add(&key(id), amount.parse().unwrap()).await.unwrap();
            "done".into()
        }
        ["total", id, count] => {
            let row = Ok::<_, Infallible>(Tally::new(count.parse().unwrap(), 0));
            let Ok(total) = views.total(&key(id), || ready(row)).await;
            total.to_string()
        }
        ["flush-counters"] => {
            let (sink, batches) = sink();
            views.flush_to(sink).unwrap();
            views.flush().await.unwrap();
            describe(&batches)
        }
        _ => panic!("unknown write-behind command: {what:?}"),
    }
}

type Batch<V> = Vec<Update<Key, V>>;
type Stored = Ready<Result<(), Infallible>>;

/// A sink that never fails, and the batches that it gets.
fn sink<V>() -> (impl Fn(Batch<V>) -> Stored, Receiver<Batch<V>>) {
    let (sender, batches) = channel();
    let sink = move |batch| {
        sender.send(batch).expect("no write follows the flush");
        ready(Ok(()))
    };
    (sink, batches)
}

fn describe<V: Debug>(batches: &Receiver<Batch<V>>) -> String {
    let describe = |it: Update<Key, V>| format!("{}/{}={:?}", it.key.0, it.key.1, it.value);
    let mut updates: Vec<_> = batches.try_iter().flatten().map(describe).collect();
    updates.sort();
    updates.join(" ")
}
