//! The write path: claims before the body; after it L2, then L1, then the leases.
//!
//! All the effects of one function travel as one [`Write`], so the fleet sees them together.

mod changes;
mod put;
mod scope;
mod transaction;

use std::future::{poll_fn, ready};
use std::mem::take;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{self, Poll};

use futures_util::future::{BoxFuture, join_all};
use parking_lot::Mutex;
pub(crate) use scope::{Effect, Transaction};
pub use transaction::{Effects, transaction};

use self::changes::ChangeSet;
use self::put::{PendingPut, Protection};
use crate::context::{Body, Context, Frame};
use crate::entry::key::EncodedKey;
use crate::entry::{Answer, Owner};
use crate::instance::draft::Provenance;
use crate::instance::publish::Delivery;
use crate::instance::{Binding, Instance, publish};
use crate::l1::Author;
use crate::l2::Budget;
use crate::manager::CacheManager;
use crate::runtime::{MonoTime, PollWatchdog};
use crate::store::{Invalidation, Key, Target};

/// When to invalidate, relative to the body.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum When {
    After,
    BeforeAndAfter,
}

/// How the body ended, if it was neither cancelled nor panicked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Succeeded,
    Failed,
}

#[derive(Clone, Copy)]
pub(crate) struct PutId(usize);

/// The effects of a function that has not begun.
pub(crate) struct Write {
    instance: Arc<Instance>,
    early: Vec<Invalidation>,
    invalidations: Vec<Invalidation>,
    puts: Vec<PendingPut>,
}

impl Write {
    pub(crate) fn new(manager: &CacheManager) -> Self {
        Self {
            instance: Arc::clone(manager.instance()),
            early: Vec::new(),
            invalidations: Vec::new(),
            puts: Vec::new(),
        }
    }

    pub(crate) fn invalidate(&mut self, invalidation: Invalidation, when: When) {
        if when == When::BeforeAndAfter {
            self.early.push(invalidation.clone());
        }
        self.invalidations.push(invalidation);
    }

    /// Without a `key`, the put takes it from the result.
    pub(crate) fn put(
        &mut self,
        binding: &Binding,
        key: Option<&EncodedKey>,
        tags: &[EncodedKey],
    ) -> PutId {
        let key = key.map(|key| Key::new(key.as_str()));
        self.puts.push(PendingPut::new(binding, key, tags));
        PutId(self.puts.len() - 1)
    }

    /// Does what comes before the body.
    pub(crate) fn start(mut self) -> BoxFuture<'static, Writing> {
        let early = take(&mut self.early);
        Box::pin(self.into_writing(true).prepare(early, true))
    }

    /// A write with no body to guard, so its puts take no claim: the last to arrive wins.
    pub(crate) fn apply(self, answers: Vec<(PutId, Answer)>) -> BoxFuture<'static, Delivery> {
        // Outside the future, so that one which is dropped before its first poll still evicts.
        let writing = self.into_writing(false);
        Box::pin(async move {
            let mut writing = writing.prepare(Vec::new(), false).await;
            for (put, answer) in answers {
                writing.answer(put, None, answer);
            }
            writing.finish(Ending::Succeeded).await
        })
    }

    fn into_writing(self, has_body: bool) -> Writing {
        let instance = self.instance;
        Writing {
            holder: Transaction::current(),
            began: instance.clock.event_time(),
            frame: frame(&instance, false),
            watchdog: Arc::default(),
            budget: instance.budget(),
            unsure: has_body,
            instance,
            invalidations: self.invalidations,
            puts: self.puts,
        }
    }
}

fn frame(instance: &Instance, claimed: bool) -> Arc<Frame> {
    let body = Body::Write(Mutex::new(Some(Vec::new())));
    Frame::new(
        &Context::current(),
        instance.id,
        body,
        instance.clock.event_time(),
        claimed,
    )
}

/// Adds invalidations to the write whose body the caller is in. Outside of one, they apply here at
/// once, and the worker takes them to the store.
pub(crate) fn invalidate_after(manager: &CacheManager, invalidations: Vec<Invalidation>) {
    let (instance, context) = (manager.instance(), Context::current());
    let named = context
        .frames(instance.id)
        .find_map(|frame| match &frame.body {
            Body::Write(named) => Some(named),
            Body::Load { .. } => None,
        });
    if let Some(named) = named
        && let Some(named) = &mut *named.lock()
    {
        return named.extend(invalidations);
    }
    let ledger = ChangeSet::of(instance, Vec::new(), invalidations, false);
    drop(hold(Transaction::current().as_ref(), ledger));
}

