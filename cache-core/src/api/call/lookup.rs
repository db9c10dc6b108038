//! The start of a typed read, up to where it would have to wait.

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::not_found::{MaybeNotFound, NotFound};
use super::return_kind::ReturnKind;
use crate::api::loaded::Loaded;
use crate::api::naming::{KeyedBy, write_key};
use crate::api::tags::Tags;
use crate::entry::key::{EncodedKey, KeyError, ShowParts};
use crate::entry::{
    AnyValue, DeclaredRules, Inspected, Owner, Reader, Required, Rules, RulesId, Value, ValueType,
};
use crate::instance::Binding;
use crate::manager::CacheManager;
use crate::read;
use crate::read::{Call, OnHit, OnMiss, Request, TakesHit};

/// Stands for the function in a warning about a read through a handle.
pub(crate) const HANDLE: &str = "a handle";

/// All that a caller says of a read other than its key, with its types erased.
pub struct Read<'a> {
    tags: &'a mut Tags,
    rules: Option<Rules<'a>>,
    pub(super) reader: Reader,
    on_miss: OnMiss,
    pub(super) function: &'static str,
}

/// The rest of a read that was no hit. `None` if the body is to run without the cache.
pub struct Miss(pub(crate) Option<Box<Call>>);

impl Miss {
    pub const BYPASS: Self = Self(None);

    /// Builds the caller's `not_found` error, if the cache may need it.
    pub fn not_found<R>(&self, build: impl FnOnce() -> NotFound<R>) -> Option<NotFound<R>> {
        let cache = Arc::clone(&self.0.as_ref()?.cache);
        let mut not_found = build();
        not_found.cache = Some(cache.into());
        Some(not_found)
    }
}

impl<R: Loaded<T, Error = E>, T: Value, E> ReturnKind<R, T, E> {
    #[inline]
    pub fn read<'a>(
        self,
        tags: &'a mut Tags,
        rules: Option<Rules<'a>>,
        has_not_found: bool,
    ) -> Read<'a> {
        Read::new(
            ValueType::of::<T>(),
            tags,
            rules,
            R::HAS_ABSENT || has_not_found,
            self.on_miss(),
        )
    }

    /// It is a method of the kind so that a compile error can name the value's type.
    #[inline]
    pub fn on_hit<A: MaybeNotFound<R>>(self, hit: &mut Hit<R, T, E, A>) -> OnHit<'_> {
        hit
    }

    /// The output for an entry's `value`. Only a caller that can express a negative entry gets one.
    #[inline]
    pub(super) fn output(
        self,
        value: Option<&AnyValue>,
        not_found: &mut impl MaybeNotFound<R>,
    ) -> Option<R> {
        let Some(value) = value else {
            return match not_found.take_error() {
                None => R::absent(),
                error => error,
            };
        };
        match value.downcast::<T>() {
            Some(value) => Some(R::from_value(value.clone())),
            None => None,
        }
    }
}

/// Makes the caller's `output` of a hit in L1.
pub struct Hit<R, T, E, A> {
    pub kind: ReturnKind<R, T, E>,
    pub not_found: A,
    pub output: Option<R>,
}

impl<R: Loaded<T, Error = E>, T: Value, E, A: MaybeNotFound<R>> TakesHit for Hit<R, T, E, A> {
    fn take(&mut self, value: Option<&AnyValue>) {
        self.output = self.kind.output(value, &mut self.not_found);
    }
}

/// A key with its type erased.
pub(crate) trait AnyKey {
    /// Encodes it, and adds the tags that its cache's declaration derives from it. Also gives the
    /// declaration's `RULES_ID`.
    fn encode(
        &self,
        prefix: &str,
        empty: &mut EncodedKey,
        tags: &mut Tags,
    ) -> (Result<(), KeyError>, u64);

    fn rules(&self) -> Option<DeclaredRules>;
}

