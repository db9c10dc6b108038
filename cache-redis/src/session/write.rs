//! Applies a write: in one script, or in several where the keys are on several shards.

use std::collections::BTreeMap;
use std::time::Duration;

use cache_core::store::{
    Claim, Guard, Intent, Invalidation, Key, Put, Receipt, StoreError, StoreErrorKind, Target,
    Token, Write,
};
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use smallvec::SmallVec;

use super::state::RedisSession;
use super::step::{Request, SlotStep, StampStep, Step};
use crate::connection::Reply;
use crate::error::{Result, malformed};

/// How long loads wait for a put that has claimed its key and then died.
const PUT_CLAIM_TTL: Duration = Duration::from_secs(3);
/// How many scripts of one write are on their way at once, so that other calls get in between.
const SCRIPTS_AT_ONCE: usize = 128;
const STORED: Reply = Reply::Integer(1);

/// The steps on the keys of one hash slot, each with its index among the steps of the write.
type SlotGroup = Vec<(usize, Key, SlotStep)>;

/// How the steps on the shards have gone.
struct Outcome {
    /// For each put of the write.
    stored: Vec<bool>,
    undelivered: Vec<Key>,
    /// An error of a shard that was reached.
    failure: Option<StoreError>,
}

impl RedisSession {
    pub(super) async fn apply(&self, write: &Write) -> Result<Receipt> {
        let put = |it: &Put| Step::Slot(it.key.clone(), SlotStep::Put(it.guard, it.record.clone()));
        let invalidations = write.invalidations.iter();
        let puts = write.puts.iter().map(put);
        let mut steps: SmallVec<_> = puts.chain(invalidations.clone().filter_map(step)).collect();
        if write
            .puts
            .iter()
            .any(|it| matches!(it.guard, Guard::Before(_)))
        {
            Box::pin(self.claim_in_place_of_deadlines(&mut steps)).await?;
        }
        let evict = |put: &Put| Invalidation::Evict(Target::Key(put.key.clone()));
        let broadcast = write
            .puts
            .iter()
            .map(evict)
            .chain(invalidations.cloned())
            .collect();
        let request = Request {
            steps,
            broadcast: Some(broadcast),
        };
        if self.link.is_sharded() && !request.has_only_stamps() {
            return Box::pin(self.apply_on_shards(request, write)).await;
        }
        let answer = self.sender.send(request).await?;
        let mut receipt = *answer.receipt.ok_or_else(malformed)?;
        receipt.stored.extend(
            answer.replies[..write.puts.len()]
                .iter()
                .map(|it| *it == STORED),
        );
        Ok(receipt)
    }

    /// A script that is given its time cannot tell that it runs late, so a put that was held up could
    /// undo a later evict. There, a put with a deadline first takes a claim, which that evict removes.
    async fn claim_in_place_of_deadlines(&self, steps: &mut [Step]) -> Result<()> {
        let (link, mut claims) = (&self.link, Vec::new());
        for step in steps {
            if let Step::Slot(key, SlotStep::Put(guard, _)) = step
                && matches!(*guard, Guard::Before(deadline) if link.clock.now() < deadline)
                && link.router.gives_time(link.hash_slot(key))
            {
                let token = Token(link.nonces.number());
                *guard = Guard::Token(token);
                let claim = SlotStep::Claim(Claim::new(token, PUT_CLAIM_TTL, Intent::Put));
                claims.push(self.sender.send(Request::on_slot(key, claim)));
            }
        }
        // A claim that is refused, as by a full server, leaves a put that evicts.
        let mut errors = join_all(claims).await.into_iter().filter_map(Result::err);
        errors
            .find(|it| it.kind() != StoreErrorKind::Refused)
            .map_or(Ok(()), Err)
    }

