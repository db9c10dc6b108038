//! What a seed decides before its run starts.

use std::time::Duration;

use fastrand::Rng;

use crate::history::workload::{chance, pick};
use crate::history::{Fault, Flavour, Options, Setup, Workload};

const FAULTS: [Fault; 12] = [
    Fault::Refused,
    Fault::HalfOpen,
    Fault::Restart,
    Fault::Frozen,
    Fault::Slow,
    Fault::OutOfMemory,
    Fault::ReadOnly,
    Fault::Flush,
    Fault::Unsubscribed,
    Fault::Deaf,
    Fault::Lossy,
    Fault::Lagging,
];

#[derive(Debug)]
pub(super) struct Plan {
    pub(super) setup: Setup,
    pub(super) workload: Workload,
    pub(super) instances: usize,
    pub(super) clients: usize,
    /// The longest delay of one leg without a fault, in milliseconds.
    pub(super) latency: u64,
    /// The kinds that may strike.
    pub(super) faults: Vec<Fault>,
    pub(super) crashes: bool,
}

impl Plan {
    pub(super) fn draw(rng: &mut Rng) -> Self {
        let rows = pick(rng, &[1, 1, 2, 3]);
        let shared = flavour(rng);
        let mixed = chance(rng, 30);
        let flavours = [(); 3].map(|()| if mixed { flavour(rng) } else { shared });
        let mut setup = Setup::new(0, rows, flavours);
        setup.degraded_ttl = Duration::from_secs(pick(rng, &[1, 2, 2, 5]));
        if chance(rng, 65) {
            setup.options = Options::draw(rng);
        }
        // Only what expires within the run can be served stale.
        if chance(rng, if setup.options.serves_stale() { 60 } else { 20 }) {
            setup.l1_ttl = Duration::from_secs(1);
            setup.l2_ttl = Duration::from_secs(3);
        }
        if chance(rng, 15) {
            setup.max_wait = Duration::from_secs(2);
        }

        let mut faults = Vec::from(FAULTS);
        let shared = flavours.iter().all(|flavour| flavour.has_l2());
        if setup.options.lagging_replica {
            // A hold is kept in the store, and lasts only as long as that is there to ask.
            faults.retain(|it| {
                shared && matches!(it, Fault::Deaf | Fault::Lagging | Fault::Unsubscribed)
            });
        }
        rng.shuffle(&mut faults);
        faults.truncate(pick(rng, &[0, 1, 1, 2, 3, 12]));
        // All round trips of a call share one store timeout, and tags from the result take three more.
        let slowest = if setup.options.tags_from_result {
            15
        } else {
            40
        };
        Self {
            setup,
            workload: Workload::narrow(rows, &setup.options, rng),
            instances: rng.usize(2..=3),
            clients: rng.usize(2..=5),
            latency: pick(rng, &[0, 2, 10, slowest]),
            faults,
            // Without L2, a new instance does not know of the holds from before its start.
            crashes: chance(rng, 15) && (shared || !setup.options.lagging_replica),
        }
    }
}

fn flavour(rng: &mut Rng) -> Flavour {
    match rng.u8(..16) {
        0..6 => Flavour::Eventual,
        6..10 => Flavour::Strict,
        10..12 => Flavour::NoL1,
        12..14 => Flavour::NoL2,
        14 => Flavour::StrictNoL1,
        _ => Flavour::StrictNoL2,
    }
}
