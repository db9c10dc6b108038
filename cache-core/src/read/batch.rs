//! Takes the keys of a batch down the path side by side, and gathers those that must be loaded.
//!
//! A batch leads its missing keys until its one load is done, so two batches could each wait for a
//! key that the other leads. Therefore a batch waits for a key only while it leads none that sorts
//! after it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use smallvec::SmallVec;

use super::call::Call;
use super::leader::Leader;
use super::waiting::{Busy, Wait};
use crate::entry::SharedEntry;

/// How many keys ask the store at once, so that each is answered within its timeout.
pub(super) const SIDE_BY_SIDE: usize = 1024;

/// How far one key has come.
pub(super) enum Found<'a> {
    /// The entry for the caller, with the [`index`](Call::index) of its call.
    Served((usize, SharedEntry)),
    Miss(Leader<'a>),
}

/// Entries for the caller, each with the [`index`](Call::index) of its call.
pub(crate) type Served = SmallVec<[(usize, SharedEntry); 1]>;

/// The keys that have come as far as they can without the load.
#[derive(Default)]
struct Kept<'a> {
    served: Served,
    leaders: Vec<Leader<'a>>,
}

impl<'a> Kept<'a> {
    fn add(&mut self, found: Found<'a>) {
        match found {
            Found::Served(entry) => self.served.push(entry),
            Found::Miss(leader) => self.leaders.push(leader),
        }
    }
}

/// Runs `find` for each of `calls`, which are sorted by key. The leaders come in that order too.
pub(super) async fn for_each_key<'a, F>(
    calls: &'a [Call],
    find: impl Fn(&'a Call, Wait) -> F,
) -> (Served, Vec<Leader<'a>>)
where
    F: Future<Output = Result<Found<'a>, Busy>>,
{
    join_all(
        calls
            .iter()
            .filter(|it| it.needs_preparing())
            .map(Call::prepare),
    )
    .await;
    let mut kept = Kept::default();
    // Keys that another caller was loading, and all after the first of those.
    let all = calls.iter().collect();
    let mut remaining = without_waiting(all, &find, &mut kept).await;
    while let Some(&first) = remaining.first() {
        let led = kept.leaders.iter().map(|it| &it.call.key);
        let waiting = first.instance.caches.waits.begin(&first.key, led);
        let found = find(first, Wait::Allowed).await;
        drop(waiting);
        if let Ok(found) = found {
            kept.add(found);
            remaining.remove(0);
        }
        if !remaining.is_empty() {
            remaining = without_waiting(remaining, &find, &mut kept).await;
        }
    }
    (kept.served, kept.leaders)
}

/// Keeps the hits, and the leaders up to the first busy key. Gives back the other calls.
async fn without_waiting<'a, F>(
    calls: Vec<&'a Call>,
    find: &impl Fn(&'a Call, Wait) -> F,
    kept: &mut Kept<'a>,
) -> Vec<&'a Call>
where
    F: Future<Output = Result<Found<'a>, Busy>>,
{
    // Once one key has waited for the store in vain, those that have not begun do not ask it.
    let stalled = &AtomicBool::new(false);
    let find = |call: &'a Call| async move {
        if stalled.load(Ordering::Relaxed) {
            call.budget.reset(Duration::ZERO);
        }
        let found = find(call, Wait::Forbidden).await;
        if matches!(found, Ok(Found::Miss(_))) && call.budget.left().is_zero() {
            stalled.store(true, Ordering::Relaxed);
        }
        found
    };
    let finds: Vec<_> = calls.iter().copied().map(find).collect();
    let found: Vec<_> = stream::iter(finds).buffered(SIDE_BY_SIDE).collect().await;

    let (mut remaining, mut surplus) = (Vec::new(), Vec::new());
    for (call, found) in calls.into_iter().zip(found) {
        match found {
            Ok(Found::Miss(leader)) if !remaining.is_empty() => {
                remaining.push(call);
                surplus.push(leader);
            }
            Ok(found) => kept.add(found),
            Err(Busy) => remaining.push(call),
        }
    }
    join_all(surplus.iter_mut().map(Leader::release_claim)).await;
    remaining
}
