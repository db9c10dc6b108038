//! The config in force, and every binding that follows it.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::config::{Config, Policy, Settings};
use crate::instance::{Binding, CacheState, Instance, MAX_CACHES};
use crate::l1::Author;
use crate::store::{Invalidation, Target};

/// A handle that is made for each request finds its binding again, and so its memos.
const KEPT_UNUSED: usize = 16;

pub(super) struct Bindings {
    pub(super) config: Config,
    by_cache: BTreeMap<Arc<str>, Vec<Arc<Binding>>>,
    overflowed: bool,
}

impl Bindings {
    pub(super) fn new(instance: &Instance, config: Config) -> Self {
        let bindings = Self {
            config,
            by_cache: BTreeMap::new(),
            overflowed: false,
        };
        bindings.refresh(instance);
        bindings
    }

    pub(super) fn bind(
        &mut self,
        instance: &Instance,
        name: &str,
        code: &Settings,
    ) -> Arc<Binding> {
        let mut bound = self.by_cache.get(name).into_iter().flatten();
        if let Some(binding) = bound.find(|binding| binding.code == *code) {
            return Arc::clone(binding);
        }
        let policy = self.config.policy(name, code);
        if policy.misses_pending_writes() {
            tracing::error!(
                cache = name,
                "the cache is bypassed: `write_behind` needs the `write-behind` feature"
            );
        }
        let new_cache = || CacheState::new(name, &policy, &instance.clock);
        let Some(cache) = instance.local.cache_or_insert(name, new_cache) else {
            if !std::mem::replace(&mut self.overflowed, true) {
                tracing::error!(
                    "there are more than {MAX_CACHES} cache names, so new ones are bypassed"
                );
            }
            let cache = Arc::new(new_cache());
            return Binding::new(
                cache,
                code,
                Policy {
                    bypass: true,
                    ..policy
                },
            );
        };
        if let Some(link) = &instance.link {
            link.serve(&policy);
        }
        let bound = self.by_cache.entry(Arc::clone(&cache.name)).or_default();
        let binding = Binding::new(cache, code, policy);
        if bound.len() >= KEPT_UNUSED {
            bound.retain(|binding| Arc::strong_count(binding) > 1);
        }
        bound.push(Arc::clone(&binding));
        binding
    }

    /// The policy of the first code that uses the cache.
    pub(super) fn policy(&self, name: &str) -> Policy {
        let bound = || self.by_cache.get(name).into_iter().flatten();
        let in_use = bound().find(|it| Arc::strong_count(it) > 1);
        let code = in_use.or_else(|| bound().next()).map(|it| it.code);
        self.config.policy(name, &code.unwrap_or_default())
    }

    pub(super) fn reload(&mut self, instance: &Instance, config: Config) {
        self.config = config;
        self.refresh(instance);
        // Whoever throws the kill switch distrusts what is in L1.
        for cache in instance.local.caches() {
            if self.config.policy(&cache.name, &Settings::new()).bypass {
                let all = Invalidation::Evict(Target::Group(cache.group.clone()));
                instance.local.apply(&[all], Author::Other);
            }
        }
    }

    /// Gives each binding its policy, and the heartbeat what those and the config ask of it.
    fn refresh(&self, instance: &Instance) {
        let mut policies = Vec::new();
        for binding in self.by_cache.values().flatten() {
            let policy = self.config.policy(&binding.cache.name, &binding.code);
            binding.policy.store(Arc::new(policy.clone()));
            binding.cache.l1.forget();
            policies.push(policy);
        }
        if let Some(link) = &instance.link {
            let names = self.config.cache_names().chain([""]);
            policies.extend(names.map(|name| self.config.policy(name, &Settings::new())));
            link.set_timeout(self.config.timeout());
            link.relax();
            for policy in &policies {
                link.serve(policy);
            }
        }
    }
}
