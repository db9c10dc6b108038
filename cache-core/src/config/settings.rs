//! `Settings` and `Policy`, from the table in `cache-settings`, and the rules that span several settings.

use std::time::Duration;

use cache_settings::Problem;
use cache_settings::kind::{
    Beta, CacheSize, Count, Fraction, Kind, OrOff, Share, TimeSpan, ValueSize, Version,
};

use super::choice::{Codec, Consistency, L1Policy};
use super::error::{ConfigError, Section};
use super::table::{Applies, settings};

cache_settings::with_settings!(settings);

impl Settings {
    /// Refuses a setting of this layer that conflicts with another, here or in the layer `below`.
    pub(super) fn check_combination(
        self,
        below: Self,
        section: Section<'_>,
    ) -> Result<(), ConfigError> {
        let all = self.or(below);
        let need_stored_values = [
            (
                "stale_while_revalidate",
                self.stale_while_revalidate.flatten().is_some(),
            ),
            ("stale_if_error", self.stale_if_error.flatten().is_some()),
            ("early_refresh", self.early_refresh.flatten().is_some()),
            ("idle_ttl", self.idle_ttl.flatten().is_some()),
        ];
        if (all.l1, all.l2) == (Some(false), Some(false))
            && let Some((setting, _)) = need_stored_values.into_iter().find(|(_, set)| *set)
        {
            let with = "`l1 = false` and `l2 = false`, which keep no value";
            return Err(section.error(setting, Problem::Conflicts(with)));
        }
        if let (Some(idle_ttl), Some(l2_ttl)) = (self.idle_ttl.flatten(), all.l2_ttl)
            && idle_ttl > l2_ttl
        {
            let with = "a shorter `l2_ttl`, which ends an entry however often it is read";
            return Err(section.error("idle_ttl", Problem::Conflicts(with)));
        }
        if let (Some(outage_ttl), Some(degraded_ttl)) =
            (self.outage_ttl.flatten(), all.degraded_ttl)
            && outage_ttl < degraded_ttl
        {
            let with = "a longer `degraded_ttl`, which holds in an outage too";
            return Err(section.error("outage_ttl", Problem::Conflicts(with)));
        }
        if self.write_behind == Some(true) && !cfg!(feature = "write-behind") {
            let with =
                "a build without the `write-behind` feature, which would miss pending writes";
            return Err(section.error("write_behind", Problem::Conflicts(with)));
        }
        Ok(())
    }

    /// Unsets the settings that are fixed once a cache's L1 has been built.
    pub(crate) const fn without_l1_layout(mut self) -> Self {
        (self.l1_max_entries, self.l1_max_bytes, self.l1_policy) = (None, None, None);
        self
    }

    /// Reads one setting of a config. `l1_ttl` and `l2_ttl` override `ttl`, in any order.
    pub(super) fn read_setting(&mut self, name: &str, text: Option<&str>) -> Result<(), Problem> {
        if name != "ttl" {
            return self.read(name, text);
        }
        *self = self.or(Self::new().ttl(TimeSpan::read(text)?));
        Ok(())
    }

    /// Sets both [`l1_ttl`](Self::l1_ttl) and [`l2_ttl`](Self::l2_ttl).
    #[must_use]
    pub const fn ttl(self, value: Duration) -> Self {
        self.l1_ttl(value).l2_ttl(value)
    }
}

impl Policy {
    pub(crate) fn is_strict(&self) -> bool {
        self.consistency == Consistency::Strict
    }

    /// `None` if no hit is audited.
    #[inline]
    pub(crate) fn audit_share(&self) -> Option<f64> {
        self.audit.filter(|&share| share > 0.0)
    }

    pub(crate) fn l1_layout(&self) -> (u64, u64, L1Policy) {
        (self.l1_max_entries, self.l1_max_bytes, self.l1_policy)
    }

    /// True if the cache uses write-behind and this build lacks the feature. Its loads would not see
    /// pending writes, and would store outdated values for the whole fleet.
    pub(crate) fn misses_pending_writes(&self) -> bool {
        self.write_behind && !cfg!(feature = "write-behind")
    }
}
