//! The config of a manager: its own settings, `[defaults]` and a layer for each cache.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use cache_settings::Problem;
use cache_settings::kind::{Kind, TimeSpan};

use super::choice::AfterFailover;
use super::error::{ConfigError, Section};
use super::names::{folded, is_spelt_as_variable};
use super::settings::{Policy, Settings};
use crate::store::HEARTBEAT_INTERVAL;

const STORE_TIMEOUT: Duration = Duration::from_millis(250);

/// The settings of a manager and of its caches.
///
/// A config is read from TOML, built in code, or deserialized as a section of the application's own
/// config. For each setting, `[caches.NAME]` overrides the code that uses the cache, which overrides
/// `[defaults]`, which overrides the built-in value. Case and punctuation do not count in `NAME`, so
/// the `user_roles` of an environment variable reaches the cache `user-roles`.
///
/// Two tables for one cache merge if one is in lower case with `_`, and that one wins. Any other two
/// are refused. If a table comes to fit a second cache that a handle names later, both caches are
/// bypassed, with one error in the log. A duration ranges from 1 ms to 10 years. A namespace with space
/// around it, or in decomposed Unicode, is refused.
///
/// ```
/// use std::time::Duration;
///
/// use cache_core::{Config, Settings};
///
/// let from_text = Config::from_toml(
///     r#"
///     namespace = "shop"
///
///     [caches.products]
///     l2_ttl = "15m"
///     "#,
/// )?;
/// let from_code = Config::default()
///     .namespace("shop")
///     .cache("products", Settings::new().l2_ttl(Duration::from_secs(900)));
/// assert_eq!(from_text, from_code);
/// # Ok::<(), cache_core::ConfigError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Config {
    pub(super) namespace: Option<String>,
    pub(super) store_timeout: Option<Duration>,
    pub(super) heartbeat_interval: Option<Duration>,
    pub(super) after_failover: Option<AfterFailover>,
    pub(super) defaults: Settings,
    pub(super) caches: BTreeMap<String, Settings>,
}

impl Config {
    /// Reads a TOML document.
    ///
    /// # Errors
    ///
    /// If the text is not TOML, or a setting is unknown or has a value that it cannot take.
    pub fn from_toml(text: &str) -> Result<Self, ConfigError> {
        toml::from_str(text).map_err(|error| ConfigError::in_toml(&error, text))
    }

