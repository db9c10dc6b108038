//! Notices code that uses a cache wrongly, and logs each kind of mistake once.

mod key_forms;
mod struct_keys;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use self::key_forms::KeyForms;
use self::struct_keys::StructKeys;
use super::read_sites::ReadSite;
use crate::config::Policy;
use crate::entry::Owner;
use crate::entry::codec::EncodeError;
use crate::entry::key::KeyError;
use crate::store::Key;
use crate::telemetry::{Count, Counters};

#[derive(Default)]
pub(crate) struct Mistakes {
    cache: Arc<str>,
    counters: Arc<Counters>,
    /// The one function that may leave its key implicit.
    implicit_key_user: OnceLock<(Function, Owner)>,
    /// One bit for each number of key parts that a read has used.
    key_lengths: AtomicU64,
    /// The same for the program's `#[cacheable]` functions, whether or not they have run.
    site_key_lengths: OnceLock<u64>,
    pub(crate) key_forms: KeyForms,
    struct_keys: StructKeys,
    /// One bit for each [`Mistake`] that is not to be logged again.
    logged: AtomicU64,
}

#[derive(Clone, Copy)]
enum Mistake {
    KeyConflict,
    UnencodableKey,
    MisfitKey,
    MisfitImplicitKey,
    MapOrder,
    LossyValue,
    CannotFail,
    NotFoundMismatch,
    TtlCut,
    L1Layout,
    UnfollowableRead,
    UnansweredRead,
    LargeNestedBatch,
    AuditOrder,
    UnseenPendingWrites,
    UncheckedRowVersion,
    NestedReadWithoutL2,
}

/// An annotated function, or one instantiation of it.
#[derive(Clone, Copy)]
pub(crate) struct Function {
    /// The address of its attribute's static, as functions in two blocks can have one path.
    pub(crate) site: usize,
    /// The type name of a closure in it, which includes its `impl` and that one's type arguments.
    pub(crate) closure: &'static str,
    /// The names of its arguments, if those could change places without a trace in the key.
    pub(crate) key_names: &'static str,
}

impl Function {
    fn path(self) -> String {
        self.closure.replace("::{{closure}}", "")
    }
}

impl Mistakes {
    pub(super) fn new(cache: Arc<str>, counters: Arc<Counters>) -> Self {
        Self {
            cache,
            counters,
            ..Self::default()
        }
    }

    /// `None` if `function` may not use its arguments as its key here. Only the first to ask may.
    #[inline]
    pub(crate) fn owner_of_implicit_key(&self, function: Function) -> Option<Owner> {
        let register = || {
            (
                function,
                Owner::function(&(function.path() + function.key_names))
                    .with_names(function.key_names),
            )
        };
        let (first, owner) = *self.implicit_key_user.get_or_init(register);
        if first.site == function.site
            && (std::ptr::eq(first.closure, function.closure) || first.closure == function.closure)
        {
            return Some(owner);
        }
        self.report_key_conflict(first, function);
        None
    }

    pub(crate) fn has_key_conflict(&self) -> bool {
        self.logged.load(Relaxed) >> Mistake::KeyConflict as u8 & 1 == 1
    }

    #[cold]
    pub(crate) fn report_unencodable_key(&self, error: KeyError) {
        self.counters.add(Count::Bypassed);
        if self.is_first(Mistake::UnencodableKey) {
            let cache = &*self.cache;
            tracing::error!(cache, %error, "a key or tag will not encode, so its call is not cached");
        }
    }

    #[cold]
    pub(crate) fn report_map_order(&self) {
        self.warn_once(
            Mistake::MapOrder,
            "two keys differ only in the order of a map, the scale of a decimal, the offset of a time \
             or a field that serde skips, so their values replace each other; use one form in keys, \
             such as a `BTreeMap`, `normalize()` or UTC, and make what matters a part of its own",
        );
    }

    #[cold]
    pub(super) fn report_lossy_value(&self) {
        self.counters.add(Count::Unstorable);
        if self.is_first(Mistake::LossyValue) {
            let (cache, cause) = (&*self.cache, EncodeError::Lossy);
            tracing::warn!(cache, %cause, "a value stays out of L2; further ones are only counted");
        }
    }

    /// The caller's error type cannot hold a `LoadError`, so a limit can only make it wait.
    pub(crate) fn report_cannot_fail(&self, policy: &Policy) {
        if policy.load_timeout.is_some() || policy.max_load_failures.is_some() {
            self.warn_once(
                Mistake::CannotFail,
                "`load_timeout` and `max_load_failures` cannot fail a call whose error type lacks \
                 `From<LoadError>`, or whose handle lacks `Errors::shed`; it waits for its load",
            );
        }
    }

    pub(crate) fn report_unseen_pending_writes(&self) {
        self.warn_once(
            Mistake::UnseenPendingWrites,
            "a plain function reads a write-behind cache straight from async code, where it cannot see \
             pending writes, so it runs uncached; call it through `spawn_blocking`",
        );
    }

    pub(crate) fn report_unchecked_row_version(&self) {
        self.warn_once(
            Mistake::UncheckedRowVersion,
            "a plain function with a `row_version` is called straight from async code, where it cannot \
             ask L2 for a newer version, so its value is not stored; call it through `spawn_blocking`",
        );
    }

    pub(crate) fn report_nested_read_without_l2(&self) {
        self.warn_once(
            Mistake::NestedReadWithoutL2,
            "a plain function is called straight from an async cached function, so neither value reaches \
             L2; make it async, or call it through `spawn_blocking` with `Inherited`",
        );
    }

    /// Once `not_found` has matched an error, one that it does not match is no sign of a mistake.
    pub(crate) fn note_not_found_matched(&self) {
        self.is_first(Mistake::NotFoundMismatch);
    }

