//! Picks the reads whose hits are audited.

use std::sync::{Arc, OnceLock};

use super::differences::Audits;
use crate::entry::key::EncodedKey;
use crate::entry::{SharedEntry, VoidFlag};
use crate::instance::{Binding, CacheView};
use crate::runtime::MonoTime;
use crate::store::Target;

/// What a read carries once it has been picked, in case it is a hit.
pub(crate) struct Pick {
    pub(super) audits: Arc<Audits>,
    /// The path of the caller's function.
    pub(super) function: &'static str,
    /// Set by an invalidation of the key. It is watched from before the read looks at any level.
    pub(super) key_flag: VoidFlag,
    /// The entry that the caller is given, if that is a fresh hit.
    pub(crate) hit: OnceLock<SharedEntry>,
}

impl Audits {
    /// Picks the policy's share of the reads. Those that the thread cache answers were passed over in
    /// advance, by [`hits_until_audit`].
    pub(crate) fn draw(
        self: &Arc<Self>,
        view: CacheView<'_>,
        (binding, key): (&Binding, &EncodedKey),
        function: &'static str,
        now: MonoTime,
    ) -> Option<Box<Pick>> {
        let share = view.policy.audit_share()?;
        // An instance that hears nothing could reach no verdict.
        if view.instance.confirmed() < now.window_start(view.policy.degraded_ttl) {
            return None;
        }
        let is_due = view.cache.l1.entries.take_audit(key.as_str(), binding.id);
        (is_due || fastrand::f64() < share).then(|| {
            let key_flag = VoidFlag::default();
            view.instance
                .caches
                .dependents
                .watch([Target::Key(key.to_key())], &key_flag);
            Box::new(Pick {
                audits: Arc::clone(self),
                function,
                key_flag,
                hit: OnceLock::new(),
            })
        })
    }
}

/// Draws how many hits in a row go unaudited, up to 255.
#[expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "the cast rounds down and saturates"
)]
pub(crate) fn hits_until_audit(share: f64) -> u8 {
    ((1.0 - fastrand::f64()).ln() / (-share).ln_1p()) as u8
}