    /// On shards, entries are in other hash slots than the control hash, so one script cannot both change
    /// them and broadcast. This broadcasts before and after it changes them, as `Session::write` requires.
    async fn apply_on_shards(&self, request: Request, write: &Write) -> Result<Receipt> {
        let (router, mut stamps) = (&self.link.router, SmallVec::new());
        let mut groups: BTreeMap<usize, SlotGroup> = BTreeMap::new();
        for (index, step) in request.steps.into_iter().enumerate() {
            let Step::Slot(key, step) = step else {
                stamps.push(step);
                continue;
            };
            // Behind one address, keys may be hashed in any way, so each goes alone.
            let group = if router.context.is_cluster() {
                self.link.hash_slot(&key).into()
            } else {
                index
            };
            groups.entry(group).or_default().push((index, key, step));
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        let mut outcome = Outcome {
            stored: vec![false; write.puts.len()],
            undelivered: Vec::new(),
            failure: None,
        };
        if !write.waits_for_shards {
            let is_out_of_reach =
                |group: &mut SlotGroup| !router.reaches(self.link.hash_slot(&group[0].1));
            let left_out = groups.extract_if(.., is_out_of_reach).flatten();
            outcome.undelivered.extend(left_out.map(|(_, key, _)| key));
        }
        let broadcast = || {
            self.sender.send(Request {
                steps: stamps.clone(),
                broadcast: request.broadcast.clone(),
            })
        };

        broadcast().await?;
        self.apply_groups(&mut groups, &mut outcome).await;
        if groups.len() > 1 {
            // The groups did not change atomically, so meanwhile a load may have computed one key from the
            // old value of another. Repeat every step but the puts that were stored; a put that was not
            // becomes an evict.
            for group in &mut groups {
                group.retain(|(index, ..)| outcome.stored.get(*index) != Some(&true));
                for (.., step) in group
                    .iter_mut()
                    .filter(|it| matches!(it.2, SlotStep::Put(..)))
                {
                    *step = SlotStep::Evict;
                }
            }
            groups.retain(|group| !group.is_empty());
            self.apply_groups(&mut groups, &mut outcome).await;
        }
        // Broadcast even if a node was down: the fleet must hear of what changed on the others.
        let mut receipt = *broadcast().await?.receipt.ok_or_else(malformed)?;
        (receipt.stored, receipt.undelivered) = (outcome.stored, outcome.undelivered);
        outcome.failure.map_or(Ok(receipt), Err)
    }

    /// Applies each group concurrently, and goes on if some fail. Only the groups that were applied remain.
    async fn apply_groups(&self, groups: &mut Vec<SlotGroup>, outcome: &mut Outcome) {
        let apply = |group: SlotGroup| async move {
            let steps = group
                .iter()
                .map(|(_, key, step)| Step::Slot(key.clone(), step.clone()));
            let request = Request {
                steps: steps.collect(),
                broadcast: None,
            };
            (self.sender.send(request).await, group)
        };
        let answers: Vec<_> = groups.drain(..).map(apply).collect();
        let mut answers = stream::iter(answers).buffer_unordered(SCRIPTS_AT_ONCE);
        while let Some((answer, group)) = answers.next().await {
            match answer {
                Ok(answer) => {
                    for ((index, ..), reply) in group.iter().zip(answer.replies) {
                        if let Some(stored) = outcome.stored.get_mut(*index) {
                            *stored = reply == STORED;
                        }
                    }
                    groups.push(group);
                }
                Err(error) if error.kind() == StoreErrorKind::Unavailable => {
                    outcome
                        .undelivered
                        .extend(group.into_iter().map(|(_, key, _)| key));
                }
                Err(error) => outcome.failure = Some(error),
            }
        }
    }
}

/// `None` for a clear of the namespace, which is a part of the broadcast.
fn step(invalidation: &Invalidation) -> Option<Step> {
    let (on_slot, on_stamp) = match *invalidation {
        Invalidation::Purge(_) => (SlotStep::Purge, StampStep::Purge),
        Invalidation::HoldOff(_, span) if !span.is_zero() => {
            (SlotStep::HoldOff(span), StampStep::Evict(span))
        }
        _ => (SlotStep::Evict, StampStep::Evict(Duration::ZERO)),
    };
    match invalidation.target() {
        Target::Key(key) => Some(Step::Slot(key.clone(), on_slot)),
        Target::Group(group) => Some(Step::Stamp(group.clone(), on_stamp)),
        Target::Namespace => None,
    }
}
