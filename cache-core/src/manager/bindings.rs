//! The config in force, and every binding that follows it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::config::{Config, Policy, Settings};
use crate::entry::key::escape;
use crate::instance::{Binding, BoundCache, CacheSpec, CacheState, Instance, MAX_CACHES, ReadSite};
use crate::l1::Author;
use crate::nested::InputPolicy;
#[cfg(doc)]
use crate::nested::Readers;
use crate::store::{Group, HEARTBEAT_INTERVAL, Invalidation, Target};

/// How many unused bindings a cache keeps. A handle that is made anew for each request then finds
/// its binding again, and with it its hits in the thread caches.
const KEPT_UNUSED: usize = 16;

pub(super) struct Bindings {
    pub(super) config: Config,
    by_cache: BTreeMap<Arc<str>, Vec<Arc<Binding>>>,
    /// What each `#[cacheable]` in the program asks for, by its cache, whether or not it is bound.
    attributes: BTreeMap<String, Vec<Settings>>,
    overflowed: bool,
}

impl Bindings {
    pub(super) fn new(instance: &Instance, config: Config) -> Self {
        let mut attributes = BTreeMap::<_, Vec<_>>::new();
        for CacheSpec(name, code) in ReadSite::all().map(|site| site.cache.spec()) {
            let known = attributes.entry(name).or_default();
            known.extend((!known.contains(&code)).then_some(code));
        }
        let bindings = Self {
            config,
            by_cache: BTreeMap::new(),
            attributes,
            overflowed: false,
        };
        bindings.refresh(instance);
        bindings
    }

    pub(super) fn bind(
        &mut self,
        instance: &Arc<Instance>,
        name: &str,
        code: &Settings,
    ) -> Arc<Binding> {
        let mut bound = self.by_cache.get(name).into_iter().flatten();
        if let Some(binding) = bound.find(|binding| binding.code == *code) {
            return Arc::clone(binding);
        }
        self.bypass_if_ambiguous(instance, name);
        let policy = self.config.policy(name, code);
        if policy.misses_pending_writes() {
            tracing::error!(
                cache = name,
                "the cache is bypassed: `write_behind` needs the `write-behind` feature"
            );
        }
        let new_binding = |cache, policy| {
            let instance = Arc::clone(instance);
            Binding::new(
                BoundCache {
                    instance,
                    cache,
                    policy,
                },
                code,
            )
        };
        let new_cache = || CacheState::new(name, &policy, &instance.clock);
        let Some(cache) = instance.caches.get_or_insert(name, new_cache) else {
            if !std::mem::replace(&mut self.overflowed, true) {
                tracing::error!(
                    "there are more than {MAX_CACHES} cache names, so new ones are bypassed"
                );
            }
            return new_binding(
                Arc::new(new_cache()),
                Policy {
                    bypass: true,
                    ..policy
                },
            );
        };
        if *code != code.without_l1_layout() && policy.l1_layout() != cache.l1_layout {
            cache.mistakes.report_l1_layout();
        }
        if let Some(l2) = &instance.l2
            && l2.heartbeat.require(name, &policy) < self.config.interval()
            && self.config.interval() > HEARTBEAT_INTERVAL
        {
            tracing::warn!(
                cache = name,
                "the code makes this cache strict or shortens its `degraded_ttl`, so heartbeats come \
                 more often than `heartbeat_interval`",
            );
        }
        let bound = self.by_cache.entry(Arc::clone(&cache.name)).or_default();
        let binding = new_binding(cache, policy);
        if bound.len() >= KEPT_UNUSED {
            bound.retain(|binding| Arc::strong_count(binding) > 1);
        }
        bound.push(Arc::clone(&binding));
        binding
    }

    /// A handle can bring a second cache for one table of the config, when it is too late to refuse that.
    fn bypass_if_ambiguous(&mut self, instance: &Instance, name: &str) {
        if self.by_cache.contains_key(name) || self.overflowed {
            return;
        }
        if let Err(error) = self
            .config
            .check_own_table(name, self.by_cache.keys().map(|it| &**it))
        {
            tracing::error!("both caches are bypassed: {error}");
            self.config.bypass_lookalikes(name);
            self.refresh(instance);
        }
    }

