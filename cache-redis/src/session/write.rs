//! Applies a write: in one script, or on a Cluster in steps.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use cache_core::store::{Guard, Invalidation, Put, Receipt, StoreError, Target, Write};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::parse;
use super::state::RedisSession;
use crate::connection::Reply;
use crate::error::{Result, malformed};
use crate::format::{hex, message, millis, slot};
use crate::script::Script;
use crate::topology::RequestKind;

/// What `write.lua` does to one key.
#[derive(Clone)]
struct Change<'a> {
    key: Bytes,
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

pub(super) async fn apply(session: &RedisSession, write: &Write) -> Result<Receipt> {
    let keyspace = session.keyspace();
    let put_keys = write.puts.iter().map(|put| &put.key);
    let mut broadcast = Broadcast {
        message: message::written(session.instance(), put_keys, &write.invalidations)?.into(),
        clear: false,
    };
    let (mut slots, mut stamps) = (Vec::new(), Vec::new());
    for (index, put) in write.puts.iter().enumerate() {
        let (key, action) = (keyspace.slot(&put.key), Action::Put(index, put));
        slots.push(Change { key, action });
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
                action: hold.map_or(Action::Purge, Action::Evict),
            }),
            Target::Group(group) => stamps.push(Change {
                key: keyspace.stamp(group)?,
                action: hold.map_or(Action::PurgeStamp, Action::EvictStamp),
            }),
            Target::Namespace => broadcast.clear = true,
            _ => return Err(StoreError::unsupported()),
        }
    }

    let receipt = if session.router.context.is_cluster() && !slots.is_empty() {
        apply_on_cluster(session, slots, &stamps, &broadcast, write.puts.len()).await?
    } else {
        slots.append(&mut stamps);
        apply_and_broadcast(session, &slots, &broadcast).await?
    };
    let complete = receipt.stored.len() == write.puts.len();
    complete.then_some(receipt).ok_or_else(malformed)
}

/// On a Cluster, entries are in other hash slots than the control hash, so one script cannot both
/// change them and broadcast. This broadcasts before and after it changes them, as `Session::write`
/// requires.
async fn apply_on_cluster(
    session: &RedisSession,
    slots: Vec<Change<'_>>,
    stamps: &[Change<'_>],
    broadcast: &Broadcast,
    puts: usize,
) -> Result<Receipt> {
    let mut groups: BTreeMap<u16, Vec<Change<'_>>> = BTreeMap::new();
    for change in slots {
        let hash_slot = session.router.hash_slot(&change.key);
        groups.entry(hash_slot).or_default().push(change);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    let mut stored = vec![false; puts];

    apply_and_broadcast(session, stamps, broadcast).await?;
    let mut outcome = apply_groups(session, &groups, &mut stored).await;
    if groups.len() > 1 {
        // The groups did not change atomically, so meanwhile a load may have computed one key from
        // the old value of another. Repeat every change but the puts that were stored; a put that
        // was not becomes an evict.
        for group in &mut groups {
            group.retain(|change| !matches!(change.action, Action::Put(index, _) if stored[index]));
            for change in group {
                if let Action::Put(..) = change.action {
                    change.action = Action::Evict(Duration::ZERO);
                }
            }
        }
        groups.retain(|group| !group.is_empty());
        outcome = outcome.and(apply_groups(session, &groups, &mut stored).await);
    }
    // Broadcast even if a node was down: the fleet must hear of what changed on the others.
    let mut receipt = apply_and_broadcast(session, stamps, broadcast).await?;
    receipt.stored = stored;
    outcome.map(|()| receipt)
}

/// Applies each hash slot's changes concurrently, and goes on if some fail. Sets `stored` for each
/// put.
async fn apply_groups(
    session: &RedisSession,
    groups: &[Vec<Change<'_>>],
    stored: &mut [bool],
) -> Result<()> {
    let mut replies = FuturesUnordered::new();
    for group in groups {
        replies.push(async move { (group, eval_write(session, group, None).await) });
    }
    let mut outcome = Ok(());
    while let Some((group, reply)) = replies.next().await {
        let flags = reply.and_then(|reply| parse::stored_flags(&reply).ok_or_else(malformed));
        outcome = outcome.and(flags.map(|flags| {
            // Puts come first in a group, as in the write.
            for (change, flag) in group.iter().zip(flags) {
                if let Action::Put(index, _) = change.action {
                    stored[index] = flag;
                }
            }
        }));
    }
    outcome
}

/// Applies `changes` and broadcasts, in one script.
async fn apply_and_broadcast(
    session: &RedisSession,
    changes: &[Change<'_>],
    broadcast: &Broadcast,
) -> Result<Receipt> {
    let reply = eval_write(session, changes, Some(broadcast)).await?;
    parse::receipt(&reply, session.instance()).ok_or_else(malformed)
}

/// Runs `write.lua`, whose header describes the arguments.
async fn eval_write(
    session: &RedisSession,
    changes: &[Change<'_>],
    broadcast: Option<&Broadcast>,
) -> Result<Reply> {
    let mut keys: Vec<Bytes> = changes.iter().map(|change| change.key.clone()).collect();
    keys.extend(broadcast.map(|_| session.keyspace().control()));
    let header = || match broadcast {
        None => vec![Bytes::new(); 4],
        Some(broadcast) => {
            vec![
                session.keyspace().fleet_channel().into(),
                broadcast.message.clone(),
                session.nonces.next(),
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
    session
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
