//! The fleets of a run, and the ledger of each.

use std::sync::atomic::AtomicU32;
use std::time::Duration;

use cache_tests::history::{
    Allowance, Event, Flavour, Ledger, Options, Revision, Setup, Tally, Workload,
};
use parking_lot::Mutex;

const ROWS: u8 = 4;

const FLAVOURS: [Flavour; 4] = [
    Flavour::Eventual,
    Flavour::Strict,
    Flavour::NoL1,
    Flavour::NoL2,
];

/// Generous, since the machine may be busy. Only `degraded_ttl` and strictness get none.
const ALLOWANCE: Allowance = Allowance {
    message: Duration::from_secs(1),
    scheduling: Duration::from_secs(2),
};

/// The fleets use the same keys, each in its own namespace of one server.
pub(crate) fn setups(replays: bool) -> impl Iterator<Item = Setup> {
    let plain = FLAVOURS.map(|flavour| (flavour, Options::default()));
    let fleets = (0..).zip(plain.into_iter().chain(featured()));
    fleets.map(move |(fleet, (flavour, options))| Setup {
        replays,
        options,
        ..Setup::new(fleet, ROWS, flavours(flavour, &options))
    })
}

/// Under `follow_nested` the roles are strict, which what is made from them must be too.
fn flavours(flavour: Flavour, options: &Options) -> [Flavour; 3] {
    let roles = if options.follow_nested {
        Flavour::Strict
    } else {
        flavour
    };
    [flavour, roles, flavour]
}

/// Between them, these have every option but the audit, which only the simulation has.
fn featured() -> [(Flavour, Options); 3] {
    let fresh = Options {
        stale_while_revalidate: Some(Duration::from_secs(30)),
        early_refresh: Some(200.0),
        max_concurrent_loads: Some(1),
        tags_from_result: true,
        ..Options::default()
    };
    let guarded = Options {
        stale_if_error: Some(Duration::from_secs(30)),
        idle_ttl: Some(Duration::from_secs(3)),
        load_timeout: Some(Duration::from_millis(25)),
        max_concurrent_loads: Some(2),
        two_versions: true,
        row_versions: true,
        ..Options::default()
    };
    let nested = Options {
        follow_nested: true,
        ..Options::default()
    };
    [
        (Flavour::Eventual, fresh),
        (Flavour::Strict, guarded),
        (Flavour::Eventual, nested),
    ]
}

pub(crate) fn workload(setup: &Setup) -> Workload {
    let workload = Workload::broad(setup.rows);
    if usize::from(setup.fleet) < FLAVOURS.len() {
        workload
    } else {
        workload.with_special_readers()
    }
}

pub(crate) struct Court {
    pub(crate) replays: bool,
    ledgers: Vec<Mutex<Ledger>>,
    /// Of the keys that nobody writes.
    pub(crate) quiet_loads: AtomicU32,
    /// The faults that have cost the origin more than they may.
    pub(crate) storms: Mutex<Vec<String>>,
}

impl Court {
    pub(crate) fn new(replays: bool) -> Self {
        let ledger = |setup| Mutex::new(Ledger::new(setup, ALLOWANCE));
        Self {
            replays,
            ledgers: setups(replays).map(ledger).collect(),
            quiet_loads: AtomicU32::new(0),
            storms: Mutex::default(),
        }
    }

    pub(crate) fn record(&self, fleet: u8, event: Event) -> Option<Revision> {
        self.ledgers[usize::from(fleet)].lock().record(event)
    }

    pub(crate) fn announce(&self, event: Event) {
        for ledger in &self.ledgers {
            ledger.lock().record(event);
        }
    }

    pub(crate) fn tally(&self) -> Tally {
        let mut total = Tally::default();
        for ledger in &self.ledgers {
            total.add(ledger.lock().tally());
        }
        total
    }

    pub(crate) fn violations(&self) -> u64 {
        let ledgers = self.ledgers.iter();
        ledgers
            .map(|ledger| ledger.lock().violations())
            .sum::<u64>()
            + self.storms.lock().len() as u64
    }

    /// The events that led to the first violation of each fleet that has one.
    pub(crate) fn evidence(&self) -> impl Iterator<Item = String> {
        let broken = setups(self.replays)
            .zip(&self.ledgers)
            .filter_map(|(setup, ledger)| {
                let ledger = ledger.lock();
                ledger.violation().map(|_| format!("{setup:?}\n{ledger}"))
            });
        broken.chain(self.storms.lock().clone())
    }
}
