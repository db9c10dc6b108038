//! The write path. All the puts and evicts of one function reach the fleet as one message.

use std::pin::pin;
use std::sync::Arc;

use futures_util::future::{BoxFuture, join_all};
use smallvec::SmallVec;
use tracing::Span;

use super::changes::ChangeSet;
use super::plan::{WriteOutcome, WritePlan};
use crate::context::{Body, Context, Driver};
use crate::instance::Delivery;
use crate::l1::Author;
use crate::l2::Budget;
use crate::runtime::PollWatchdog;

/// Runs `body`, if there is one, inside the puts and evicts of `plans`: one plan for each manager.
async fn write(
    mut plans: Vec<WritePlan>,
    watchdog: &Arc<PollWatchdog>,
    body: Option<Body<(), WriteOutcome>>,
) -> Delivery {
    for plan in &mut plans {
        plan.evict_before_body().await;
        plan.claim_puts(watchdog).await;
    }
    if let Some(body) = body {
        let mut context = Context::current();
        for plan in &mut plans {
            plan.enter_body(&mut context);
        }
        body.run(context, Span::none(), ()).await.add_to(&mut plans);
    }
    let mut held = Delivery::Applied;
    let mut changes = SmallVec::<[_; 1]>::new();
    for plan in &mut plans {
        plan.draft_puts();
        match plan.take_changes() {
            Some(taken) => changes.push((taken, &*plan)),
            None => held = Delivery::Held, // A transaction commits them later.
        }
    }
    let commits = changes
        .iter_mut()
        .map(|(it, plan)| commit_changes(it, plan.author(), watchdog, &plan.budget));
    let deliveries = join_all(commits).await;
    deliveries.into_iter().fold(held, Delivery::or_worse)
}

/// Applies the changes of a function or of a transaction. A put that cannot be stored safely evicts.
pub(super) async fn commit_changes(
    changes: &mut ChangeSet,
    author: Author,
    watchdog: &Arc<PollWatchdog>,
    budget: &Budget,
) -> Delivery {
    let checks = changes
        .puts()
        .map(|put| put.check(watchdog, author, budget));
    let puts = join_all(checks).await.into_iter().flatten().collect();
    let invalidations = changes.take_invalidations();
    let delivery = changes
        .instance
        .publish(&invalidations, puts, author, budget)
        .await;
    changes.start.note(&changes.instance, &invalidations);
    delivery
}

pub(crate) type WriteDriver = Driver<(), WriteOutcome, Delivery>;

/// A write around the caller's body. Dropped unfinished, it evicts all that it names.
pub(crate) fn drive(mut plans: Vec<WritePlan>) -> WriteDriver {
    plans.iter_mut().for_each(WritePlan::expect_body);
    Driver::new(|body, watchdog| Box::pin(async move { write(plans, &watchdog, Some(body)).await }))
}

/// A write with no body to guard, so its puts take no claim: the last to arrive wins. Dropped, even
/// before its first poll, it still evicts.
pub(crate) fn apply(plan: WritePlan) -> BoxFuture<'static, Delivery> {
    Box::pin(async move {
        let watchdog = Arc::<PollWatchdog>::default();
        watchdog
            .watch(pin!(write(vec![plan], &watchdog, None)))
            .await
    })
}
