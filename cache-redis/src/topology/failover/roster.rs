//! Compares the primaries that an instance sees with those on record.
//!
//! Instances notice a change at different times. One that is behind must not undo the change, or each
//! heartbeat would count as another failover.

use std::collections::BTreeMap;
use std::time::Duration;

use cache_core::store::StoreTime;

use super::observed::{News, Observed, ObservedPrimary};
use super::record::{Record, Roster};
use crate::topology::identity::{Identity, ServerId};
use crate::topology::slot_map::ONLY_NODE;

/// For this long after a change, an instance that sees a retired server is taken to be behind.
const GRACE: Duration = Duration::from_secs(30);
const MAX_RETIRED: usize = 32;

/// A server counts its uptime in whole seconds.
const UPTIME_ERROR: Duration = Duration::from_secs(2);

/// The new roster, and the nodes that may have lost writes. `None` if the roster stays as it is.
pub(super) fn compare<'a>(
    record: &Record,
    observed: &'a Observed,
    now: StoreTime,
) -> Option<(Roster, Vec<&'a str>)> {
    let Roster {
        mut primaries,
        mut retired,
    } = record.roster.clone();
    if now.since(record.born.max(record.changed)) >= GRACE {
        retired.clear();
    }
    // A write that begins an epoch records only its own server, even in a Cluster.
    primaries.retain(|node, _| node != ONLY_NODE || observed.primaries.contains_key(node));

    let (mut suspects, mut newcomers) = (Vec::new(), Vec::new());
    let (mut has_changed, mut has_joined, mut is_behind) = (false, false, false);
    for (node, primary) in &observed.primaries {
        match (primaries.get_mut(node), &primary.identity) {
            (None, None) => {
                is_behind = true;
                newcomers.push(node.as_str());
            }
            (None, Some(identity)) if retired.contains(&identity.id) => is_behind = true,
            (None, Some(identity)) => {
                has_joined = true;
                newcomers.push(node.as_str());
                primaries.insert(node.clone(), identity.id.clone());
            }
            (Some(_), None) => {}
            (Some(before), Some(identity)) if *before == identity.id => {}
            (Some(before), Some(identity)) if is_newer(&identity.id, primary, before, &retired) => {
                if !has_lost_nothing(before, identity, primary, now.since(record.born)) {
                    suspects.push(node.as_str());
                }
                let before = std::mem::replace(before, identity.id.clone());
                if before.replication != identity.id.replication {
                    retired.insert(0, before);
                }
                has_changed = true;
            }
            (Some(_), Some(_)) => is_behind = true,
        }
    }

    let (primaries, left): (_, BTreeMap<_, _>) = (primaries.into_iter())
        .partition(|(node, _)| observed.primaries.contains_key(node) || is_behind && !has_joined);
    has_changed |= has_joined || !left.is_empty();
    // Resharding only adds a primary, or only removes one. A failover does both.
    if has_joined && !left.is_empty() {
        suspects.extend(newcomers);
        retired.splice(..0, left.into_values());
    }
    retired.truncate(MAX_RETIRED);
    has_changed.then_some((Roster { primaries, retired }, suspects))
}

/// Whether `id`, which the instance sees at `primary`, came after the different one that is `recorded`.
fn is_newer(
    id: &ServerId,
    primary: &ObservedPrimary,
    recorded: &ServerId,
    retired: &[ServerId],
) -> bool {
    match primary.news {
        News::Unreported => true,
        _ if id.replication == recorded.replication => recorded.run.is_none(),
        News::Confirmed => true,
        News::Reported => !retired.contains(id),
    }
}

/// Whether the server that is `now` at `primary` still has all that the one `before` had.
fn has_lost_nothing(
    before: &ServerId,
    now: &Identity,
    primary: &ObservedPrimary,
    epoch_age: Duration,
) -> bool {
    let is_same_history = before.replication == now.id.replication;
    if before.run.is_some() {
        // Redis takes a new replication id when it gets its first replica.
        return before.run == now.id.run && (is_same_history || now.was_never_promoted);
    }
    // A replication id may be constant, so without a run id the server's age counts too.
    let has_restarted = (primary.uptime).is_some_and(|it| it + UPTIME_ERROR < epoch_age);
    is_same_history && now.id.has_replication_id() && !has_restarted
}