/// Gives `ledger` back unless a transaction takes it.
fn hold(holder: Option<&Arc<Transaction>>, ledger: ChangeSet) -> Option<ChangeSet> {
    match holder {
        Some(holder) => holder.hold(ledger),
        None => Some(ledger),
    }
}

/// The effects of a function whose body is running. Dropped unfinished, it evicts all that it names.
pub(crate) struct Writing {
    instance: Arc<Instance>,
    invalidations: Vec<Invalidation>,
    puts: Vec<PendingPut>,
    holder: Option<Arc<Transaction>>,
    began: MonoTime,
    frame: Arc<Frame>,
    watchdog: Arc<PollWatchdog>,
    budget: Budget,
    /// Whether a commit may land after this write's invalidations: until the body has succeeded.
    unsure: bool,
}

impl Writing {
    async fn prepare(mut self, early: Vec<Invalidation>, has_body: bool) -> Self {
        let Self {
            instance,
            holder,
            budget,
            puts,
            watchdog,
            began,
            ..
        } = &mut self;
        if !early.is_empty() && holder.is_none() {
            publish::send(instance, early, Vec::new(), Author::Write(*began), budget).await;
        }
        let protection = match (holder, has_body) {
            (Some(_), _) => Protection::Journal,
            (None, true) => Protection::Claim,
            (None, false) => Protection::Deadline,
        };
        let prepare = puts
            .iter_mut()
            .map(|put| put.prepare(instance, watchdog, protection, budget.clone()));
        let left = watchdog.watch(pin!(join_all(prepare))).await;
        *budget = left.into_iter().fold(budget.clone(), Budget::min);

        self.frame = frame(instance, puts.iter().any(PendingPut::is_bound_for_l2));
        self
    }

    pub(crate) async fn run<F: Future>(&self, body: Pin<&mut F>) -> F::Output {
        self.frame.run(&self.watchdog, body).await
    }

    /// Runs one body inside the writes of several managers.
    pub(crate) async fn run_all<F: Future>(writings: &[Self], mut body: Pin<&mut F>) -> F::Output {
        fn poll_inside<F: Future>(
            writings: &[Writing],
            body: Pin<&mut F>,
            context: &mut task::Context<'_>,
        ) -> Poll<F::Output> {
            let Some((innermost, outer)) = writings.split_last() else {
                return body.poll(context);
            };
            // `run` keeps no state of its own between polls.
            let mut body = Some(body);
            let inner = poll_fn(|context| {
                body.take()
                    .map_or(Poll::Pending, |body| poll_inside(outer, body, context))
            });
            pin!(innermost.run(pin!(inner))).poll(context)
        }
        poll_fn(|context| poll_inside(writings, body.as_mut(), context)).await
    }

    /// A put that gets no answer evicts.
    pub(crate) fn answer(&mut self, put: PutId, key: Option<&EncodedKey>, answer: Answer) {
        if let Some(put) = self.puts.get_mut(put.0) {
            let from = Provenance {
                owner: Owner::ANY,
                frame: &self.frame,
                took: self.instance.clock.mono_time().since(self.began),
            };
            put.answer(
                &self.instance,
                key.map(|key| Key::new(key.as_str())),
                from,
                answer,
            );
        }
    }

    /// Adds an invalidation that only the result could name.
    pub(crate) fn invalidate(&mut self, invalidation: Invalidation) {
        self.invalidations.push(invalidation);
    }

    pub(crate) fn finish(mut self, ending: Ending) -> BoxFuture<'static, Delivery> {
        self.unsure = ending == Ending::Failed;
        let Some(ledger) = self.conclude() else {
            return Box::pin(ready(Delivery::Held));
        };
        Box::pin(ledger.apply(
            Author::Write(self.began),
            Arc::clone(&self.watchdog),
            self.budget.clone(),
        ))
    }

    /// The effects, unless a transaction has taken them.
    fn conclude(&mut self) -> Option<ChangeSet> {
        let mut invalidations = take(&mut self.invalidations);
        if let Body::Write(learned) = &self.frame.body {
            invalidations.extend(learned.lock().take().into_iter().flatten());
        }
        let ledger = ChangeSet::of(
            &self.instance,
            take(&mut self.puts),
            invalidations,
            self.unsure,
        );
        hold(self.holder.take().as_ref(), ledger)
    }
}

impl Drop for Writing {
    fn drop(&mut self) {
        drop(self.conclude());
    }
}

impl CacheManager {
    /// Evicts every entry of every cache in the namespace, at a cost that does not grow with them.
    pub async fn clear(&self) -> Delivery {
        let mut write = Write::new(self);
        write.invalidate(Invalidation::Evict(Target::Namespace), When::After);
        write.apply(Vec::new()).await
    }
}
