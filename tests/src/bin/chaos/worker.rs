//! One process of the fleet. It writes events to its output, and reads the answers from its input.

use std::io::{self, Write};
use std::sync::{Arc, mpsc};
use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;
use cache_core::{AfterFailover, CacheManager};
use cache_redis::RedisStore;
use cache_tests::history::{Caller, Event, Instance, Op, Recorder, Revision, Setup};
use fastrand::Rng;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::{court, quiet};

/// The first argument of a worker.
pub(crate) const MODE: &str = "--worker";

const CLIENTS_PER_FLEET: usize = 2;

/// The longest pause between a client's calls. It sets how much of the machine a run takes.
const PAUSE_MILLIS: u64 = 100;

type Waiter = oneshot::Sender<Option<Revision>>;

/// Runs until the input ends.
pub(crate) fn run(instance: Instance, store: &RedisStore, replays: bool) -> anyhow::Result<()> {
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.worker_threads(2).enable_all().build()?;
    let (waiters, waiting) = mpsc::channel::<Waiter>();
    for setup in court::setups(replays) {
        let caches = CacheManager::builder().config(setup.config(instance));
        let caches = runtime.block_on(caches.store(store.clone()).build())?;
        let pipe = Arc::new(Pipe {
            fleet: setup.fleet,
            instance,
            caches: caches.clone(),
            mishaps: Mutex::new(None),
            waiters: waiters.clone(),
        });
        let caller = Caller::new(instance, &setup, caches, pipe);
        for _ in 0..CLIENTS_PER_FLEET {
            runtime.spawn(client(caller.clone(), setup));
        }
    }
    let choice = if replays {
        AfterFailover::Replay
    } else {
        AfterFailover::Clear
    };
    let caches = CacheManager::builder().config(quiet::config().after_failover(choice));
    runtime.spawn(quiet::keep_reading(
        runtime.block_on(caches.store(store.clone()).build())?,
    ));
    for line in io::stdin().lines() {
        // A call that was cancelled no longer waits.
        _ = waiting.recv()?.send(serde_json::from_str(&line?)?);
    }
    Ok(())
}

async fn client(caller: Caller, setup: Setup) {
    let (workload, mut rng) = (court::workload(&setup), Rng::new());
    loop {
        tokio::time::sleep(Duration::from_millis(rng.u64(..PAUSE_MILLIS))).await;
        let op = workload.op(&mut rng);
        if let Op::Write(_, id) = op {
            if is_lull() {
                continue;
            }
            caller.call(op, workload.script(&mut rng)).await;
            let read = workload.read(id, &mut rng);
            caller.call(read, workload.script(&mut rng)).await;
        } else {
            caller.call(op, workload.script(&mut rng)).await;
        }
    }
}

/// Now and then nobody writes for longer than `degraded_ttl`, or the next write would sweep away
/// each stale entry before it could be caught.
fn is_lull() -> bool {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() % 7 >= 3
}

struct Pipe {
    fleet: u8,
    instance: Instance,
    caches: CacheManager,
    /// What [`Caller::mishaps`] said last.
    mishaps: Mutex<Option<u64>>,
    /// In the order of the lines that were written.
    waiters: mpsc::Sender<Waiter>,
}

impl Pipe {
    fn send(&self, event: Event) -> oneshot::Receiver<Option<Revision>> {
        let line = serde_json::to_string(&(self.fleet, event)).expect("an event is plain data");
        let (waiter, answer) = oneshot::channel();
        let mut output = io::stdout().lock();
        // Either fails only when the parent has gone, and then the input ends too.
        _ = self.waiters.send(waiter);
        _ = writeln!(output, "{line}");
        answer
    }

    fn own_up_to_stalls(&self) {
        let mut last = self.mishaps.lock();
        let now = Caller::mishaps(&self.caches);
        if now.is_none() || now != *last {
            drop(self.send(Event::Stalled(self.instance)));
        }
        *last = now;
    }
}

#[async_trait]
impl Recorder for Pipe {
    async fn record(&self, event: Event) -> Option<Revision> {
        if let Event::Began(..) | Event::Loading(..) = event {
            self.own_up_to_stalls();
        }
        match self.send(event).await {
            Ok(answer) => answer,
            Err(_) => std::future::pending().await,
        }
    }

    fn margin(&self) -> Duration {
        Duration::from_millis(500)
    }
}
