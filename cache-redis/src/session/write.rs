//! Applies a write: in one script, or in steps where the keys are on several shards.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use cache_core::store::{
    Claim, Guard, Intent, Invalidation, Key, Put, Receipt, StoreError, StoreErrorKind, Target,
    Token, Write,
};
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};

use super::batcher::{Batched, hash};
use super::claims::TakeClaim;
use super::parse;
use super::sender::Sender;
use crate::connection::Reply;
use crate::error::{Result, malformed};
use crate::format::{hex, message, millis, slot};
use crate::script::Script;
use crate::topology::RequestKind;

/// How long loads wait for a put that has claimed its key and then died.
const PUT_CLAIM_TTL: Duration = Duration::from_secs(3);

/// How many scripts of one write are on their way at once, so that other calls get in between.
const SCRIPTS_AT_ONCE: usize = 128;

/// A write with more than this goes alone.
const FEW_TARGETS: usize = 8;

/// What `write.lua` does to one key.
#[derive(Clone)]
struct Change<'a> {
    key: Bytes,
    /// `None` for a stamp.
    name: Option<&'a Key>,
    action: Action<'a>,
}

#[derive(Clone, Copy)]
enum Action<'a> {
    /// With its index in the write.
    Put(usize, &'a Put),
    /// With the length of its hold-off, which is zero for a plain evict.
    Evict(Duration),
    EvictStamp(Duration),
    Purge,
    PurgeStamp,
}

/// The message for the fleet, and whether the write clears the namespace by voiding every stamp.
struct Broadcast {
    message: Bytes,
    clear: bool,
}

/// Small writes that are ready together become one: one script, and one message.
pub(super) struct Apply(pub(super) Write);

impl Batched for Apply {
    type Answer = Receipt;

    /// On shards a write would wait for the shards of the others. A put without a claim could undo
    /// an evict that was made after its caller had gone.
    fn group(&self, sender: &Sender) -> Option<u16> {
        let is_small = self.0.puts.len() + self.0.invalidations.len() <= FEW_TARGETS;
        let has_claim = |put: &Put| matches!(put.guard, Guard::Token(_));
        (is_small && self.0.puts.iter().all(has_claim) && !sender.is_sharded()).then_some(0)
    }

    fn targets(&self) -> impl Iterator<Item = u64> {
        let puts = self
            .0
            .puts
            .iter()
            .map(|it| hash(&Target::Key(it.key.clone())));
        puts.chain(self.0.invalidations.iter().map(|it| hash(it.target())))
    }

    fn bytes(&self) -> usize {
        self.0.puts.iter().map(|it| it.record.bytes.len()).sum()
    }

    async fn send(sender: &Sender, batch: &[Self]) -> Result<Vec<Result<Receipt>>> {
        if let [Self(write)] = batch {
            return Ok(vec![apply(sender, write).await]);
        }
        let puts = batch.iter().flat_map(|it| &it.0.puts).cloned().collect();
        let invalidations = batch
            .iter()
            .flat_map(|it| &it.0.invalidations)
            .cloned()
            .collect();
        let mut shared = apply(sender, &Write::new(puts, invalidations)).await?;
        let mut stored = std::mem::take(&mut shared.stored).into_iter();
        let own = |Self(write): &Self| {
            let mut receipt = shared.clone();
            receipt
                .stored
                .extend(stored.by_ref().take(write.puts.len()));
            Ok(receipt)
        };
        Ok(batch.iter().map(own).collect())
    }
}

