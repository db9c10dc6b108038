//! What it costs that one primary may have lost writes.

use cache_core::store::{Position, StoreTime};

use super::losses::Loss;
use super::observed::{Observed, ObservedPrimary};
use super::record::Record;

/// If a shard with more ranges of hash slots than this loses writes, the namespace is cleared.
const MAX_LISTED_RANGES: usize = 32;

pub(super) enum Cost {
    Nothing,
    /// The writes after `kept` are replayed. Without it, the primary's entries are void.
    Loss {
        kept: Option<Position>,
    },
    /// Every entry of the namespace is void.
    Clear,
}

/// For the primary with the control hash. It `is_suspect` if its identity shows a restart or a failover.
pub(super) fn of_control_node(
    primary: &ObservedPrimary,
    is_suspect: bool,
    (record, observed, now): (&Record, &Observed, StoreTime),
) -> Cost {
    let clear_if = |is_lost| if is_lost { Cost::Clear } else { Cost::Nothing };
    // The instance wrote to a replaced primary after this epoch had begun on the new one.
    let has_lost_write = (primary.lost_write_age).is_some_and(|age| age < now.since(record.born));
    let Some(seen) = observed.seen else {
        return clear_if(is_suspect || has_lost_write);
    };
    let can_replay = observed.replays && !seen.has_reused_count();

    if seen.position.epoch != record.position.epoch {
        let mut replays = record.losses.iter().filter(|it| it.slots.is_none());
        let is_epoch_lost = record.born < seen.born || replays.clone().next().is_some();
        let is_of_seen = |it: &Loss| it.kept.is_some_and(|it| it.epoch == seen.position.epoch);
        let will_replay = can_replay && replays.any(is_of_seen);
        return clear_if(is_suspect || !will_replay && (is_epoch_lost || has_lost_write));
    }
    let is_lost = is_suspect || has_lost_write || record.position.count < seen.position.count;
    // Behind a connection that stayed open, other writes may have raised the count again.
    if is_lost && can_replay && primary.is_new_connection {
        let kept = Some(record.position);
        return Cost::Loss { kept };
    }
    clear_if(is_lost)
}

/// For any other primary.
pub(super) fn of_shard(
    primary: &ObservedPrimary,
    is_suspect: bool,
    (record, observed, now): (&Record, &Observed, StoreTime),
) -> Cost {
    let can_replay = observed.replays && observed.seen.is_some();
    if is_suspect && primary.slots.len() > MAX_LISTED_RANGES {
        return Cost::Clear;
    }
    if is_suspect {
        let kept = (primary.kept).filter(|it| can_replay && it.epoch == record.position.epoch);
        return Cost::Loss { kept };
    }
    let Some(age) = primary.lost_write_age else {
        return Cost::Nothing;
    };
    let is_before_write = |time| age < now.since(time);
    let is_of_shard = |it: &&Loss| it.slots.as_ref() == Some(&primary.slots);
    match record.losses.iter().rfind(is_of_shard) {
        Some(loss) if !is_before_write(loss.noticed) => Cost::Nothing,
        Some(&Loss { kept, .. }) if can_replay && kept.is_some() => Cost::Loss { kept },
        None if record.losses.is_empty() && !is_before_write(record.born) => Cost::Nothing,
        // Loads may have computed other entries from those that missed this write.
        _ => Cost::Clear,
    }
}
