//! Which instances have, or lately had, a fault.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::history::{Event, Fault, Instance};

#[derive(Clone, Copy, Debug, Default)]
struct Spell {
    /// The fault in force, and when it began.
    fault: Option<(Fault, Duration)>,
    /// When the effects of earlier ones must be over.
    recovered: Duration,
}

impl Spell {
    fn is_calm_since(&self, since: Duration) -> bool {
        self.fault.is_none() && self.recovered <= since
    }
}

#[derive(Debug)]
pub(super) struct Weather {
    recovery: Duration,
    /// `None` stands for every instance.
    spells: BTreeMap<Option<Instance>, Spell>,
    /// When the claims of the last instance to die stopped mattering.
    mourned: Duration,
}

impl Weather {
    pub(super) fn new(recovery: Duration) -> Self {
        Self {
            recovery,
            spells: BTreeMap::new(),
            mourned: Duration::ZERO,
        }
    }

    pub(super) fn recovery(&self) -> Duration {
        self.recovery
    }

    pub(super) fn see(&mut self, now: Duration, event: Event) {
        let recovered = now + self.recovery;
        match event {
            Event::Fault(on, fault) => {
                self.spells.entry(on).or_default().fault = Some((fault, now));
            }
            Event::Healed(on) => {
                let fault = None;
                self.spells.insert(on, Spell { fault, recovered });
            }
            Event::Stalled(instance) => {
                self.spells.entry(Some(instance)).or_default().recovered = recovered;
            }
            Event::Killed(instance) => {
                self.spells.remove(&Some(instance));
                self.mourned = recovered;
            }
            _ => {}
        }
    }

    /// Whether `instance` has had normal service from `since` until now.
    pub(super) fn is_calm(&self, instance: Instance, since: Duration) -> bool {
        self.over(instance).all(|spell| spell.is_calm_since(since))
    }

    /// Whether every instance has, and none has died.
    pub(super) fn is_calm_everywhere(&self, since: Duration) -> bool {
        self.mourned <= since && self.spells.values().all(|spell| spell.is_calm_since(since))
    }

    /// Whether `instance` has heard nothing at all from before `since` until now.
    pub(super) fn is_isolated(&self, instance: Instance, since: Duration) -> bool {
        self.over(instance)
            .filter_map(|spell| spell.fault)
            .any(|(fault, began)| fault.isolates() && began < since)
    }

    /// The fault that the servers have now.
    pub(super) fn global_fault(&self) -> Option<Fault> {
        Some(self.spells.get(&None)?.fault?.0)
    }

    fn over(&self, instance: Instance) -> impl Iterator<Item = &Spell> {
        [None, Some(instance)]
            .into_iter()
            .filter_map(|on| self.spells.get(&on))
    }
}
