//! Decides the delay and the fate of each command, reply and message.

use std::collections::BTreeMap;
use std::time::Duration;

use cache_core::store::{Event, Listener, StoreErrorKind};
use fastrand::Rng;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::history::body::pause;
use crate::history::workload::{chance, up_to};
use crate::history::{Fault, Instance};

/// The longest delay of one leg under [`Fault::Slow`], in milliseconds.
const SLOW: u64 = 600;
/// The longest delay of a message under [`Fault::Lagging`], in milliseconds.
const LAG: u64 = 1_500;
/// The share of traffic that [`Fault::Lossy`] loses, in percent.
const LOSS: u8 = 30;

/// What a command does to the server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Reads,
    Changes,
    Grows,
}

pub(super) enum Fate {
    Arrives,
    Fails(StoreErrorKind),
    Vanishes,
}

pub(super) struct Network {
    /// The longest delay of one leg without a fault, in milliseconds.
    latency: u64,
    state: Mutex<State>,
    thawed: Notify,
}

struct State {
    rng: Rng,
    /// `None` stands for every instance.
    faults: BTreeMap<Option<Instance>, Fault>,
    listeners: BTreeMap<Instance, Listener>,
    /// When the last thing that was slowed down arrives.
    drained: Instant,
}

impl State {
    fn has(&self, instance: Instance, faults: &[Fault]) -> bool {
        [None, Some(instance)]
            .iter()
            .filter_map(|on| self.faults.get(on))
            .any(|fault| faults.contains(fault))
    }

    fn loses(&mut self, instance: Instance) -> bool {
        self.has(instance, &[Fault::HalfOpen])
            || (self.has(instance, &[Fault::Lossy]) && chance(&mut self.rng, LOSS))
    }

    fn is_disconnected(&self, instance: Instance) -> bool {
        self.has(instance, &[Fault::Refused, Fault::Restart])
    }

    fn delay(&mut self, millis: u64) -> Duration {
        let delay = up_to(&mut self.rng, millis);
        self.drained = self.drained.max(Instant::now() + delay);
        delay
    }
}

impl Network {
    pub(super) fn new(latency: u64, rng: Rng) -> Self {
        Self {
            latency,
            state: Mutex::new(State {
                rng,
                faults: BTreeMap::new(),
                listeners: BTreeMap::new(),
                drained: Instant::now(),
            }),
            thawed: Notify::new(),
        }
    }

    pub(super) fn attach(&self, instance: Instance, listener: Listener) {
        self.state.lock().listeners.insert(instance, listener);
    }

    pub(super) fn begin(&self, on: Option<Instance>, fault: Fault) {
        self.state.lock().faults.insert(on, fault);
    }

    /// Ends a fault, and waits for what it has held up.
    pub(super) async fn heal(&self, on: Option<Instance>) {
        let (reconnected, drained) = {
            let mut state = self.state.lock();
            let reconnects = matches!(
                state.faults.remove(&on),
                Some(Fault::Refused | Fault::Restart | Fault::Unsubscribed)
            );
            let listeners = state.listeners.iter();
            let hit = listeners.filter(|(id, _)| reconnects && on.is_none_or(|on| on == **id));
            let hit: Vec<_> = hit.map(|(_, listener)| listener.clone()).collect();
            (hit, state.drained)
        };
        self.thawed.notify_waiters();
        for listener in reconnected {
            listener(Event::HeartbeatNeeded);
        }
        tokio::time::sleep_until(drained).await;
    }

    pub(super) fn is_disconnected(&self, instance: Instance) -> bool {
        self.state.lock().is_disconnected(instance)
    }

    /// When a message that is sent now arrives, if ever.
    pub(super) fn message_due(&self, instance: Instance) -> Option<Instant> {
        let mut state = self.state.lock();
        let deaf = state.has(instance, &[Fault::Deaf, Fault::Unsubscribed]);
        if deaf || state.is_disconnected(instance) || state.loses(instance) {
            return None;
        }
        let millis = if state.has(instance, &[Fault::Lagging]) {
            LAG
        } else {
            self.leg_millis(&state, instance)
        };
        Some(Instant::now() + state.delay(millis))
    }

    /// Carries a command to the store.
    pub(super) async fn outward(&self, instance: Instance, access: Access) -> Fate {
        self.travel(instance).await;
        while self.state.lock().has(instance, &[Fault::Frozen]) {
            self.thawed.notified().await;
        }
        let mut state = self.state.lock();
        let read_only = access != Access::Reads && state.has(instance, &[Fault::ReadOnly]);
        if state.loses(instance) {
            Fate::Vanishes
        } else if read_only || state.is_disconnected(instance) {
            Fate::Fails(StoreErrorKind::Unavailable)
        } else if access == Access::Grows && state.has(instance, &[Fault::OutOfMemory]) {
            Fate::Fails(StoreErrorKind::Refused)
        } else {
            Fate::Arrives
        }
    }

    /// Carries a reply back.
    pub(super) async fn homeward(&self, instance: Instance) -> Fate {
        self.travel(instance).await;
        let mut state = self.state.lock();
        if state.loses(instance) {
            Fate::Vanishes
        } else if state.is_disconnected(instance) {
            Fate::Fails(StoreErrorKind::Unavailable)
        } else {
            Fate::Arrives
        }
    }

    async fn travel(&self, instance: Instance) {
        let (delay, turns) = {
            let mut state = self.state.lock();
            let millis = self.leg_millis(&state, instance);
            (state.delay(millis), state.rng.u8(..3))
        };
        pause(delay).await;
        // Shuffles what happens within one millisecond.
        for _ in 0..turns {
            tokio::task::yield_now().await;
        }
    }

    fn leg_millis(&self, state: &State, instance: Instance) -> u64 {
        if state.has(instance, &[Fault::Slow]) {
            SLOW
        } else {
            self.latency
        }
    }
}
