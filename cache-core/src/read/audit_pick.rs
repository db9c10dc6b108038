//! Picks the reads whose hits are audited.

use std::sync::{Arc, OnceLock};

use super::lookup::UsableEntry;
use super::request::Request;
use crate::entry::{Entry, VoidFlag};
use crate::runtime::MonoTime;
use crate::store::Target;
use crate::telemetry::Level;

/// What a read carries once it has been picked, in case it is a hit.
pub(super) struct AuditPick {
    /// Set by an invalidation of the key. It is watched from before the read looks at any level.
    pub(super) key_flag: VoidFlag,
    /// What the start of the read has found.
    pub(super) l1_hit: Option<UsableEntry>,
    /// The hit, once the caller has one that can be audited.
    pub(super) served: OnceLock<Arc<Entry>>,
}

impl AuditPick {
    /// Picks `share` of the reads. Those that the thread cache answers were passed over in advance, by
    /// [`hits_until_audit`]. An instance that has heard nothing `since` then could reach no verdict.
    pub(super) fn draw(request: &Request<'_>, share: f64, since: MonoTime) -> Option<Box<Self>> {
        if request.instance.confirmed() < since {
            return None;
        }
        let (key, binding) = (request.key, request.binding);
        let is_due = binding
            .cache
            .l1
            .entries
            .take_audit(key.as_str(), binding.id);
        (is_due || fastrand::f64() < share).then(|| {
            let (dependents, key_flag) = (&request.instance.caches.dependents, VoidFlag::default());
            dependents.watch([Target::Key(key.to_key())], &key_flag);
            Box::new(Self {
                key_flag,
                l1_hit: None,
                served: OnceLock::new(),
            })
        })
    }

    /// A stale answer is allowed to differ, and another caller's load is no hit.
    pub(super) fn note_served(&self, hit: &UsableEntry) {
        if hit.needs_no_load() && hit.level != Level::Origin {
            _ = self.served.set(Arc::clone(&hit.entry));
        }
    }
}

/// Draws how many hits in a row go unaudited, up to 255.
#[expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "the cast rounds down and saturates"
)]
pub(super) fn hits_until_audit(share: f64) -> u8 {
    ((1.0 - fastrand::f64()).ln() / (-share).ln_1p()) as u8
}