    /// Reads a TOML file.
    ///
    /// # Errors
    ///
    /// If the file cannot be read as UTF-8, and as for [`from_toml`](Self::from_toml).
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        let text = std::fs::read_to_string(path).map_err(|e| ConfigError::in_file(path, &e))?;
        Self::from_toml(&text).map_err(|error| ConfigError::in_file(path, &error))
    }

    /// Sets the name that prefixes every key and channel. Instances with the same namespace and
    /// store share their entries.
    #[must_use]
    pub fn namespace(mut self, name: impl Into<String>) -> Self {
        self.namespace = Some(name.into());
        self
    }

    /// Sets how long a call waits for the store before it goes on without it. 250 ms by default.
    #[must_use]
    pub fn store_timeout(mut self, timeout: Duration) -> Self {
        self.store_timeout = Some(timeout);
        self
    }

    /// Sets how often an idle instance checks on its store. 500 ms by default. It can be at most a
    /// third of each `degraded_ttl`, and no longer than the default with a strict cache.
    #[must_use]
    pub fn heartbeat_interval(mut self, interval: Duration) -> Self {
        self.heartbeat_interval = Some(interval);
        self
    }

    /// Sets what a failover or a restart of the store does to its entries. It clears them by default.
    #[must_use]
    pub fn after_failover(mut self, choice: AfterFailover) -> Self {
        self.after_failover = Some(choice);
        self
    }

    /// Merges `settings` into `[defaults]`, overriding what both set.
    #[must_use]
    pub fn defaults(mut self, settings: Settings) -> Self {
        self.defaults = settings.or(self.defaults);
        self
    }

    /// Merges `settings` into `[caches.NAME]`, overriding what both set.
    #[must_use]
    pub fn cache(mut self, name: impl Into<String>, settings: Settings) -> Self {
        let layer = self.caches.entry(name.into()).or_default();
        *layer = settings.or(*layer);
        self
    }

    /// Checks every value and combination. The setters do not, so a config built in code needs this.
    pub(crate) fn validate(&self) -> Result<(), ConfigError> {
        if let Some(name) = &self.namespace {
            check_namespace(name).map_err(|problem| Section::Top.error("namespace", problem))?;
        }
        TimeSpan::check(self.unclamped_timeout())
            .map_err(|problem| Section::Top.error("store_timeout", problem))?;
        self.defaults.check(Section::Defaults)?;
        self.defaults
            .check_combination(Settings::new(), Section::Defaults)?;
        let mut spellings = BTreeMap::new();
        for (name, settings) in &self.caches {
            // A file and the environment may each spell a name in their own way. Of two other
            // spellings, nothing would say which overrides the other.
            if let Some(other) = spellings.insert((folded(name), is_spelt_as_variable(name)), name)
            {
                return Err(ConfigError::tables_alike(other, name));
            }
            settings.check(Section::Cache(name))?;
            self.layer(name)
                .check_combination(self.defaults, Section::Cache(name))?;
        }
        self.check_heartbeat()
            .map_err(|problem| Section::Top.error("heartbeat_interval", problem))
    }

    fn check_heartbeat(&self) -> Result<(), Problem> {
        let Some(interval) = self.heartbeat_interval else {
            return Ok(());
        };
        TimeSpan::check(interval)?;
        for (_, policy) in self.policies() {
            if interval > policy.degraded_ttl / 3 {
                return Err(Problem::Conflicts(
                    "a `degraded_ttl` of less than three times its length; raise that, as L1 would go unused between heartbeats",
                ));
            }
            if interval > HEARTBEAT_INTERVAL && policy.is_strict() {
                return Err(Problem::Conflicts(
                    "a strict cache, whose lease needs a heartbeat every 500ms",
                ));
            }
        }
        Ok(())
    }

    /// The policy of each cache that it names, and under `""` that of any other, before code has had its say.
    pub(crate) fn policies(&self) -> impl Iterator<Item = (&str, Policy)> {
        self.cache_names()
            .chain([""])
            .map(|name| (name, self.policy(name, &Settings::new())))
    }

    pub(crate) fn replays(&self) -> bool {
        self.after_failover == Some(AfterFailover::Replay)
    }

    pub(crate) fn interval(&self) -> Duration {
        self.heartbeat_interval.unwrap_or(HEARTBEAT_INTERVAL)
    }

    /// Refuses `cache` if its table could as well be for one of `others`.
    pub(crate) fn check_own_table<'a>(
        &self,
        cache: &str,
        mut others: impl Iterator<Item = &'a str>,
    ) -> Result<(), ConfigError> {
        let name = folded(cache);
        if let Some(table) = self.cache_names().find(|it| folded(it) == name)
            && let Some(other) = others.find(|&it| it != cache && folded(it) == name)
        {
            return Err(ConfigError::caches_alike(table, cache, other));
        }
        Ok(())
    }

    /// Turns on `bypass` for every cache that shares a table with `cache`.
    pub(crate) fn bypass_lookalikes(&mut self, cache: &str) {
        for (name, settings) in &mut self.caches {
            if folded(name) == folded(cache) {
                *settings = settings.bypass(true);
            }
        }
    }

    /// The names of the tables that are for none of `caches`.
    pub(crate) fn unused_tables<'a>(
        &self,
        caches: impl Iterator<Item = &'a str>,
    ) -> impl Iterator<Item = &str> {
        let used: BTreeSet<_> = caches.map(folded).collect();
        self.cache_names()
            .filter(move |it| !used.contains(&folded(it)))
    }

    /// The policy of `cache`, given the settings that the calling `code` declares. Those are not
    /// validated, so a value out of range is clamped.
    pub(crate) fn policy(&self, cache: &str, code: &Settings) -> Policy {
        let mut policy = self.layer(cache).or(*code).or(self.defaults).resolve();
        policy.l1_ttl = policy.l1_ttl.min(policy.l2_ttl);
        policy.negative_ttl = policy.negative_ttl.min(policy.l2_ttl);
        policy.bypass |= policy.misses_pending_writes();
        policy
    }

    /// Refuses `next` if it changes a setting that a running manager cannot change.
    pub(crate) fn check_reload(&self, next: &Self) -> Result<(), ConfigError> {
        if self.namespace != next.namespace {
            return Err(Section::Top.error("namespace", Problem::NeedsRestart));
        }
        if self.interval() != next.interval() {
            return Err(Section::Top.error("heartbeat_interval", Problem::NeedsRestart));
        }
        if self.replays() != next.replays() {
            return Err(Section::Top.error("after_failover", Problem::NeedsRestart));
        }
        let (old, new) = (self.defaults.or_built_in(), next.defaults.or_built_in());
        old.check_reload(&new, Section::Defaults)?;
        // A cache's layer is compared without the built-in values: where it sets nothing, the code
        // may have declared any value.
        self.cache_names()
            .chain(next.cache_names())
            .try_for_each(|name| {
                self.layer(name)
                    .check_reload(&next.layer(name), Section::Cache(name))
            })
    }

    pub(crate) fn cache_names(&self) -> impl Iterator<Item = &str> {
        self.caches.keys().map(String::as_str)
    }

    pub(crate) fn namespace_name(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    pub(crate) fn timeout(&self) -> Duration {
        TimeSpan::clamp(self.unclamped_timeout())
    }

    fn unclamped_timeout(&self) -> Duration {
        self.store_timeout.unwrap_or(STORE_TIMEOUT)
    }

    /// The tables for `cache` as one. That which the environment could have given overrides the other.
    fn layer(&self, cache: &str) -> Settings {
        let cache = folded(cache);
        let tables = self.caches.iter().filter(|(name, _)| folded(name) == cache);
        tables.fold(Settings::new(), |merged, (name, &table)| {
            if is_spelt_as_variable(name) {
                table.or(merged)
            } else {
                merged.or(table)
            }
        })
    }
}

pub(super) fn check_namespace(name: &str) -> Result<(), Problem> {
    if name.trim().is_empty() {
        return Err(Problem::Expected("a name that is not empty"));
    }
    // Instances whose namespaces only look the same would miss each other's invalidations.
    if name.trim() != name || !unicode_normalization::is_nfc(name) {
        return Err(Problem::Expected(
            "without space around it, and in composed Unicode (NFC)",
        ));
    }
    Ok(())
}