async fn apply(sender: &Sender, write: &Write) -> Result<Receipt> {
    let claimed = claim_in_place_of_deadlines(sender, write).await?;
    let (write, keyspace) = (claimed.as_ref().unwrap_or(write), sender.keyspace());
    let put_keys = write.puts.iter().map(|put| &put.key);
    let mut broadcast = Broadcast {
        message: message::written(sender.instance(), put_keys, &write.invalidations)?.into(),
        clear: false,
    };
    let (mut slots, mut stamps) = (Vec::new(), Vec::new());
    for (index, put) in write.puts.iter().enumerate() {
        let (key, action) = (keyspace.slot(&put.key), Action::Put(index, put));
        slots.push(Change {
            key,
            name: Some(&put.key),
            action,
        });
    }
    for invalidation in &write.invalidations {
        let hold = match invalidation {
            Invalidation::Evict(_) => Some(Duration::ZERO),
            Invalidation::HoldOff(_, span) => Some(*span),
            Invalidation::Purge(_) => None,
            _ => return Err(StoreError::unsupported()),
        };
        match invalidation.target() {
            Target::Key(key) => slots.push(Change {
                key: keyspace.slot(key),
                name: Some(key),
                action: hold.map_or(Action::Purge, Action::Evict),
            }),
            Target::Group(group) => stamps.push(Change {
                key: keyspace.stamp(group)?,
                name: None,
                action: hold.map_or(Action::PurgeStamp, Action::EvictStamp),
            }),
            Target::Namespace => broadcast.clear = true,
            _ => return Err(StoreError::unsupported()),
        }
    }

    let receipt = if sender.is_sharded() && !slots.is_empty() {
        apply_on_shards(sender, slots, &stamps, &broadcast, write).await?
    } else {
        slots.append(&mut stamps);
        apply_and_broadcast(sender, &slots, &broadcast).await?
    };
    let complete = receipt.stored.len() == write.puts.len();
    complete.then_some(receipt).ok_or_else(malformed)
}

/// A script that is given its time cannot tell that it runs late, so a put that was held up could
/// undo a later evict. There, a put with a deadline first takes a claim, which that evict removes.
async fn claim_in_place_of_deadlines(sender: &Sender, write: &Write) -> Result<Option<Write>> {
    let needs_claim = |put: &Put| {
        matches!(put.guard, Guard::Before(deadline) if sender.clock.now() < deadline)
            && sender
                .router
                .gives_time(sender.router.hash_slot(&sender.keyspace().slot(&put.key)))
    };
    if !write.puts.iter().any(needs_claim) {
        return Ok(None);
    }
    let mut write = write.clone();
    let claims = write
        .puts
        .iter_mut()
        .filter(|put| needs_claim(put))
        .map(async |put| {
            let token = Token(sender.nonces.number());
            put.guard = Guard::Token(token);
            let claim = Claim::new(token, PUT_CLAIM_TTL, Intent::Put);
            let claim = [TakeClaim::new(sender.keyspace().slot(&put.key), claim)?];
            TakeClaim::send(sender, &claim).await
        });
    // A claim that is refused, as by a full server, leaves a put that evicts.
    for claimed in join_all(claims.collect::<Vec<_>>()).await {
        if let Err(error) = claimed
            && error.kind() != StoreErrorKind::Refused
        {
            return Err(error);
        }
    }
    Ok(Some(write))
}

