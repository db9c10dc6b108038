//! Sinks that a test can watch, hold and break.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::future::{Ready, ready};
use std::sync::Arc;

use cache_core::behind::{Counters, Tally, Update};
use futures_util::future::BoxFuture;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{mpsc, oneshot};

pub(crate) type Batch = Vec<Update<char, i64>>;
type Answer = Result<(), &'static str>;

pub(crate) fn pairs(batch: &Batch) -> Vec<(char, i64)> {
    batch.iter().map(|it| (it.key, it.value)).collect()
}

/// An origin that skips an update whose sequence is not above its row's. Clones share it.
#[derive(Clone, Default)]
pub(crate) struct Table(Arc<Mutex<State>>);

#[derive(Default)]
pub(crate) struct State {
    /// Each value, with its sequence.
    rows: BTreeMap<char, (i64, i64)>,
    /// Each call of the sink.
    pub(crate) calls: Vec<Vec<(char, i64)>>,
    /// A batch with one of these fails.
    pub(crate) poison: BTreeSet<char>,
    pub(crate) loads: usize,
}

impl Table {
    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    pub(crate) fn rows(&self) -> Vec<(char, i64)> {
        let state = self.lock();
        state.rows.iter().map(|(key, row)| (*key, row.0)).collect()
    }

    pub(crate) fn replacing(&self) -> impl Fn(Batch) -> Ready<Answer> + use<> {
        let table = self.clone();
        move |batch| ready(table.write(&batch, |_, value| value))
    }

    pub(crate) fn adding(&self) -> impl Fn(Batch) -> Ready<Answer> + use<> {
        let table = self.clone();
        move |batch| ready(table.add(&batch))
    }

    pub(crate) fn add(&self, batch: &Batch) -> Answer {
        self.write(batch, |count, amount| count + amount)
    }

    pub(crate) fn write(&self, batch: &Batch, merge: fn(i64, i64) -> i64) -> Answer {
        let mut state = self.lock();
        state.calls.push(pairs(batch));
        if batch.iter().any(|it| state.poison.contains(&it.key)) {
            return Err("a constraint failed");
        }
        for update in batch {
            let row = state.rows.entry(update.key).or_default();
            if row.1 < update.sequence {
                *row = (merge(row.0, update.value), update.sequence);
            }
        }
        Ok(())
    }

    pub(crate) async fn total(&self, counters: &Counters<char>, key: char) -> i64 {
        let load = || async {
            let mut state = self.lock();
            state.loads += 1;
            let (count, sequence) = state.rows.get(&key).copied().unwrap_or_default();
            Ok::<_, Infallible>(Tally::new(count, sequence))
        };
        counters.total(&key, load).await.unwrap()
    }
}

/// A call of the sink, which waits for the test's answer.
pub(crate) struct Call {
    pub(crate) batch: Batch,
    answer: oneshot::Sender<Answer>,
}

impl Call {
    pub(crate) fn confirm(self) {
        self.answer.send(Ok(())).unwrap();
    }

    pub(crate) fn fail(self) {
        self.answer.send(Err("the database is down")).unwrap();
    }
}

pub(crate) struct Calls(mpsc::UnboundedReceiver<Call>);

impl Calls {
    pub(crate) async fn next(&mut self) -> Call {
        self.0.recv().await.unwrap()
    }
}

pub(crate) fn held() -> (impl Fn(Batch) -> BoxFuture<'static, Answer>, Calls) {
    let (calls, receiver) = mpsc::unbounded_channel();
    let sink = move |batch| -> BoxFuture<'static, Answer> {
        let (answer, answered) = oneshot::channel();
        _ = calls.send(Call { batch, answer });
        Box::pin(async { answered.await.unwrap_or(Err("the test is over")) })
    };
    (sink, Calls(receiver))
}

/// Flushes a handle of either kind on a task of its own.
macro_rules! start_flush {
    ($handle:expr) => {{
        let handle = $handle.clone();
        tokio::spawn(async move { handle.flush().await.unwrap() })
    }};
}

pub(crate) use start_flush;
