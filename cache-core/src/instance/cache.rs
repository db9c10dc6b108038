//! What an instance keeps for one cache.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use super::key_history::KeyHistory;
use super::mistakes::Mistakes;
use crate::config::{L1Policy, Policy};
use crate::entry::{ValueType, key};
#[cfg(feature = "bloom")]
use crate::l1::KeyFilter;
use crate::l1::{L1, RowVersions};
use crate::origin::OriginLimits;
use crate::runtime::{Clock, OwnLine};
use crate::store::{Group, Target};
use crate::telemetry::Counters;

pub(crate) struct CacheState {
    pub(crate) name: Arc<str>,
    /// What its keys start with.
    pub(crate) prefix: String,
    pub(crate) group: Group,
    pub(crate) counters: Arc<Counters>,
    pub(crate) l1: L1,
    /// The settings that L1 was built with.
    pub(crate) l1_layout: (u64, u64, L1Policy),
    pub(crate) limits: OriginLimits,
    pub(crate) running_loads: OwnLine<AtomicUsize>,
    #[cfg(feature = "bloom")]
    pub(crate) filter: KeyFilter,
    pub(crate) row_versions: RowVersions,
    pub(crate) history: KeyHistory,
    pub(crate) mistakes: Mistakes,
    /// Whether a handle writes behind this cache, which call sites with other settings must heed too.
    pub(crate) has_write_behind_handle: AtomicBool,
    /// The type that code first asked it for.
    value_type: OnceLock<ValueType>,
    has_several_types: AtomicBool,
    /// Whether a call to L2 has ever run out of time.
    pub(super) has_timed_out: AtomicBool,
}

impl CacheState {
    pub(crate) fn new(name: &str, policy: &Policy, clock: &Clock) -> Self {
        let (escaped, counters) = (key::escape(name), Arc::default());
        let prefix = format!("{escaped}:");
        Self {
            name: name.into(),

            group: Group::Cache(escaped),
            l1: L1::new(&prefix, policy, clock, &counters),
            l1_layout: policy.l1_layout(),
            limits: OriginLimits::default(),
            running_loads: OwnLine::default(),
            #[cfg(feature = "bloom")]
            filter: KeyFilter::default(),
            row_versions: RowVersions::default(),
            history: KeyHistory::default(),
            mistakes: Mistakes::new(name.into(), Arc::clone(&counters)),
            has_write_behind_handle: AtomicBool::new(false),
            value_type: OnceLock::new(),
            has_several_types: AtomicBool::new(false),
            has_timed_out: AtomicBool::new(false),
            counters,
            prefix,
        }
    }

    pub(crate) fn note_value_type(&self, value_type: ValueType) {
        if !self.value_type.get_or_init(|| value_type).is(&value_type) {
            self.has_several_types.store(true, Ordering::Relaxed);
        }
    }

    /// Whether code has read it or made its handle, and has not just evicted from it.
    pub(crate) fn has_reader(&self) -> bool {
        self.value_type.get().is_some()
    }

    /// The type of its values, if code has asked for just one.
    pub(crate) fn value_type(&self) -> ValueType {
        let is_only = |_: &_| !self.has_several_types.load(Ordering::Relaxed);
        self.value_type
            .get()
            .copied()
            .filter(is_only)
            .unwrap_or(ValueType::UNKNOWN)
    }

    pub(crate) fn target(&self) -> Target {
        Target::Group(self.group.clone())
    }
}
