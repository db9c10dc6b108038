//! The puts and evicts of one function on one instance, up to the end of its body.

use std::mem::take;
use std::sync::Arc;

use futures_util::future::join_all;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::changes::ChangeSet;
use super::put::{PlannedPut, Protection, Puts};
use super::uncommitted::Transaction;
use crate::audit::WriteStart;
use crate::config::Policy;
use crate::context::{Context, Frame, FrameKind};
use crate::entry::key::EncodedKey;
use crate::entry::{Answer, Owner};
use crate::instance::{Binding, Instance, KeepOpen};
use crate::l1::Author;
use crate::l2::Budget;
use crate::nested::Collector;
use crate::runtime::{MonoTime, PollWatchdog};
use crate::store::Invalidation;

/// When to invalidate, relative to the body.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum When {
    After,
    BeforeAndAfter,
}

/// The place of a put in its plan.
#[derive(Clone, Copy)]
pub(crate) struct PutId(usize);

/// Dropped before its changes are taken, it evicts all that it names.
pub(crate) struct WritePlan {
    instance: Arc<Instance>,
    transaction: Option<Arc<Transaction>>,
    before_body: Vec<Invalidation>,
    invalidations: SmallVec<[Invalidation; 1]>,
    puts: Puts,
    began: MonoTime,
    start: WriteStart,
    pub(super) budget: Budget,
    frame: Option<Arc<Frame>>,
    /// There is a body, and it has not succeeded. Its commit may land after the invalidations.
    uncertain: bool,
    /// The body may write in a database transaction whose commit the cache does not hear of.
    may_commit_later: bool,
    _open: KeepOpen,
}

/// What a body's result adds to the plans around it. Each item comes with the place of its plan.
#[derive(Default)]
pub(crate) struct WriteOutcome {
    pub(crate) failed: bool,
    pub(crate) answers: SmallVec<[PutAnswer; 1]>,
    pub(crate) invalidations: Vec<(usize, Invalidation)>,
}

/// The place of a plan, one of its puts, that put's key if only the result names it, and its answer.
type PutAnswer = (usize, PutId, Option<Box<EncodedKey>>, Answer);

impl WriteOutcome {
    pub(super) fn add_to(self, plans: &mut [WritePlan]) {
        for (plan, put, key, answer) in self.answers {
            plans[plan].answer(put, key.as_deref(), answer);
        }
        for (plan, invalidation) in self.invalidations {
            plans[plan].invalidations.push(invalidation);
        }
        for plan in plans {
            plan.uncertain = self.failed || plan.may_commit_later;
        }
    }
}

impl WritePlan {
    pub(crate) fn new(instance: &Arc<Instance>) -> Self {
        Self {
            instance: Arc::clone(instance),
            transaction: Transaction::current(),
            before_body: Vec::new(),
            invalidations: SmallVec::new(),
            puts: Puts::new(),
            began: instance.clock.event_time(),
            start: WriteStart::now(),
            budget: instance.budget(),
            frame: None,
            uncertain: false,
            may_commit_later: false,
            _open: instance.keep_open(),
        }
    }

    pub(crate) fn is_for(&self, instance: &Instance) -> bool {
        self.instance.id == instance.id
    }

    pub(crate) fn invalidate(&mut self, invalidation: Invalidation, when: When) {
        if when == When::BeforeAndAfter {
            self.before_body.push(invalidation.clone());
        }
        self.invalidations.push(invalidation);
    }

    /// Without a `key`, the put takes it from the result. A put that gets no answer evicts.
    pub(crate) fn put(
        &mut self,
        binding: &Binding,
        key: Option<&EncodedKey>,
        tags: &[EncodedKey],
        owner: Owner,
    ) -> PutId {
        self.puts
            .push(Box::new(PlannedPut::new(binding, key, tags, owner)));
        PutId(self.puts.len() - 1)
    }

