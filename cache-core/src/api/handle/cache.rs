//! The handle itself, and the rules that it can be given.

use std::any::TypeId;
use std::fmt;
use std::hash::BuildHasher;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::errors::{Errors, ErrorsOf};
use crate::api::call::{BodyResult, ReturnKind, erase_rules};
use crate::api::naming::{CacheName, Holds};
use crate::api::tags::Tags;
use crate::config::Settings;
use crate::entry::{Inspected, Required, Rules, RulesId, Value, ValueType};
use crate::instance::Binding;
use crate::manager::CacheManager;

/// The entries of one cache, which annotated functions share. Clones are cheap.
///
/// `N` is the cache's declaration, which checks each key, if it has one. `X` is what
/// [`with_errors`](Self::with_errors) was given.
///
/// ```
/// # async fn run(caches: cache_core::CacheManager) {
/// let prices = caches.cache::<u64>("prices");
/// assert_eq!(prices.get_or_load(&("acme", 7), || async { 250 }).await, 250);
/// prices.evict(&("acme", 7)).await;
/// # }
/// ```
pub struct Cache<T, N = &'static str, X = ()> {
    pub(crate) manager: CacheManager,
    pub(crate) binding: Arc<Binding>,
    pub(super) tags: Arc<Tags>,
    rules: Vec<Rule<T>>,
    /// A hash of the types of the closures that take tags or a TTL from a value.
    pub(super) rules_id: RulesId,
    pub(super) errors: X,
    name: PhantomData<fn() -> N>,
}

const NO_RULES: RulesId = RulesId(0);

/// Something that a value says about its own entry.
#[derive(Clone)]
enum Rule<T> {
    Unless(Arc<dyn Fn(&T) -> bool + Send + Sync>),
    Ttl(Arc<dyn Fn(&T) -> Duration + Send + Sync>),
    Tags(Arc<AddTags<T>>),
    RowVersion(Arc<dyn Fn(&T) -> u64 + Send + Sync>),
}

type AddTags<T> = dyn Fn(&T, &mut Tags) + Send + Sync;

fn apply<T, E>(rules: &[Rule<T>], result: &mut BodyResult<'_, T, E>) {
    for rule in rules {
        match rule {
            Rule::Unless(unless) => result.unless(&**unless),
            Rule::Ttl(ttl) => result.ttl(&**ttl),
            Rule::RowVersion(version) => result.row_version(&**version),
            Rule::Tags(add) => result.inspect(&**add),
        }
    }
}

impl CacheManager {
    /// The handle of the cache called `name`.
    #[must_use]
    pub fn cache<T: Value>(&self, name: &str) -> Cache<T> {
        Cache::new(self, self.bind(name, &Settings::new()))
    }

    /// The handle of a cache that [`declare_cache`](crate::declare_cache) has declared.
    #[must_use]
    #[expect(clippy::needless_pass_by_value, reason = "it is a unit constant")]
    pub fn declared<T: Value, N: CacheName + Holds<T>>(&self, cache: N) -> Cache<T, N> {
        Cache::new(self, self.bind(cache.name(), &cache.settings()))
    }
}

impl<T: Value, N> Cache<T, N> {
    fn new(manager: &CacheManager, binding: Arc<Binding>) -> Self {
        binding.cache.note_value_type(ValueType::of::<T>());
        Self {
            manager: manager.clone(),
            binding,
            tags: Arc::default(),
            rules: Vec::new(),
            rules_id: NO_RULES,
            errors: (),
            name: PhantomData,
        }
    }
}

impl<T: Value, N, X> Cache<T, N, X> {
    /// Asks for `settings`, as an attribute does. `[caches.NAME]` in the config overrides them.
    ///
    /// L1 is built by now, so its size and policy can only come from the config.
    #[must_use]
    pub fn with_settings(mut self, settings: Settings) -> Self {
        if settings != settings.without_l1_layout() {
            let cache = &*self.binding.cache.name;
            tracing::error!(
                cache,
                "`with_settings` cannot change the size or policy of L1; set them in `[caches.NAME]`"
            );
        }
        let settings = settings.without_l1_layout();
        let settings = settings.or(self.binding.code);
        self.binding = self.manager.bind(&self.binding.cache.name, &settings);
        self
    }