/// A key of the cache that `N` names.
pub(crate) struct TypedKey<'a, N, K: ?Sized>(&'a K, ShowParts<K>, PhantomData<N>);

impl<'a, N, K: ?Sized> TypedKey<'a, N, K> {
    #[inline]
    pub(crate) fn new(key: &'a K, show: ShowParts<K>) -> Self {
        Self(key, show, PhantomData)
    }
}

impl<N: KeyedBy<K>, K: ?Sized> AnyKey for TypedKey<'_, N, K> {
    fn encode(
        &self,
        prefix: &str,
        empty: &mut EncodedKey,
        tags: &mut Tags,
    ) -> (Result<(), KeyError>, u64) {
        N::tags(self.0, tags);
        (
            write_key::<N, K>((self.0, self.1), prefix, empty),
            N::RULES_ID,
        )
    }

    fn rules(&self) -> Option<DeclaredRules> {
        N::rules(self.0)
    }
}

impl<'a> Read<'a> {
    #[inline]
    pub(crate) fn new(
        value_type: ValueType,
        tags: &'a mut Tags,
        rules: Option<Rules<'a>>,
        takes_negative: bool,
        on_miss: OnMiss,
    ) -> Self {
        let reader = Reader {
            value_type,
            takes_negative,
            owner: Owner::ANY,
            rules: None,
        };
        Self {
            tags,
            rules,
            reader,
            on_miss,
            function: HANDLE,
        }
    }

    /// Encodes the key, and goes on as [`read::start`] does. `id` names the rules, if there are any.
    pub(crate) fn start(
        &mut self,
        manager: &CacheManager,
        binding: &Binding,
        key: &dyn AnyKey,
        id: RulesId,
        on_hit: OnHit<'_>,
    ) -> Option<Box<Call>> {
        self.start_inline(manager, binding, key, id, on_hit)
    }

    /// For a caller that is not generic, and so makes only one copy of it.
    #[expect(
        clippy::inline_always,
        reason = "a call here is a tenth of the time of a hit"
    )]
    #[inline(always)]
    pub(super) fn start_inline(
        &mut self,
        manager: &CacheManager,
        binding: &Binding,
        key: &dyn AnyKey,
        id: RulesId,
        on_hit: OnHit<'_>,
    ) -> Option<Box<Call>> {
        let (cache, mut encoded) = (&binding.cache, EncodedKey::empty());
        let (mut written, declared_id) = key.encode(&cache.prefix, &mut encoded, self.tags);
        if encoded.has_two_spellings() {
            written = Err(KeyError::TwoSpellings);
        }
        // A pending write is known by its text alone, so it may be that of another key.
        if encoded.is_ambiguous() && is_written_behind(binding) {
            written = Err(KeyError::Ambiguous);
        }
        let tags = written
            .and(self.tags.all())
            .inspect_err(|&error| cache.mistakes.report_unencodable_key(error))
            .ok()?;
        let Self {
            rules: own_rules,
            mut reader,
            on_miss,
            function,
            ..
        } = *self;
        let with_declared = |inspected: Inspected<'_>| {
            let own = own_rules.map_or(Some(Required::NOTHING), |rules| rules(inspected))?;
            Some(own.and(key.rules()?.required(inspected)?))
        };
        let rules = if declared_id == 0 {
            own_rules
        } else {
            Some(&with_declared as Rules<'_>)
        };
        reader.owner = encoded.owner(reader.owner);
        reader.rules = rules.map(|_| id.with_declared(declared_id));
        let request = Request {
            instance: manager.instance(),
            audits: manager.audits(),
            binding,
            key: &encoded,
            tags,
            reader,
            rules,
            on_miss,
            function,
        };
        let mut call = read::start(&request, on_hit)?;
        call.set_rules(own_rules.is_some(), key.rules());

        Some(call)
    }
}

#[cold]
fn is_written_behind(binding: &Binding) -> bool {
    binding.policy().write_behind || binding.cache.has_write_behind_handle.load(Ordering::SeqCst)
}
