//! The flights of some keys, and which of them an invalidation has crossed.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;

use super::flight::Flight;
use crate::store::Key;

#[derive(Default)]
pub(super) struct Flights {
    listed: HashMap<Key, Arc<Flight>>,
    /// Nobody new can join these, and they cannot fill L1. Their leaders may still wait for another instance.
    poisoned: HashMap<Key, Vec<Arc<Flight>>>,
}

impl Flights {
    pub(super) fn get(&self, key: &Key) -> Option<&Arc<Flight>> {
        self.listed.get(key)
    }

    pub(super) fn is_listed(&self, key: &Key, flight: &Arc<Flight>) -> bool {
        self.get(key).is_some_and(|it| Arc::ptr_eq(it, flight))
    }

    /// Poisons the flight that it replaces.
    pub(super) fn insert(&mut self, key: &Key, flight: Arc<Flight>) {
        if let Some(earlier) = self.listed.insert(key.clone(), flight) {
            self.poisoned.entry(key.clone()).or_default().push(earlier);
        }
    }

    pub(super) fn poison(&mut self, key: &Key) {
        if let Some((key, flight)) = self.listed.remove_entry(key) {
            self.poisoned.entry(key).or_default().push(flight);
        }
    }

    pub(super) fn all(&self, key: &Key) -> impl Iterator<Item = &Arc<Flight>> {
        self.poisoned
            .get(key)
            .into_iter()
            .flatten()
            .chain(self.get(key))
    }

    /// Forgets a flight that has ended. Says whether it was listed until now.
    pub(super) fn remove(&mut self, key: &Key, flight: &Arc<Flight>) -> bool {
        if let Entry::Occupied(listed) = self.listed.entry(key.clone())
            && Arc::ptr_eq(listed.get(), flight)
        {
            listed.remove();
            return true;
        }
        if let Some(poisoned) = self.poisoned.get_mut(key) {
            poisoned.retain(|it| !Arc::ptr_eq(it, flight));
            if poisoned.is_empty() {
                self.poisoned.remove(key);
            }
        }
        false
    }
}