    /// Gives `tag` to each entry that this handle stores, and takes none that lacks it.
    #[must_use]
    pub fn with_tag<G: Serialize + ?Sized>(mut self, tag: &G) -> Self {
        Arc::make_mut(&mut self.tags).add(tag);
        self
    }

    /// Gives each entry the tags that `add` finds in its value, and takes none that lacks them.
    #[must_use]
    pub fn with_tags_from(mut self, add: impl Fn(&T, &mut Tags) + Send + Sync + 'static) -> Self {
        self.add_to_rules_id(&add);
        self.rules.push(Rule::Tags(Arc::new(add)));
        self
    }

    /// Ends each value's freshness after the time that `ttl` gives, if that is before the cache's
    /// own. It takes no entry that a put without such a TTL has stored for longer.
    #[must_use]
    pub fn with_ttl_from(mut self, ttl: impl Fn(&T) -> Duration + Send + Sync + 'static) -> Self {
        self.add_to_rules_id(&ttl);
        self.rules.push(Rule::Ttl(Arc::new(ttl)));
        self
    }

    /// Gives each entry the version that its row has in the origin, so that an older one never
    /// replaces a newer one. A negative version counts as 0.
    #[must_use]
    pub fn with_row_version<V: TryInto<u64>>(
        mut self,
        version: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> Self {
        let version = move |value: &T| version(value).try_into().unwrap_or(0);
        self.rules.push(Rule::RowVersion(Arc::new(version)));
        self
    }

    /// Stores no value of which `unless` holds. A put of one evicts.
    #[must_use]
    pub fn unless(mut self, unless: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.rules.push(Rule::Unless(Arc::new(unless)));
        self
    }

    /// Says what the errors of this handle's loaders mean.
    #[must_use]
    pub fn with_errors<E>(self, errors: Errors<E>) -> Cache<T, N, Errors<E>> {
        let Self {
            manager,
            binding,
            tags,
            rules,
            rules_id,
            name,
            ..
        } = self;
        Cache {
            manager,
            binding,
            tags,
            rules,
            rules_id,
            errors,
            name,
        }
    }

    pub(super) fn tags(&self) -> Tags {
        Tags::clone(&self.tags)
    }

    pub(super) fn apply_rules<E>(&self, result: &mut BodyResult<'_, T, E>) {
        apply(&self.rules, result);
    }

    /// A closure that captures nothing is known by its type.
    fn add_to_rules_id<F: 'static>(&mut self, _closure: &F) {
        self.rules_id = if size_of::<F>() > 0 || self.rules_id == RulesId::PER_CALL {
            RulesId::PER_CALL
        } else {
            let hasher = foldhash::quality::FixedState::default();
            RulesId(hasher.hash_one((self.rules_id, TypeId::of::<F>())))
        };
    }

    /// Its rules, as the read path takes them.
    pub(super) fn erased_rules(&self) -> impl Fn(Inspected<'_>) -> Option<Required> {
        let rules = &self.rules;
        erase_rules(move |result| apply(rules, result))
    }

    /// `None` unless it takes tags or a TTL from values.
    pub(super) fn if_any<'a>(&self, rules: Rules<'a>) -> Option<Rules<'a>> {
        (self.rules_id != NO_RULES).then_some(rules)
    }

    /// Applies all that this handle has been told to a loader's result.
    pub(super) fn describe<E>(&self, result: &mut BodyResult<'_, T, E>)
    where
        X: ErrorsOf<E>,
    {
        self.errors.get().classify(result, &self.binding.cache);
        self.apply_rules(result);
    }

    pub(super) fn return_kind<R, V, E>(&self) -> ReturnKind<R, V, E>
    where
        X: ErrorsOf<E>,
    {
        ReturnKind::new(self.errors.get().shed)
    }
}

impl<T: Clone, N, X: Clone> Clone for Cache<T, N, X> {
    fn clone(&self) -> Self {
        Self {
            manager: self.manager.clone(),
            binding: Arc::clone(&self.binding),
            tags: Arc::clone(&self.tags),
            rules: self.rules.clone(),
            rules_id: self.rules_id,
            errors: self.errors.clone(),
            name: PhantomData,
        }
    }
}

impl<T, N, X> fmt::Debug for Cache<T, N, X> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache")
            .field("name", &self.binding.cache.name)
            .finish_non_exhaustive()
    }
}