    /// The caches that are bound or have a `#[cacheable]`. A name may come twice.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        let bound = self.by_cache.keys().map(|it| &**it);
        bound.chain(self.attributes.keys().map(String::as_str))
    }

    /// The policy of the first code that uses the cache, or until then of a `#[cacheable]` that may.
    pub(super) fn policy(&self, name: &str) -> Policy {
        let bound = || self.by_cache.get(name).into_iter().flatten();
        let in_use = bound().find(|it| Arc::strong_count(it) > 1);
        let code = in_use.or_else(|| bound().next()).map(|it| it.code);
        let code = code.or_else(|| self.attributes.get(name)?.first().copied());
        self.config.policy(name, &code.unwrap_or_default())
    }

    /// What a value that was made from the cache `name` must meet. See [`Readers::input_policy`].
    ///
    /// It goes by the code that loads have read the cache through, and until there is some by all
    /// code that may. Another `version` in any attribute counts in either case.
    pub(super) fn input_policy(&self, name: &str, has_body: bool) -> Option<InputPolicy> {
        let bound = || self.by_cache.get(name).into_iter().flatten();
        let of_binding = |it: &Arc<Binding>| InputPolicy::of(&it.bound.load().policy);
        let of_code = |code: &Settings| InputPolicy::of(&self.config.policy(name, code));
        let attributes = self.attributes.get(name).into_iter().flatten();
        let of_attributes = attributes.map(of_code).reduce(InputPolicy::and);

        let nested = bound().filter(|it| it.is_nested.load(Ordering::Relaxed));
        if let Some(mut policy) = nested.map(of_binding).reduce(InputPolicy::and) {
            policy.version = of_attributes.map_or(policy.version, |it| it.and(policy).version);
            return Some(policy);
        }
        let readers = bound().filter(|it| it.cache.has_reader()).map(of_binding);
        let known = readers.chain(of_attributes).reduce(InputPolicy::and);
        known.or_else(|| (!has_body).then(|| of_code(&Settings::new())))
    }

    /// Whether code has used caches, and neither it nor the config sets `audit` for any.
    pub(super) fn audits_nothing(&self) -> bool {
        let mut bindings = self.by_cache.values().flatten();
        let is_off = |policy: &Policy| policy.audit_share().is_none();
        !self.by_cache.is_empty()
            && bindings.all(|it| is_off(&it.bound.load().policy))
            && self.config.policies().all(|(_, it)| is_off(&it))
            && is_off(&self.config.policy("", &Settings::new()))
    }

    pub(super) fn reload(&mut self, instance: &Instance, config: Config) {
        let names = self
            .names()
            .chain(self.config.cache_names())
            .chain(config.cache_names());
        let before: BTreeMap<_, _> = names
            .map(|name| (name.to_owned(), self.input_policy(name, false)))
            .collect();
        self.config = config;
        self.refresh(instance);
        // The values in L1 that were made from a cache know only its old settings.
        for (name, policy) in before {
            if self.input_policy(&name, false) != policy {
                instance
                    .caches
                    .dependents
                    .void(&Target::Group(Group::Cache(escape(&name))));
            }
        }
        // Whoever turns on `bypass` distrusts the entries, so they must not come back with the cache.
        for cache in instance.caches.all() {
            if self.config.policy(&cache.name, &Settings::new()).bypass {
                let all = Invalidation::Evict(cache.target());
                instance.caches.apply(&[all], Author::Other);
            }
        }
    }

    /// Gives each binding its policy, and the heartbeat what those and the config ask of it.
    fn refresh(&self, instance: &Instance) {
        let bindings = self.by_cache.values().flatten();
        let policy = |it: &Binding| self.config.policy(&it.cache.name, &it.code);
        // The heartbeat comes first: a cache must be in the lease's scope before it is strict.
        if let Some(l2) = &instance.l2 {
            l2.client.set_timeout(self.config.timeout());
            l2.heartbeat.reset_requirements();
            let bound = bindings.clone().map(|it| (&*it.cache.name, policy(it)));
            for (name, policy) in self.config.policies().chain(bound) {
                l2.heartbeat.require(name, &policy);
            }
        }
        for binding in bindings {
            binding.set_policy(policy(binding));
            binding.cache.l1.entries.clear_thread_caches();
        }
    }
}
