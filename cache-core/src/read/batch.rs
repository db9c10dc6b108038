//! Many keys and one load. Each key takes the ordinary path, side by side with the others.
//!
//! A batch holds the turns of its missing keys until its one load is done, so two batches could each
//! wait for a key that the other holds. Therefore a batch waits for a key only while it holds none
//! that sorts after it.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use futures_util::{StreamExt, stream};

use super::call::{Call, Found, Patience};
use super::fill::Turn;
use super::load::Load;
use crate::entry::Entry;
use crate::l2::Budget;
use crate::runtime::PollWatchdog;

/// How many keys ask the store at once, so that each is answered within its timeout.
const SIDE_BY_SIDE: usize = 1024;

/// Positions are those of the calls that were given.
pub(crate) struct Batch {
    pub(crate) served: Vec<(usize, Arc<Entry>)>,
    /// The load, and the position of each of its keys, in the load's order.
    pub(crate) missing: Option<(Box<Load>, Vec<usize>)>,
}

/// The calls are for distinct keys of one cache.
#[expect(clippy::vec_box, reason = "calls come boxed, and stay so")]
pub(crate) fn resolve_all(calls: Vec<Box<Call>>) -> BoxFuture<'static, Batch> {
    let watchdog = Arc::<PollWatchdog>::default();
    let mut pending: Vec<_> = calls.into_iter().enumerate().collect();
    pending.sort_unstable_by(|(_, a), (_, b)| a.key.cmp(&b.key));
    for (_, call) in &mut pending {
        call.watchdog = Arc::clone(&watchdog);
    }
    Box::pin(async move { watchdog.watch(pin!(gather(pending))).await })
}

async fn gather(mut pending: Vec<(usize, Box<Call>)>) -> Batch {
    join_all(pending.iter_mut().map(|(_, call)| call.prepare())).await;
    let mut served = Vec::new();
    let mut held: Vec<(usize, Turn)> = Vec::new();
    let mut found = find_all(pending).await;
    loop {
        let (mut busy, mut surplus) = (Vec::new(), Vec::new());
        for (position, found) in found {
            match found {
                Found::Served(entry) => served.push((position, entry)),
                Found::Turn(turn) if busy.is_empty() => held.push((position, *turn)),
                Found::Turn(turn) => surplus.push((position, turn)),
                Found::Busy(call) => busy.push((position, call)),
            }
        }
        if busy.is_empty() {
            break;
        }
        join_all(surplus.iter_mut().map(|(_, turn)| turn.release())).await;
        let (position, first) = busy.remove(0);
        let mut later = busy;
        later.extend(
            surplus
                .into_iter()
                .map(|(position, turn)| (position, turn.call)),
        );
        later.sort_unstable_by(|(_, a), (_, b)| a.key.cmp(&b.key));

        found = vec![(position, first.find(Patience::Wait).await)];
        found.extend(find_all(later).await);
    }

    let (positions, turns): (Vec<_>, Vec<_>) = held.into_iter().unzip();
    let mut turns = turns.into_iter();
    let load = turns
        .next()
        .map(|first| Load::new(Box::new(first), turns.collect()));
    Batch {
        served,
        missing: load.map(|load| (Box::new(load), positions)),
    }
}

/// Once one key has waited for the store in vain, those that have not begun do not ask it.
async fn find_all(calls: Vec<(usize, Box<Call>)>) -> Vec<(usize, Found)> {
    let stalled = &AtomicBool::new(false);
    let find = |(position, mut call): (usize, Box<Call>)| async move {
        if stalled.load(Ordering::Relaxed) {
            call.budget = Budget::new(Duration::ZERO);
        }
        let found = call.find(Patience::None).await;
        if matches!(&found, Found::Turn(turn) if turn.call.budget.left().is_zero()) {
            stalled.store(true, Ordering::Relaxed);
        }
        (position, found)
    };
    let finds: Vec<_> = calls.into_iter().map(find).collect();
    stream::iter(finds).buffered(SIDE_BY_SIDE).collect().await
}
