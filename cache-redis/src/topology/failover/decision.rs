//! What a heartbeat must change in the control hash.

use cache_core::store::StoreTime;

use super::cost::{self, Cost};
use super::losses::Loss;
use super::observed::Observed;
use super::record::{Record, Roster};
use super::roster;

/// If the list of losses would be longer than this as text, the namespace is cleared instead.
const MAX_LOSSES_LEN: usize = 4096;

/// The default changes nothing.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Change {
    pub(super) roster: Option<Roster>,
    pub(super) verdict: Verdict,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) enum Verdict {
    #[default]
    NothingLost,
    /// The stamps stay. A loss on the primary with the control hash begins an epoch.
    Lost(Vec<Loss>),
    /// An epoch begins, every stamp is void, and the list of losses starts anew.
    Clear,
}

/// `record` was read at `now` on Redis's clock, and is `None` in a namespace that has no epoch.
pub(crate) fn decide(record: Option<&Record>, observed: &Observed, now: StoreTime) -> Change {
    let Some(record) = record else {
        let reached = observed.primaries.iter();
        let reached =
            reached.filter_map(|(node, it)| Some((node.clone(), it.identity.clone()?.id)));
        let (primaries, retired) = (reached.collect(), Vec::new());
        return Change {
            roster: Some(Roster { primaries, retired }),
            verdict: Verdict::NothingLost,
        };
    };
    let (roster, suspects) = roster::compare(record, observed, now).unzip();
    Change {
        roster,
        verdict: verdict(record, observed, now, &suspects.unwrap_or_default()),
    }
}

fn verdict(record: &Record, observed: &Observed, now: StoreTime, suspects: &[&str]) -> Verdict {
    let mut losses = Vec::new();
    for (node, primary) in &observed.primaries {
        let cost = if primary.has_control {
            cost::of_control_node
        } else {
            cost::of_shard
        };
        match cost(
            primary,
            suspects.contains(&&**node),
            (record, observed, now),
        ) {
            Cost::Nothing => {}
            Cost::Clear => return Verdict::Clear,
            Cost::Loss { kept } => losses.push(Loss {
                // The new primary's clock may be behind the one by which the entries were timed.
                noticed: now.max(observed.time),
                slots: (!primary.has_control).then(|| primary.slots.clone()),
                kept,
            }),
        }
    }
    if losses.is_empty() {
        Verdict::NothingLost
    } else if Loss::write_list(record.losses.iter().chain(&losses)).len() > MAX_LOSSES_LEN {
        Verdict::Clear
    } else {
        Verdict::Lost(losses)
    }
}

impl Change {
    /// As `heartbeat.lua` takes it.
    pub(crate) fn to_arguments(&self) -> [String; 4] {
        let (new_epoch, losses) = match &self.verdict {
            Verdict::NothingLost => ("", &[][..]),
            Verdict::Clear => ("clear", &[][..]),
            Verdict::Lost(all) if all.iter().any(|it| it.slots.is_none()) => ("replay", &all[..]),
            Verdict::Lost(all) => ("", &all[..]),
        };
        let [primaries, retired] = (self.roster.as_ref())
            .map(Roster::to_fields)
            .unwrap_or_default();
        [
            new_epoch.into(),
            Loss::write_list(losses),
            primaries,
            retired,
        ]
    }
}
