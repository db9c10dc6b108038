//! The simulated instances, and what can be done to them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cache_core::{CacheManager, MemoryStore};
use fastrand::Rng;
use parking_lot::Mutex;
use tokio::time::sleep;

use super::link::Link;
use super::network::Network;
use super::plan::Plan;
use crate::history::{
    Allowance, Caller, Cell, Event, Fault, Instance, Ledger, Op, Reader, Recorder, Revision, Script,
};

pub(super) struct Fleet {
    pub(super) plan: Arc<Plan>,
    pub(super) ledger: Arc<Mutex<Ledger>>,
    store: MemoryStore,
    network: Arc<Network>,
    witness: Caller,
    dead: Arc<Mutex<BTreeSet<Instance>>>,
    roster: Mutex<Roster>,
}

#[derive(Default)]
struct Roster {
    callers: Vec<Caller>,
    started: u32,
    afflicted: BTreeSet<Option<Instance>>,
}

/// Writes straight into the ledger. A dead instance gets no further than its next event.
struct Pen {
    instance: Instance,
    ledger: Arc<Mutex<Ledger>>,
    dead: Arc<Mutex<BTreeSet<Instance>>>,
}

#[async_trait]
impl Recorder for Pen {
    async fn record(&self, event: Event) -> Option<Revision> {
        if self.dead.lock().contains(&self.instance) {
            return std::future::pending().await;
        }
        self.ledger.lock().record(event)
    }

    fn margin(&self) -> Duration {
        Duration::from_millis(2)
    }
}

impl Fleet {
    pub(super) async fn start(plan: &Arc<Plan>, rng: Rng) -> Arc<Self> {
        let allowance = Allowance {
            message: Duration::from_millis(plan.latency),
            scheduling: Duration::ZERO,
        };
        let ledger = Arc::new(Mutex::new(Ledger::new(plan.setup, allowance)));
        let (store, dead) = (MemoryStore::new(), Arc::default());
        let pen = Arc::new(Pen {
            instance: Instance::WITNESS,
            ledger: Arc::clone(&ledger),
            dead: Arc::clone(&dead),
        });
        let witness = CacheManager::builder().config(plan.setup.witness_config());
        let witness = witness.store(store.clone()).build().await;
        let witness = witness.expect("a valid config");
        let fleet = Arc::new(Self {
            plan: Arc::clone(plan),
            ledger,
            store,
            network: Arc::new(Network::new(plan.latency, rng)),
            witness: Caller::new(Instance::WITNESS, &plan.setup, witness, pen),
            dead,
            roster: Mutex::default(),
        });
        for _ in 0..plan.instances {
            fleet.grow().await;
        }
        fleet
    }

    pub(super) fn callers(&self) -> Vec<Caller> {
        self.roster.lock().callers.clone()
    }

    pub(super) fn any_caller(&self, rng: &mut Rng) -> Caller {
        let callers = &self.roster.lock().callers;
        callers[rng.usize(..callers.len())].clone()
    }

    /// Shows the judge what L2 holds.
    pub(super) async fn witness(&self, cell: Cell) {
        let peek = Op::Read(Reader::Peek, cell);
        self.witness.call(peek, Script::default()).await;
    }

    /// Runs a fault from start to end, unless its victim has one already.
    pub(super) async fn afflict(&self, on: Option<Instance>, fault: Fault, span: Duration) {
        if !self.roster.lock().afflicted.insert(on) {
            return;
        }
        self.record(Event::Fault(on, fault));
        self.network.begin(on, fault);
        if let Fault::Restart | Fault::Flush = fault {
            self.store.wipe();
        }
        if fault != Fault::Flush {
            sleep(span).await;
        }
        self.network.heal(on).await;
        self.record(Event::Healed(on));
        self.roster.lock().afflicted.remove(&on);
    }

    /// Kills an instance, with its claims and its queue, and starts another.
    pub(super) async fn replace(&self, victim: Instance) {
        {
            let mut roster = self.roster.lock();
            if roster.callers.len() == 1 || !roster.afflicted.insert(Some(victim)) {
                return;
            }
            roster.callers.retain(|caller| caller.instance() != victim);
        }
        self.record(Event::Killed(victim));
        self.dead.lock().insert(victim);
        self.network.begin(Some(victim), Fault::HalfOpen);
        self.grow().await;
    }

    /// Waits until nothing is open. If something stays so, the judge ends the wait.
    pub(super) async fn settle(&self) {
        loop {
            sleep(Duration::from_millis(200)).await;
            let mut ledger = self.ledger.lock();
            ledger.record(Event::Tick);
            if ledger.is_idle() || ledger.violation().is_some() {
                return;
            }
        }
    }

    async fn grow(&self) {
        let instance = {
            let mut roster = self.roster.lock();
            roster.started += 1;
            Instance(roster.started)
        };
        let link = Link {
            store: self.store.clone(),
            network: Arc::clone(&self.network),
            instance,
        };
        let pen = Arc::new(Pen {
            instance,
            ledger: Arc::clone(&self.ledger),
            dead: Arc::clone(&self.dead),
        });
        let caches = CacheManager::builder().config(self.plan.setup.config(instance));
        let caches = caches.store(link).build().await.expect("a valid config");
        let caller = Caller::new(instance, &self.plan.setup, caches, pen);
        self.roster.lock().callers.push(caller);
    }

    fn record(&self, event: Event) {
        self.ledger.lock().record(event);
    }
}