    pub(crate) fn report_not_found_mismatch(&self) {
        self.warn_once(
            Mistake::NotFoundMismatch,
            "the body gave the `not_found` variant with other values inside, and it has never \
             matched; if that error means \"absent\", give `not_found` the body's values",
        );
    }

    pub(super) fn check_value_ttl(&self, ttl: Duration, policy: &Policy, has_l2: bool) {
        let (setting, limit) = match (has_l2, policy.l1_ttl < policy.l2_ttl) {
            (false, true) => ("l1_ttl", policy.l1_ttl),
            _ => ("l2_ttl", policy.l2_ttl),
        };
        if ttl > limit && ttl != Duration::MAX && self.is_first(Mistake::TtlCut) {
            tracing::warn!(
                cache = &*self.cache,
                "a value asked for a longer TTL than `{setting}`, and gets only {limit:?}; raise \
                 that setting, or cap the value's TTL yourself",
            );
        }
    }

    /// The load has made a cached read that no invalidation could carry on to its value.
    pub(crate) fn report_unfollowable_read(&self) {
        self.warn_once(
            Mistake::UnfollowableRead,
            "a value is not stored, since its body made a read that went around the cache, as under \
             `bypass` or a false `condition`, or that used another manager; if your writers evict \
             this value themselves, set `follow_nested = false` for its cache",
        );
    }

    pub(crate) fn report_unanswered_read(&self) {
        self.counters.add(Count::Unstorable);
        self.warn_once(
            Mistake::UnansweredRead,
            "a value is not stored, since its body went on after a cached read that failed or was \
             dropped; if that error means \"absent\", give the inner function `not_found` or have it \
             return `None`, or else set `follow_nested = false` for this cache",
        );
    }

    pub(crate) fn report_large_nested_batch(&self) {
        self.warn_once(
            Mistake::LargeNestedBatch,
            "each key of a batch depends on all the cached reads of its body, and these are too many \
             for L2, so the values stay in L1; keep keys times reads at or below 10,000",
        );
    }

    pub(crate) fn report_audit_order(&self) {
        self.warn_once(
            Mistake::AuditOrder,
            "an audited hit differs from the origin only in the order of a list, which is not counted \
             as stale; if that order matters, look for a write without an evict, or a key that lacks \
             the sort order",
        );
    }

    pub(crate) fn report_l1_layout(&self) {
        self.warn_once(
            Mistake::L1Layout,
            "code asks for a size or policy of L1 after other code has had L1 built; set it in \
             `[caches.NAME]`, or in a `#[declare_cache]` that all of the cache's code uses",
        );
    }

    pub(crate) fn note_read_key(&self, key: &Key) {
        self.note_key_length(key);
        self.struct_keys.note(key.as_str());
        if let Some((_cache, key)) = key.as_str().split_once(':') {
            self.key_forms.note(key);
        }
    }

    fn note_key_length(&self, key: &Key) {
        if let Some(parts) = parts(key)
            && self.key_lengths.load(Relaxed) >> parts & 1 == 0
        {
            self.key_lengths.fetch_or(1 << parts, Relaxed);
        }
    }

    /// A write whose key has more or fewer parts than any read's probably hits nothing.
    pub(super) fn check_written_key(&self, key: &Key) {
        let known = self.key_lengths.load(Relaxed);
        if let Some(parts) = parts(key)
            && known != 0
            && known >> parts & 1 == 0
            && self.is_first(Mistake::MisfitKey)
        {
            tracing::warn!(
                cache = &*self.cache,
                parts,
                "a put or an evict has a key with a number of parts that no read has used, so it may \
                 miss its entry; give it the `key` of the reads, which by default is all arguments",
            );
        }
    }

    /// Whether the cache has known reads, and none with a key like a write's arguments.
    pub(crate) fn is_misfit_write(&self, parts: usize, types: &str, has_fields: bool) -> bool {
        let of_sites = self
            .site_key_lengths
            .get_or_init(|| ReadSite::key_lengths(&self.cache));
        let known = of_sites | self.key_lengths.load(Relaxed);
        let is_misfit = (known != 0 && parts < 64 && known >> parts & 1 == 0)
            || self.struct_keys.rule_out(&self.cache, types, has_fields);
        if is_misfit {
            self.warn_once(
                Mistake::MisfitImplicitKey,
                "a put or an evict without `key` has more or fewer arguments than the keys of the \
                 cache's reads have parts, or only one of them has a struct, so it clears the whole \
                 cache; give it their `key`",
            );
        }
        is_misfit
    }

    #[cold]
    fn report_key_conflict(&self, first: Function, second: Function) {
        self.counters.add(Count::Bypassed);
        if self.is_first(Mistake::KeyConflict) {
            let (first, second) = (first.path(), second.path());
            tracing::error!(
                cache = &*self.cache,
                first,
                second,
                "two functions share a cache and both leave `key` implicit, so the second is not \
                 cached: give it a cache of its own, or state `key` on both",
            );
        }
    }

    fn warn_once(&self, mistake: Mistake, message: &str) {
        if self.is_first(mistake) {
            tracing::warn!(cache = &*self.cache, "{message}");
        }
    }

    fn is_first(&self, mistake: Mistake) -> bool {
        let bit = 1 << mistake as u8;
        self.logged.load(Relaxed) & bit == 0 && self.logged.fetch_or(bit, Relaxed) & bit == 0
    }
}

/// `None` for a key that was shortened, or has more parts than there are bits.
fn parts(key: &Key) -> Option<usize> {
    if key.as_str().split_once(':').is_some_and(|it| it.1 == "()") {
        return Some(0);
    }
    let parts = key.as_str().bytes().filter(|&it| it == b':').count();
    (parts < 64 && !key.as_str().contains('|')).then_some(parts)
}
