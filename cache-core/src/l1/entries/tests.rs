use std::time::Duration;

use super::*;
use crate::config::{Config, Settings};
use crate::entry::{EntryFeatures, Lifetime, NewEntry, Owner, Placement, StampTable, Times};
use crate::runtime::MonoTime;
use crate::store::{Group, StoreTime};

/// An L1 that is full, so that new keys go on probation.
struct Full {
    entries: Entries,
    policy: Policy,
    stamps: StampTable,
}

impl Full {
    fn new() -> Self {
        let settings = Settings::new().l1_max_entries(FEWEST_WITH_PROBATION);
        let policy = Config::default().policy("c", &settings);
        let entries = Entries::new("c:", &policy, &Clock::default(), &Arc::default());
        let full = Self {
            entries,
            policy,
            stamps: StampTable::default(),
        };
        (0..FEWEST_WITH_PROBATION).for_each(|id| full.insert(&format!("c:{id}"), 0, None));
        full
    }

    fn insert(&self, key: &str, version: u32, absent_at: Option<Arrivals>) {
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
            weight: 0,
            features: EntryFeatures::default(),
        };
        self.entries.insert(&key, entry.build(), absent_at);
    }
}

#[test]
fn an_entry_replaces_one_that_came_after_its_key_was_found_absent() {
    let full = Full::new();
    let absent_at = full.entries.arrivals("c:new");
    // This makes room for the first entry in moka, and the second finds none there.
    full.entries.remove(&Key::new("c:0"));
    full.insert("c:new", 1, None);
    full.insert("c:new", 2, Some(absent_at));
    assert_eq!(full.entries.get("c:new").map(|it| it.version), Some(2));
}

#[test]
fn a_move_from_probation_to_moka_is_an_arrival() {
    let full = Full::new();
    full.insert("c:new", 1, None);
    assert!(full.entries.get("c:new").is_some());
    let (on_probation, hash) = (full.entries.arrivals("c:new"), full.entries.hash("c:new"));
    let shares_count = |key: &String| {
        std::ptr::eq(
            full.entries.arrivals_of(full.entries.hash(key)),
            full.entries.arrivals_of(hash),
        )
    };
    let others = (0..100)
        .map(|id| format!("c:other{id}"))
        .filter(|key| !shares_count(key));
    others.for_each(|key| full.insert(&key, 0, None));
    assert!(full.entries.arrivals("c:new") != on_probation);
}
