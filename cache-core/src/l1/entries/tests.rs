use std::time::Duration;

use super::*;
use crate::config::{Config, Settings};
use crate::entry::{EntryFeatures, Lifetime, NewEntry, Owner, Placement, StampTable, Times};
use crate::runtime::MonoTime;
use crate::store::{Group, StoreTime};

const SLOTS: u64 = 10 * FEWEST_WITH_PROBATION;

struct Rig {
    entries: Entries,
    policy: Policy,
    stamps: StampTable,
}

impl Rig {
    fn new() -> Self {
        let policy = Config::default().policy("c", &Settings::new().l1_max_entries(SLOTS));
        Self {
            entries: Entries::new("c:", &policy, &Clock::default(), &Arc::default()),
            policy,
            stamps: StampTable::default(),
        }
    }

    /// With as many keys as fit, each of which has been read.
    fn full() -> Self {
        let full = Self::new();
        for key in keys("", SLOTS) {
            full.insert(&key, 0);
            full.entries.get(&key);
        }
        full
    }

    fn version(&self, key: &str) -> Option<u32> {
        self.entries.peek(key).map(|it| it.version)
    }

    fn insert(&self, key: &str, version: u32) {
        self.insert_weighing(key, version, 0);
    }

    fn insert_weighing(&self, key: &str, version: u32, weight: u32) {
        let (key, now) = (Key::new(key), StoreTime::default());
        let times = Times::new(&self.policy, true, now, Duration::MAX, Duration::ZERO);
        let entry = NewEntry {
            key: &key,
            value: None,
            stamps: self.stamps.watch([Group::Cache("c".into())]),
            owner: Owner::ANY,
            version,
            as_of: MonoTime::default(),
            placement: Placement::Local,
            lifetime: Lifetime::new(&times, &self.policy, (TtlTime(0), now)),
            weight,
            features: EntryFeatures::default(),
        };
        self.entries.insert(&key, entry.build());
    }
}

fn keys(name: &str, count: u64) -> impl Iterator<Item = String> {
    (0..count).map(move |id| format!("c:{name}{id}"))
}

#[test]
fn keys_that_are_never_read_fill_the_whole_cache_and_no_more() {
    let rig = Rig::new();
    keys("", SLOTS).for_each(|key| rig.insert(&key, 0));
    assert!(keys("", SLOTS).all(|key| rig.version(&key).is_some()));
    keys("more", 100).for_each(|key| rig.insert(&key, 0));
    assert_eq!(
        (rig.entries.len(), rig.entries.moka.entry_count()),
        (SLOTS, 0)
    );
}

#[test]
fn a_large_entry_makes_room_at_once_among_small_ones_on_probation() {
    for mebibytes in [1, 6, 8] {
        let rig = Rig::new();
        keys("", SLOTS).for_each(|key| rig.insert(&key, 0));
        for key in keys("large", 20) {
            rig.insert_weighing(&key, 0, mebibytes << 20);
            let in_moka = rig.entries.moka_capacity - rig.entries.room_in_moka();
            assert!(rig.entries.probation.lock().weight() + in_moka <= SLOTS * SLOT);
        }
    }
}

#[test]
fn a_scan_displaces_no_key_that_has_reached_moka() {
    let rig = Rig::full();
    keys("scan", 3 * SLOTS).for_each(|key| rig.insert(&key, 0));
    let kept = keys("", SLOTS).filter(|key| rig.version(key).is_some());
    assert!(kept.count() as u64 >= SLOTS - SLOTS / PROBATION_SHARE - 10);
    assert_eq!(rig.entries.len(), SLOTS);
}

#[test]
fn a_key_that_is_read_on_probation_enters_a_full_moka() {
    let rig = Rig::full();
    keys("earlier", SLOTS).for_each(|key| rig.insert(&key, 0));
    rig.insert("c:popular", 1);
    (0..10).for_each(|_| _ = rig.entries.get("c:popular"));
    keys("later", SLOTS).for_each(|key| rig.insert(&key, 0));
    rig.entries.moka.run_pending_tasks();
    assert_eq!(rig.version("c:popular"), Some(1));
}

#[test]
fn a_replacement_or_a_removal_reaches_an_entry_and_its_remembered_hits_in_either_tier() {
    for reads in 0..2 {
        for replacement in [Some(2), None] {
            let rig = Rig::new();
            rig.insert("c:key", 1);
            (0..reads).for_each(|_| _ = rig.entries.get("c:key"));
            let before = rig.entries.generation("c:key");
            match replacement {
                Some(version) => rig.insert("c:key", version),
                None => rig.entries.remove(&Key::new("c:key")),
            }
            assert!(rig.entries.generation("c:key") != before);
            assert_eq!(rig.version("c:key"), replacement);
            assert_eq!(rig.entries.len(), replacement.iter().len() as u64);
        }
    }
}

#[test]
fn keys_that_come_and_go_behind_one_that_stays_leave_no_gaps_to_pile_up() {
    let rig = Rig::new();
    rig.insert("c:stays", 0);
    for key in keys("", SLOTS) {
        rig.insert(&key, 0);
        rig.entries.remove(&Key::new(&key));
    }
    assert!(rig.entries.probation.lock().span().count() <= 5);
    assert_eq!(rig.version("c:stays"), Some(0));
}

#[test]
fn no_removal_misses_an_entry_that_another_thread_is_moving_to_moka() {
    let (rig, is_done) = (Rig::new(), AtomicBool::new(false));
    let survivors = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) {
                rig.entries.get("c:key");
            }
        });
        let survives = |&version: &u32| {
            rig.insert("c:key", version);
            (0..version % 200).for_each(|_| std::hint::spin_loop());
            rig.entries.remove(&Key::new("c:key"));
            rig.entries.moka.contains_key(&rig.entries.hash("c:key"))
                || rig.version("c:key").is_some()
        };
        let survivors = (0..20_000).filter(survives).count();
        is_done.store(true, Relaxed);
        survivors
    });
    assert_eq!(survivors, 0);
}
