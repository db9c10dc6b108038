//! The user's sink, with its types erased.

use std::fmt::Display;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::format::UnreadableWrite;
use crate::store::Key;
use crate::store::behind::{Item, Part};

/// What a sink is to write to the origin for one key. A batch names each key once.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Update<K, V> {
    /// The key, as it was written.
    pub key: K,
    /// The last value, or for a counter the sum to add.
    pub value: V,
    /// Positive, the same whenever this update is delivered again, and higher in each later update
    /// of the key. Keep it in the row, and skip an update whose sequence is not above the row's.
    pub sequence: i64,
}

/// Reads a part, for a cache of this `version`.
pub(crate) type Decode<K, V> = fn(&Part, u32) -> Result<Update<K, V>, UnreadableWrite>;

impl<K, V> Update<K, V> {
    /// An update, as for a test of a sink.
    #[must_use]
    pub fn new(key: K, value: V, sequence: i64) -> Self {
        Self {
            key,
            value,
            sequence,
        }
    }

    pub(crate) fn of(key: K, value: V, part: &Part) -> Self {
        Self::new(key, value, sequence(part))
    }
}

pub(crate) fn sequence(part: &Part) -> i64 {
    i64::try_from(part.sequence).unwrap_or(i64::MAX)
}

pub(crate) struct Decoded {
    pub(crate) readable: Vec<Item>,
    pub(crate) unreadable: Vec<(Key, UnreadableWrite)>,
    /// Calls the sink with the readable items. The error is for a dead letter.
    pub(crate) deliver: BoxFuture<'static, Result<(), String>>,
}

pub(crate) type Sink = Box<dyn Fn(Vec<Item>, u32) -> Decoded + Send + Sync>;

pub(crate) fn erase<K, V, F, E>(
    decode: Decode<K, V>,
    sink: impl Fn(Vec<Update<K, V>>) -> F + Send + Sync + 'static,
) -> Sink
where
    K: Send + 'static,
    V: Send + 'static,
    F: Future<Output = Result<(), E>> + Send + 'static,
    E: Display,
{
    let sink = Arc::new(sink);
    Box::new(move |items, version| {
        let (mut updates, mut readable, mut unreadable) = (Vec::new(), Vec::new(), Vec::new());
        for item in items {
            match decode(&item.part, version) {
                Ok(update) => {
                    updates.push(update);
                    readable.push(item);
                }
                Err(why) => unreadable.push((item.key, why)),
            }
        }
        let sink = Arc::clone(&sink);
        let call = async move { sink(updates).await.map_err(|error| format!("{error:#}")) };
        let deliver = AssertUnwindSafe(call)
            .catch_unwind()
            .map(|result| result.unwrap_or_else(|_| Err("the sink panicked".to_owned())));
        Decoded {
            readable,
            unreadable,
            deliver: Box::pin(deliver),
        }
    })
}
