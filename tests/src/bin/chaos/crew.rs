//! The worker processes, as their parent sees them.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use cache_tests::history::{Event, Instance};
use cache_tests::proxy::Proxy;
use parking_lot::Mutex;

use crate::court::{self, Court};
use crate::deployment::Deployment;
use crate::{quiet, worker};

pub(crate) const SEATS: usize = 3;

/// Only this seat's worker is ever killed, so that the others show memory over the whole run.
const MORTAL_SEAT: usize = SEATS - 1;

pub(crate) struct Crew {
    pub(crate) seats: Vec<Seat>,
    court: Arc<Court>,
}

pub(crate) struct Seat {
    pub(crate) proxies: Vec<Proxy>,
    /// The worker's [`Route`](crate::deployment::Route), in JSON.
    route: String,
    worker: Mutex<Worker>,
}

struct Worker {
    instance: Instance,
    child: Child,
    orders: Arc<Orders>,
    clerk: Option<JoinHandle<anyhow::Result<ChildStdin>>>,
}

/// When the clerk, which answers a worker's events, is to stop.
#[derive(Default)]
struct Orders {
    at_next_load: AtomicBool,
    at_once: AtomicBool,
}

impl Crew {
    pub(crate) fn start(servers: &Deployment, court: &Arc<Court>) -> anyhow::Result<Self> {
        let seat = |id| {
            let proxies = servers.proxies();
            let route = serde_json::to_string(&servers.route(&proxies))?;
            let worker = Mutex::new(Worker::start(Instance(id), &route, court)?);
            anyhow::Ok(Seat {
                proxies,
                route,
                worker,
            })
        };
        Ok(Self {
            seats: (1..).take(SEATS).map(seat).collect::<Result<_, _>>()?,
            court: Arc::clone(court),
        })
    }

    /// Sends `SIGKILL` to a worker that is inside a load, and so holds a claim, and starts another.
    pub(crate) fn kill_claim_holder(&self) -> anyhow::Result<()> {
        let seat = &self.seats[MORTAL_SEAT];
        seat.worker.lock().orders.at_next_load.store(true, SeqCst);
        let deadline = Instant::now() + Duration::from_secs(60);
        while !seat.worker.lock().has_stopped() {
            ensure!(Instant::now() < deadline, "a worker has stopped loading");
            thread::sleep(Duration::from_millis(5));
        }
        let mut worker = seat.worker.lock();
        worker.dismiss()?;
        let next = Instance(worker.instance.0 + 1);
        *worker = Worker::start(next, &seat.route, &self.court)?;
        Ok(())
    }

    /// The proxies log commands, which would pass for a leak.
    pub(crate) fn forget_commands(&self) {
        for proxy in self.seats.iter().flat_map(|seat| &seat.proxies) {
            proxy.take_commands();
        }
    }

    /// Fails if a worker had ended by itself.
    pub(crate) fn dismiss(&self) -> anyhow::Result<()> {
        let mut seats = self.seats.iter();
        seats.try_for_each(|seat| seat.worker.lock().dismiss())
    }
}

impl Seat {
    pub(crate) fn instance(&self) -> Instance {
        self.worker.lock().instance
    }

    pub(crate) fn process(&self) -> u32 {
        self.worker.lock().child.id()
    }
}

impl Worker {
    fn start(instance: Instance, route: &str, court: &Arc<Court>) -> anyhow::Result<Self> {
        let mut child = Command::new(std::env::current_exe()?)
            .args([worker::MODE, &instance.0.to_string(), route])
            .arg(court.replays.to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let answers = child.stdin.take().context("no pipe to the worker")?;
        let events = child.stdout.take().context("no pipe from the worker")?;
        let orders = Arc::new(Orders::default());
        let (court, shared) = (Arc::clone(court), Arc::clone(&orders));
        let clerk = thread::spawn(move || {
            let result = serve(events, &answers, &court, &shared);
            court.announce(Event::Killed(instance));
            result.map(|()| answers)
        });
        Ok(Self {
            instance,
            child,
            orders,
            clerk: Some(clerk),
        })
    }

    fn has_stopped(&self) -> bool {
        self.clerk.as_ref().is_none_or(JoinHandle::is_finished)
    }

    fn dismiss(&mut self) -> anyhow::Result<()> {
        self.orders.at_once.store(true, SeqCst);
        let clerk = self.clerk.take().context("the worker is gone already")?;
        // The pipe stays open until the kill, or the worker would leave of its own accord.
        let _pipe = clerk.join().expect("the clerk does not panic")?;
        self.child.kill()?;
        self.child.wait()?;
        Ok(())
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// Answers a worker's events until it is told to stop. The worker then waits for an answer.
fn serve(
    events: ChildStdout,
    mut answers: &ChildStdin,
    court: &Court,
    orders: &Orders,
) -> anyhow::Result<()> {
    let claiming = court::setups(court.replays).filter(|setup| setup.flavours[0].has_l2());
    let claiming: Vec<u8> = claiming.map(|setup| setup.fleet).collect();
    for line in BufReader::new(events).lines() {
        let line = line?;
        if let Some(loads) = line.strip_prefix(quiet::LOADS) {
            court.quiet_loads.fetch_add(loads.parse()?, SeqCst);
            continue;
        }
        let (fleet, event) = serde_json::from_str(&line)?;
        let answer = court.record(fleet, event);
        let holds_claim = matches!(event, Event::Loading(..)) && claiming.contains(&fleet);
        if orders.at_once.load(SeqCst) || (holds_claim && orders.at_next_load.load(SeqCst)) {
            return Ok(());
        }
        answers.write_all((serde_json::to_string(&answer)? + "\n").as_bytes())?;
    }
    bail!("a worker has ended by itself")
}
