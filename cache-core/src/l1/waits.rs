//! Which loads wait for which, so that loads which wait for each other in a circle notice that.
//!
//! Say that the body of `a` reads `b`, while another caller's body of `b` reads `a`. Each finds the
//! other's load under way. Whichever sees the circle runs the body that it was waiting for itself.
//! Waits on other instances are known from their messages.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use crate::runtime::MonoTime;
use crate::store::{Key, LoadWait};

/// The most keys in one wait. A circle through a further key of a batch ends at `max_wait`.
const MAX_BLOCKED: usize = 1024;
/// Past this many waits, those of other instances are not kept.
const MAX_HEARD: usize = 4096;
/// A wait on another instance is announced again several times within this.
const HEARD_FOR: Duration = Duration::from_millis(600);

#[derive(Default)]
pub(crate) struct Waits(Mutex<Table>);

#[derive(Default)]
struct Table {
    /// By the hash of the awaited key, and a serial number.
    waits: BTreeMap<(u64, u64), Wait>,
    serial: u64,
}

struct Wait {
    blocked: Vec<u64>,
    /// `None` for one on this instance, which lasts as long as its guard.
    heard: Option<MonoTime>,
}

/// Keeps a wait on record.
pub(crate) struct WaitGuard<'a> {
    waits: &'a Waits,
    place: (u64, u64),
}

impl Waits {
    /// Records that the loads of `blocked` wait for that of `awaited`. `None` if there are none.
    pub(crate) fn begin<'k>(
        &self,
        awaited: &Key,
        blocked: impl Iterator<Item = &'k Key>,
    ) -> Option<WaitGuard<'_>> {
        let blocked: Vec<_> = blocked.take(MAX_BLOCKED).map(hash).collect();
        (!blocked.is_empty()).then(|| WaitGuard {
            waits: self,
            place: self.0.lock().insert(
                hash(awaited),
                Wait {
                    blocked,
                    heard: None,
                },
            ),
        })
    }

    /// The loads on this instance that wait for the load of `key`, at any remove. `None` if none do.
    pub(crate) fn behind(&self, key: &Key) -> Option<LoadWait> {
        let awaited = hash(key);
        let blocked = self.0.lock().behind(vec![awaited], |it| it.heard.is_none());
        let blocked: Vec<_> = blocked
            .into_iter()
            .filter(|&it| it != awaited)
            .take(MAX_BLOCKED)
            .collect();
        (!blocked.is_empty()).then(|| LoadWait::new(awaited, blocked))
    }

    /// Records a wait that an instance has announced.
    pub(crate) fn hear(
        &self,
        LoadWait {
            awaited,
            mut blocked,
        }: LoadWait,
        now: MonoTime,
    ) {
        let mut table = self.0.lock();
        if table.waits.len() < MAX_HEARD {
            blocked.truncate(MAX_BLOCKED);
            table.insert(
                awaited,
                Wait {
                    blocked,
                    heard: Some(now),
                },
            );
        }
    }

    /// Forgets the waits on other instances that were not announced again.
    pub(crate) fn sweep(&self, now: MonoTime) {
        let is_current = |wait: &Wait| wait.heard.is_none_or(|at| now.since(at) < HEARD_FOR);
        self.0.lock().waits.retain(|_, wait| is_current(wait));
    }
}

impl Table {
    fn insert(&mut self, awaited: u64, wait: Wait) -> (u64, u64) {
        self.serial += 1;
        self.waits.insert((awaited, self.serial), wait);
        (awaited, self.serial)
    }

    /// `keys`, and every key whose load waits for one of them through the waits that `count`.
    fn behind(&self, mut keys: Vec<u64>, counts: impl Fn(&Wait) -> bool) -> foldhash::HashSet<u64> {
        let mut found = foldhash::HashSet::default();
        while let Some(key) = keys.pop() {
            if found.insert(key) {
                let waits = self
                    .waits
                    .range((key, 0)..=(key, u64::MAX))
                    .map(|(_, it)| it);
                keys.extend(waits.filter(|it| counts(it)).flat_map(|it| &it.blocked));
            }
        }
        found
    }
}

impl WaitGuard<'_> {
    /// Whether the awaited load itself waits for one of the blocked ones.
    pub(crate) fn is_circular(&self) -> bool {
        let table = self.waits.0.lock();
        let blocked = table.waits.get(&self.place).map(|it| it.blocked.clone());
        table
            .behind(blocked.unwrap_or_default(), |_| true)
            .contains(&self.place.0)
    }
}

impl Drop for WaitGuard<'_> {
    fn drop(&mut self) {
        self.waits.0.lock().waits.remove(&self.place);
    }
}

fn hash(key: &Key) -> u64 {
    xxh3_64(key.as_str().as_bytes())
}
