//! A fleet, its network and its faults on one thread and a fake clock, all drawn from one seed.

mod fleet;
mod link;
mod network;
mod plan;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::body::pause;
use super::workload::{chance, pick, up_to};
use super::{Cache, Ledger, Op, Reader, Script, Tally, Violation};
use fleet::Fleet;
use plan::Plan;

/// How many bursts of calls a run has. Between them, messages arrive and staleness runs out.
const BURSTS: usize = 7;

/// What a seed did. It prints as the plan and the history.
#[derive(Debug)]
pub struct Run {
    plan: Arc<Plan>,
    ledger: Arc<parking_lot::Mutex<Ledger>>,
}

impl Run {
    /// Simulates a fleet. The same seed gives the same history.
    ///
    /// # Panics
    ///
    /// Inside a runtime, since it starts its own.
    #[must_use]
    pub fn of(seed: u64) -> Self {
        // The cache draws its jitter from the thread's generator.
        fastrand::seed(seed);
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build();
        runtime.expect("a runtime").block_on(simulate(seed))
    }

    /// The first broken promise.
    #[must_use]
    pub fn violation(&self) -> Option<Violation> {
        self.ledger.lock().violation().cloned()
    }

    /// What the judge has checked.
    #[must_use]
    pub fn tally(&self) -> Tally {
        self.ledger.lock().tally().clone()
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}\n{}", self.plan, self.ledger.lock())
    }
}

async fn simulate(seed: u64) -> Run {
    let mut rng = Rng::with_seed(seed).fork();
    let plan = Arc::new(Plan::draw(&mut rng));
    let fleet = Fleet::start(&plan, rng.fork()).await;

    let mut bursts = vec![Instant::now()];
    for burst in 0..BURSTS {
        let longest = pick(&mut rng, &[300, 2_000, 6_000]);
        bursts.push(bursts[burst] + up_to(&mut rng, longest));
    }
    let mut tasks = Vec::new();
    for _ in 0..plan.clients {
        let client = client(fleet.clone(), bursts.clone(), rng.fork());
        tasks.push(tokio::spawn(client));
    }
    for _ in 0..rng.usize(1..=2) {
        let saboteur = saboteur(fleet.clone(), bursts.clone(), rng.fork());
        tasks.push(tokio::spawn(saboteur));
    }
    for task in join_all(tasks).await {
        task.expect("the simulation does not panic");
    }

    // Whatever is stale by now would stay so until its TTL.
    fleet.settle().await;
    sleep(plan.setup.degraded_ttl).await;
    for cell in plan.workload.cells() {
        fleet.witness(cell).await;
        for caller in fleet.callers() {
            let op = Op::Read(Reader::Macro, cell);
            tokio::spawn(async move { caller.call(op, Script::default()).await });
        }
    }
    fleet.settle().await;
    Run {
        ledger: Arc::clone(&fleet.ledger),
        plan,
    }
}

/// A user behind a load balancer.
async fn client(fleet: Arc<Fleet>, bursts: Vec<Instant>, mut rng: Rng) {
    let workload = &fleet.plan.workload;
    for burst in bursts {
        sleep_until(burst).await;
        let mut caller = fleet.any_caller(&mut rng);
        let mut written = None;
        for _ in 0..rng.usize(..=4) {
            let op = match written.take() {
                Some(id) if chance(&mut rng, 70) => workload.read(id, &mut rng),
                _ => {
                    pause(up_to(&mut rng, 2 * fleet.plan.latency + 5)).await;
                    workload.op(&mut rng)
                }
            };
            if rng.bool() {
                caller = fleet.any_caller(&mut rng);
            }
            let (script, chosen) = (workload.script(&mut rng), caller.clone());
            let call = tokio::spawn(async move { chosen.call(op, script).await });
            // The call goes on, and on an instance that has died it never ends.
            if let Ok(result) = timeout(Duration::from_secs(3), call).await {
                result.expect("the caller does not panic");
            }
            let versioned = fleet.plan.setup.options.row_versions;
            match op {
                Op::Read(_, cell) if versioned || chance(&mut rng, 30) => fleet.witness(cell).await,
                Op::Read(..) => {}
                Op::Write(_, id) => {
                    written = Some(id);
                    if versioned {
                        fleet.witness(Cache::Items.cell(id)).await;
                    }
                }
            }
        }
    }
}

/// Strikes shortly before or during bursts, when there is something to break.
async fn saboteur(fleet: Arc<Fleet>, bursts: Vec<Instant>, mut rng: Rng) {
    for burst in bursts {
        let lead = Duration::from_millis(pick(&mut rng, &[0, 0, 100, 1_500]));
        let start = burst.checked_sub(lead).unwrap_or(burst) + up_to(&mut rng, 150);
        if start < Instant::now() || chance(&mut rng, 50) {
            continue;
        }
        sleep_until(start).await;
        let victim = fleet.any_caller(&mut rng).instance();
        if fleet.plan.crashes && chance(&mut rng, 40) {
            fleet.replace(victim).await;
        } else if let Some(&fault) = rng.choice(&fleet.plan.faults) {
            let on = (!fault.is_global()).then_some(victim);
            let longest = pick(&mut rng, &[200, 2_000, 12_000]);
            fleet.afflict(on, fault, up_to(&mut rng, longest)).await;
        }
    }
}
