//! Stores what a load gave: in L2 if the claim is still there, then in L1, and for the followers.

use std::mem::take;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::join_all;

use super::batch::SIDE_BY_SIDE;
use super::body::{Answers, Indices, LoadOutcome};
use super::info::info;
use super::leader::{FillTarget, Leader};
use super::miss_cause::note_entry;
use super::nested;
use super::running::LoadStart;
use crate::context::Body;
use crate::entry::{Answer, Placement, Refusal, SharedEntry, StoreFacts};
use crate::instance::{Draft, Provenance};
use crate::l1::{Author, FlightResult};
use crate::l2::Unavailable;
use crate::runtime::blocking::may_wait;
use crate::telemetry::{Count, Level};

pub(super) struct LoadResult {
    /// One for each leader.
    pub(super) answers: Answers,
    pub(super) from: Provenance,
    pub(super) start: LoadStart,
}

/// Fills the keys of a batch side by side. Its caller waits, which paces a warm-up.
pub(super) async fn fill_all(leaders: &mut [Leader<'_>], loaded: LoadResult) {
    let (mut answers, mut is_stalled) = (loaded.answers.into_iter(), false);
    for leaders in leaders.chunks_mut(SIDE_BY_SIDE) {
        // Once the store has kept a whole part waiting in vain, the rest do not ask it.
        for leader in leaders.iter().filter(|_| is_stalled) {
            leader.call.budget.reset(Duration::ZERO);
        }
        let fills = leaders.iter_mut().zip(&mut answers);
        join_all(fills.map(|(it, answer)| it.fill(answer, &loaded.from, loaded.start, None))).await;
        is_stalled = leaders.iter().all(|it| it.call.budget.left().is_zero());
    }
}

impl<'a> Leader<'a> {
    /// With the `caller`'s body, it may let the caller return before L2 has answered.
    pub(super) fn fill<'l>(
        &'l mut self,
        mut answer: Answer,
        from: &Provenance,
        start: LoadStart,
        caller: Option<&'l Body<Indices, LoadOutcome>>,
    ) -> impl Future<Output = SharedEntry> + use<'a, 'l> {
        let call = self.call;
        if let Some(declared) = call.declared() {
            declared.apply_to(&mut answer);
        }
        answer.storable &= call.shares_loads();
        // Only L2 knows of every newer version, and this caller cannot ask it.
        if answer.row_version.is_some() && !may_wait() && call.view().l2().is_some() {
            call.cache.mistakes.report_unchecked_row_version();
            answer.storable = false;
        }
        let follows_rules = answer.follows_rules;
        let draft = Draft::new(call.view(), &call.key, take(&mut self.stamps), answer, from);
        if let Some(id) = call.reader.rules.filter(|_| follows_rules) {
            draft.entry.note_passed(id);
        }
        async move {
            let is_held_off = draft.is_held_off(&call.instance, start.at.ttl);
            if let Some(caller) = caller.filter(|_| self.fills_unawaited(&draft)) {
                let (entry, began) = (draft.entry.clone(), start.began);
                let result = FlightResult::found(entry, Level::Origin, began);
                self.flight.shared().offer(result);
                caller.release_caller(&call.instance.fills).await;
            }
            let is_taken_by_l2 = if is_held_off {
                None
            } else {
                self.fill_l2(&draft, &start).await.ok()
            };
            self.fill_l1(&draft, &start, is_held_off, is_taken_by_l2);
            if matches!(self.target, FillTarget::L2 { claim: Some(_), .. }) {
                Box::pin(self.release_claim()).await;
            }
            draft.entry
        }
    }

    /// Whether nothing that the caller or its followers get depends on L2's answer to the fill.
    ///
    /// The last of a cache's running loads still waits. Its fill follows the others', so a short program
    /// whose loads all succeed loses none at its exit.
    fn fills_unawaited(&self, draft: &Draft) -> bool {
        self.call.cache.running_loads.load(Relaxed) > 0
            && matches!(self.target, FillTarget::L2 { .. })
            && draft.storable
            && draft.late_stamps().is_empty()
            && self.may_release_caller()
    }

    /// Ends the flight, and tells the code around the call what it gets.
    fn fill_l1(
        &mut self,
        draft: &Draft,
        start: &LoadStart,
        is_held_off: bool,
        is_taken_by_l2: Option<bool>,
    ) {
        let (call, instance) = (self.call, &*self.call.instance);
        let facts = StoreFacts {
            is_storable: draft.storable,
            is_overtaken: draft.is_overtaken(instance, start.journal, Author::Other),
            is_held_off,
            is_newest_row: draft.advance_row_version(call.view()),
            is_taken_by_l2,
        };
        let (entry, refusal, now) = (&draft.entry, facts.verdict().err(), call.now().ttl);
        if refusal.is_some_and(Refusal::spreads) {
            entry.placement.set(Placement::Refused);
        }
        let result = FlightResult {
            entry: entry.clone(),
            level: Level::Origin,
            began: start.began,
            refusal,
        };
        let is_stored = self
            .flight
            .finish(result, refusal.is_none() && call.policy.l1)
            && refusal.is_none();
        if facts.is_storable {
            note_entry(call.view(), &call.key, entry, !is_stored, now);
            call.cache
                .counters
                .add_many(Count::RefusedFill, (!is_stored).into());
        }
        let (context, view, is_stale) =
            (call.context(), call.view(), entry.features().is_from_stale);
        nested::answer(
            context,
            view,
            (call.key.as_str(), entry),
            entry.as_of,
            is_stale,
        );
        context.report(|| info(view, entry, Level::Origin, is_stale, now).with_stored(is_stored));
    }

    /// Says whether the value may be kept, which only L2 can tell.
    async fn fill_l2(&mut self, draft: &Draft, start: &LoadStart) -> Result<bool, Unavailable> {
        let (call, budget) = (self.call, &self.call.budget);
        let (token, claim, snapshot) = match &mut self.target {
            FillTarget::L2 {
                token,
                claim,
                snapshot,
            } if draft.storable => (*token, claim, snapshot),
            FillTarget::Nowhere => return Ok(false),
            _ => return Err(Unavailable),
        };
        let l2 = call.view().l2().ok_or(Unavailable)?;
        if !draft.late_stamps().is_empty() {
            Box::pin(draft.add_late_stamps(snapshot, &l2, budget)).await?;
            Box::pin(l2.catch_up(budget)).await?;
        }
        if draft.entry.is_superseded()
            || draft.is_overtaken(&call.instance, start.journal, Author::Other)
            || snapshot.is_held_off(l2.store_time(start.at.ttl))
        {
            return Ok(false);
        }
        let record = draft.to_record(&l2, snapshot).ok_or(Unavailable)?;
        let filled = l2.fill(&call.key, token, record, budget).await?;
        if let Some(claim) = claim.take() {
            claim.disarm();
        }
        Ok(filled)
    }
}