/// On shards, entries are in other hash slots than the control hash, so one script cannot both
/// change them and broadcast. This broadcasts before and after it changes them, as `Session::write`
/// requires.
async fn apply_on_shards(
    sender: &Sender,
    slots: Vec<Change<'_>>,
    stamps: &[Change<'_>],
    broadcast: &Broadcast,
    write: &Write,
) -> Result<Receipt> {
    let mut groups: BTreeMap<usize, Vec<Change<'_>>> = BTreeMap::new();
    for (index, change) in slots.into_iter().enumerate() {
        // Behind one address, keys may be hashed in any way, so each goes alone.
        let is_cluster = sender.router.context.is_cluster();
        let group = if is_cluster {
            sender.router.hash_slot(&change.key).into()
        } else {
            index
        };
        groups.entry(group).or_default().push(change);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    let mut outcome = Outcome {
        stored: vec![false; write.puts.len()],
        undelivered: Vec::new(),
        failure: None,
    };
    if !write.waits_for_shards {
        let router = &sender.router;
        let is_out_of_reach =
            |group: &mut Vec<Change<'_>>| !router.reaches(router.hash_slot(&group[0].key));
        groups
            .extract_if(.., is_out_of_reach)
            .for_each(|it| outcome.leave_out(&it));
    }

    apply_and_broadcast(sender, stamps, broadcast).await?;
    apply_groups(sender, &mut groups, &mut outcome).await;
    if groups.len() > 1 {
        // The groups did not change atomically, so meanwhile a load may have computed one key from
        // the old value of another. Repeat every change but the puts that were stored; a put that
        // was not becomes an evict.
        for group in &mut groups {
            group.retain(
                |change| !matches!(change.action, Action::Put(index, _) if outcome.stored[index]),
            );
            for change in group {
                if let Action::Put(..) = change.action {
                    change.action = Action::Evict(Duration::ZERO);
                }
            }
        }
        groups.retain(|group| !group.is_empty());
        apply_groups(sender, &mut groups, &mut outcome).await;
    }
    // Broadcast even if a node was down: the fleet must hear of what changed on the others.
    let mut receipt = apply_and_broadcast(sender, stamps, broadcast).await?;
    (receipt.stored, receipt.undelivered) = (outcome.stored, outcome.undelivered);
    outcome.failure.map_or(Ok(receipt), Err)
}

/// How the changes on the shards have gone.
struct Outcome {
    /// For each put of the write.
    stored: Vec<bool>,
    undelivered: Vec<Key>,
    /// An error of a shard that was reached.
    failure: Option<StoreError>,
}

impl Outcome {
    fn leave_out(&mut self, group: &[Change<'_>]) {
        self.undelivered
            .extend(group.iter().filter_map(|it| it.name.cloned()));
    }
}

/// Applies each hash slot's changes concurrently, and goes on if some fail. Only the groups that were
/// applied remain.
async fn apply_groups(sender: &Sender, groups: &mut Vec<Vec<Change<'_>>>, outcome: &mut Outcome) {
    let apply = |group: Vec<_>| async move { (eval_write(sender, &group, None).await, group) };
    let replies: Vec<_> = groups.drain(..).map(apply).collect();
    let mut replies = stream::iter(replies).buffer_unordered(SCRIPTS_AT_ONCE);
    while let Some((reply, group)) = replies.next().await {
        match reply.and_then(|reply| parse::stored_flags(&reply).ok_or_else(malformed)) {
            Ok(flags) => {
                // Puts come first in a group, as in the write.
                for (change, flag) in group.iter().zip(flags) {
                    if let Action::Put(index, _) = change.action {
                        outcome.stored[index] = flag;
                    }
                }
                groups.push(group);
            }
            Err(error) if error.kind() == StoreErrorKind::Unavailable => outcome.leave_out(&group),
            Err(error) => outcome.failure = Some(error),
        }
    }
}

/// Applies `changes` and broadcasts, in one script.
async fn apply_and_broadcast(
    sender: &Sender,
    changes: &[Change<'_>],
    broadcast: &Broadcast,
) -> Result<Receipt> {
    let context = &sender.router.context;
    let seen = context.progress.seen();
    let reply = eval_write(sender, changes, Some(broadcast)).await?;
    let receipt = parse::receipt(&reply, sender.instance()).ok_or_else(malformed)?;
    if context.progress.note_write(seen, receipt.position) {
        context.request_heartbeat();
    }
    Ok(receipt)
}

/// Runs `write.lua`, whose header describes the arguments.
async fn eval_write(
    sender: &Sender,
    changes: &[Change<'_>],
    broadcast: Option<&Broadcast>,
) -> Result<Reply> {
    let mut keys: Vec<Bytes> = changes.iter().map(|change| change.key.clone()).collect();
    keys.extend(broadcast.map(|_| sender.keyspace().control()));
    let header = || match broadcast {
        None => vec![Bytes::new(); 4],
        Some(broadcast) => {
            vec![
                sender.keyspace().fleet_channel().into(),
                broadcast.message.clone(),
                sender.nonces.next(),
                if broadcast.clear { "clear" } else { "" }.into(),
            ]
        }
    };
    let mut args: Vec<Bytes> = Vec::new();
    for change in changes {
        match change.action {
            Action::Evict(hold) => args.extend(["evict".into(), hold_millis(hold)]),
            Action::EvictStamp(hold) => args.extend(["evict-stamp".into(), hold_millis(hold)]),
            Action::Purge => args.push("purge".into()),
            Action::PurgeStamp => args.push("purge-stamp".into()),
            Action::Put(_, put) => {
                let (name, guard) = match put.guard {
                    Guard::Token(token) => ("put-token", hex(token.0)),
                    Guard::Before(time) => ("put-before", (time.as_nanos() / 1000).to_string()),
                    _ => return Err(StoreError::unsupported()),
                };
                args.extend([name.into(), guard.into()]);
                args.extend(slot::record(&put.record));
            }
        }
    }
    let args = || [&header()[..], &args].concat();
    sender
        .eval_with_retry(Script::Write, RequestKind::Write, keys, args)
        .await
}

fn hold_millis(hold: Duration) -> Bytes {
    if hold.is_zero() {
        "0".into()
    } else {
        millis(hold).into()
    }
}
