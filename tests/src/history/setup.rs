//! How one fleet is configured.

use std::time::Duration;

use cache_core::{AfterFailover, Config, Consistency, Settings};

use super::model::{Cache, Cell, Instance, Row, Table};
use super::options::Options;

/// The levels and the consistency of a cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavour {
    /// The defaults.
    Eventual,
    /// `consistency = "strict"`.
    Strict,
    /// `l1 = false`.
    NoL1,
    /// `l2 = false`.
    NoL2,
    /// `l1 = false`, strict.
    StrictNoL1,
    /// `l2 = false`, strict.
    StrictNoL2,
}

impl Flavour {
    pub(super) fn is_strict(self) -> bool {
        matches!(self, Self::Strict | Self::StrictNoL1 | Self::StrictNoL2)
    }

    pub(super) fn has_l1(self) -> bool {
        !matches!(self, Self::NoL1 | Self::StrictNoL1)
    }

    /// Whether its entries are shared through the store.
    #[must_use]
    pub fn has_l2(self) -> bool {
        !matches!(self, Self::NoL2 | Self::StrictNoL2)
    }
}

/// What the instances of a fleet, and its judge, agree on.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    /// Names the namespace.
    pub fleet: u8,
    /// The number of rows in each table.
    pub rows: u8,
    /// One for each of [`Cache::ALL`].
    pub flavours: [Flavour; 3],
    /// The `l1_ttl` and `negative_ttl` of every cache.
    pub l1_ttl: Duration,
    /// The `l2_ttl` of every cache.
    pub l2_ttl: Duration,
    /// The `degraded_ttl` of every cache.
    pub degraded_ttl: Duration,
    /// The `max_wait` of every cache.
    pub max_wait: Duration,
    /// Whether `after_failover` is `replay`.
    pub replays: bool,
    /// Its optional features.
    pub options: Options,
}

impl Setup {
    pub(super) const STORE_TIMEOUT: Duration = Duration::from_millis(250);
    /// What the service's `hold_off` says.
    pub(super) const HOLD: Duration = Duration::from_millis(600);
    pub(super) const REPLICA_LAG: Duration = Duration::from_millis(500);
    pub(super) const JITTER: f64 = 0.1;

    /// A fleet whose entries outlive any staleness that is allowed, so that none hides a fault.
    #[must_use]
    pub fn new(fleet: u8, rows: u8, flavours: [Flavour; 3]) -> Self {
        Self {
            fleet,
            rows,
            flavours,
            l1_ttl: Duration::from_secs(30),
            l2_ttl: Duration::from_secs(60),
            degraded_ttl: Duration::from_secs(2),
            max_wait: Duration::from_secs(10),
            replays: false,
            options: Options::default(),
        }
    }

    /// The config of an instance.
    #[must_use]
    pub fn config(&self, instance: Instance) -> Config {
        self.config_of(|flavour| {
            let consistency = if flavour.is_strict() {
                Consistency::Strict
            } else {
                Consistency::Eventual
            };
            let levels = self
                .options
                .settings(instance)
                .l1(flavour.has_l1())
                .l2(flavour.has_l2());
            levels.consistency(consistency)
        })
    }

    /// The config of the witness, which keeps no entry and takes no lease.
    #[must_use]
    pub fn witness_config(&self) -> Config {
        self.config_of(|_| Settings::new().l1(false))
    }

    fn config_of(&self, settings: impl Fn(Flavour) -> Settings) -> Config {
        let defaults = Settings::new()
            .l1_ttl(self.l1_ttl)
            .negative_ttl(self.l1_ttl)
            .l2_ttl(self.l2_ttl)
            .degraded_ttl(self.degraded_ttl)
            .max_wait(self.max_wait)
            .jitter(Self::JITTER);
        let config = Config::default()
            .namespace(format!("fleet{}", self.fleet))
            .store_timeout(Self::STORE_TIMEOUT)
            .after_failover(if self.replays {
                AfterFailover::Replay
            } else {
                AfterFailover::Clear
            })
            .defaults(defaults);
        Cache::ALL.into_iter().fold(config, |config, cache| {
            config.cache(cache.name(), settings(self.flavour(cache)))
        })
    }

    /// How long an entry is sure to stay fresh if nothing evicts it.
    pub(super) fn shortest_life(&self) -> Duration {
        let fresh_for = self.l1_ttl.min(self.l2_ttl).mul_f64(1.0 - Self::JITTER);
        fresh_for.min(self.options.idle_ttl.unwrap_or(fresh_for))
    }

    pub(super) fn flavour(&self, cache: Cache) -> Flavour {
        self.flavours[cache as usize]
    }

    /// Every cell of every cache.
    pub fn cells(&self) -> impl Iterator<Item = Cell> + use<> {
        (0..self.rows).flat_map(|id| Cache::ALL.map(|cache| Cell { cache, id }))
    }

    pub(super) fn all_rows(&self) -> impl Iterator<Item = Row> + use<> {
        (0..self.rows).flat_map(|id| [Table::Items, Table::Roles].map(|table| Row { table, id }))
    }
}