    pub(crate) fn answer(&mut self, put: PutId, key: Option<&EncodedKey>, answer: Answer) {
        self.puts[put.0].set_answer(key, answer);
    }

    /// For a body that is given a database connection. Outside a transaction's scope, its puts then
    /// evict, and its evicts are repeated.
    pub(crate) fn note_connection(&mut self) {
        self.may_commit_later = self.transaction.is_none();
    }

    /// For the invalidations of a write that was committed some time ago.
    pub(crate) fn note_earlier_commit(&mut self) {
        self.start = WriteStart::UNKNOWN;
    }

    pub(super) fn expect_body(&mut self) {
        self.uncertain = true;
    }

    pub(super) fn author(&self) -> Author {
        Author::Write(self.began)
    }

    /// No transaction holds these back: they are for the case that the process dies before it ends.
    pub(super) async fn evict_before_body(&mut self) {
        let evicts = take(&mut self.before_body);
        if !evicts.is_empty() {
            self.start.note(&self.instance, &evicts);
            Box::pin(
                self.instance
                    .publish(&evicts, Vec::new(), self.author(), &self.budget),
            )
            .await;
        }
    }

    pub(super) async fn claim_puts(&mut self, watchdog: &Arc<PollWatchdog>) {
        let protection = match (&self.transaction, self.uncertain) {
            (Some(_), _) => Protection::Journal,
            (None, true) => Protection::Claim,
            (None, false) => Protection::Deadline,
        };
        let puts = self.puts.iter_mut();
        join_all(puts.map(|put| put.begin(watchdog, protection, &self.budget))).await;
    }

    /// Makes `context` that of the body.
    pub(super) fn enter_body(&mut self, context: &mut Context) {
        let (kind, began) = (
            FrameKind::Write(Mutex::new(Some(Vec::new()))),
            self.instance.clock.event_time(),
        );
        let claimed = self.puts.iter().any(|it| it.is_bound_for_l2());
        let policies = || self.puts.iter().map(|put| &put.bound.policy);
        let collector = policies()
            .any(|it| it.follow_nested)
            .then(|| Collector::new(policies().any(Policy::is_strict)));
        self.frame = Some(context.enter(self.instance.id, kind, began, claimed, collector));
    }

    /// Turns the answers of its puts into entries.
    pub(super) fn draft_puts(&mut self) {
        for put in &mut self.puts {
            put.draft(self.frame.as_deref(), self.began);
        }
    }

    /// All that it changes, unless a transaction takes that.
    pub(super) fn take_changes(&mut self) -> Option<ChangeSet> {
        let mut invalidations = take(&mut self.invalidations);
        let frame = self.frame.take();
        let added = frame.as_deref().and_then(Frame::added_invalidations);
        invalidations.extend(added.and_then(|it| it.lock().take()).into_iter().flatten());
        let changes = ChangeSet::new(
            &self.instance,
            take(&mut self.puts),
            invalidations,
            self.uncertain,
            self.start,
        );
        Transaction::hold(self.transaction.take().as_ref(), changes)
    }
}

impl Drop for WritePlan {
    fn drop(&mut self) {
        if !self.invalidations.is_empty() || !self.puts.is_empty() || self.frame.is_some() {
            drop(self.take_changes());
        }
    }
}

/// Adds invalidations to the write whose body the caller is in. Outside of one, they apply here at
/// once, and the background task takes them to the store.
pub(crate) fn invalidate_after_body(instance: &Arc<Instance>, invalidations: Vec<Invalidation>) {
    let context = Context::current();
    if let Some(added) = context
        .frames(instance.id)
        .find_map(Frame::added_invalidations)
        && let Some(added) = &mut *added.lock()
    {
        return added.extend(invalidations);
    }
    let changes = ChangeSet::new(
        instance,
        Puts::new(),
        invalidations,
        false,
        WriteStart::now(),
    );
    drop(Transaction::hold(Transaction::current().as_ref(), changes));
}
