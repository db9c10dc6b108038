//! The start of a typed read, up to where it would have to wait.

use std::marker::PhantomData;
use std::sync::Arc;

use super::body_result::NotFound;
use super::return_kind::ReturnKind;
use crate::api::loaded::Loaded;
use crate::api::naming::{Encoded, KeyEncoder, KeyedBy};
use crate::api::tags::Tags;
use crate::entry::key::EncodedKey;
use crate::entry::{AnyValue, Owner, Reader, Rules, RulesId, Value, ValueType};
use crate::instance::Binding;
use crate::manager::CacheManager;
use crate::read;
use crate::read::{Call, OnHit, OnMiss, Request};

/// All that a caller says of a read, other than its key.
pub struct Read<'a, R, T, E> {
    kind: ReturnKind<R, T, E>,
    tags: &'a mut Tags,
    not_found: Option<&'a dyn Fn() -> NotFound<R>>,
    rules: Option<Rules<'a>>,
    /// The type name of a closure in the function, if its key is implicit.
    pub(super) implicit: Option<&'static str>,
}

pub enum Lookup<R> {
    Hit(R),
    Miss(Miss<R>),
}

pub struct Miss<R> {
    /// `None` if the body is to run without the cache.
    pub(super) call: Option<Box<Call>>,
    pub(super) not_found: Option<NotFound<R>>,
}

impl<R> Lookup<R> {
    pub const BYPASS: Self = Self::Miss(Miss {
        call: None,
        not_found: None,
    });
}

impl<R: Loaded<T, Error = E>, T: Value, E> ReturnKind<R, T, E> {
    #[inline]
    pub fn read<'a>(
        self,
        tags: &'a mut Tags,
        implicit: Option<&'static str>,
        not_found: Option<&'a dyn Fn() -> NotFound<R>>,
        rules: Option<Rules<'a>>,
    ) -> Read<'a, R, T, E> {
        Read {
            kind: self,
            tags,
            not_found,
            rules,
            implicit,
        }
    }

    /// The output for an entry's `value`. Only a caller that can express a negative entry gets one.
    #[inline]
    pub(super) fn output(value: Option<&AnyValue>) -> Option<R> {
        match (value, R::ABSENT) {
            (Some(value), _) => Some(R::from_value(value.downcast::<T>()?.clone())),
            (None, Some(absent)) => Some(absent()),
            (None, None) => None,
        }
    }
}

impl<R: Loaded<T, Error = E>, T: Value, E> Read<'_, R, T, E> {
    /// `start` finds the cache, and calls [`Query::start`].
    #[inline]
    pub(crate) fn look_up(
        self,
        key: &dyn AnyKey,
        start: impl FnOnce(&mut Query<'_>, OnHit<'_>) -> Option<Box<Call>>,
    ) -> Lookup<R> {
        let Self {
            kind,
            tags,
            not_found,
            rules,
            ..
        } = self;
        let takes_negative = R::ABSENT.is_some() || not_found.is_some();
        let mut output = None;
        let call = start(
            &mut Query::new::<T>(key, tags, rules, takes_negative, kind.on_miss()),
            &mut |value| {
                output = match (value, not_found) {
                    (None, Some(not_found)) => Some(not_found().error),
                    _ => ReturnKind::<R, T, E>::output(value),
                };
            },
        );
        if let Some(output) = output {
            return Lookup::Hit(output);
        }
        let mut miss = Miss {
            call,
            not_found: None,
        };
        if let Some(call) = &miss.call {
            if R::ERROR.is_some() {
                call.report_if_cannot_fail();
            }
            if let Some(not_found) = not_found {
                miss.not_found.insert(not_found()).cache = Some(Arc::clone(&call.cache));
            }
        }
        Lookup::Miss(miss)
    }
}

/// A key with its type erased.
pub(crate) trait AnyKey {
    /// Encodes it, and adds the tags that its cache's declaration derives from it.
    fn encode(&self, encoder: KeyEncoder<'_>, tags: &mut Tags) -> Encoded;

    fn type_name(&self) -> &'static str;
}

/// A key of the cache that `N` names.
pub(crate) struct TypedKey<'a, N, K: ?Sized>(&'a K, PhantomData<N>);

impl<'a, N, K: ?Sized> TypedKey<'a, N, K> {
    #[inline]
    pub(crate) fn new(key: &'a K) -> Self {
        Self(key, PhantomData)
    }
}

impl<N: KeyedBy<K>, K: ?Sized> AnyKey for TypedKey<'_, N, K> {
    fn encode(&self, encoder: KeyEncoder<'_>, tags: &mut Tags) -> Encoded {
        N::tags(self.0, tags);
        N::encode(self.0, encoder)
    }

    fn type_name(&self) -> &'static str {
        std::any::type_name::<K>()
    }
}

/// A read with its types erased, whose key is yet to be encoded.
pub(crate) struct Query<'a> {
    key: &'a dyn AnyKey,
    tags: &'a mut Tags,
    rules: Option<Rules<'a>>,
    pub(super) reader: Reader,
    on_miss: OnMiss,
}

impl<'a> Query<'a> {
    #[inline]
    pub(crate) fn new<T: Value>(
        key: &'a dyn AnyKey,
        tags: &'a mut Tags,
        rules: Option<Rules<'a>>,
        takes_negative: bool,
        on_miss: OnMiss,
    ) -> Self {
        let reader = Reader {
            value_type: ValueType::of::<T>(),
            takes_negative,
            owner: Owner::ANY,
            rules: None,
        };
        Self {
            key,
            tags,
            rules,
            reader,
            on_miss,
        }
    }

    /// Encodes the key, and goes on as [`read::start`] does. `id` names the rules, if there are any.
    pub(crate) fn start(
        &mut self,
        manager: &CacheManager,
        binding: &Binding,
        id: RulesId,
        on_hit: OnHit<'_>,
    ) -> Option<Box<Call>> {
        self.start_inline(manager, binding, id, on_hit)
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
        id: RulesId,
        on_hit: OnHit<'_>,
    ) -> Option<Box<Call>> {
        let (cache, mut key) = (&binding.cache, EncodedKey::empty());
        let Encoded(written) = self.key.encode(
            KeyEncoder {
                prefix: &cache.prefix,
                empty: &mut key,
            },
            self.tags,
        );
        let tags = written
            .and(self.tags.all())
            .inspect_err(|&error| cache.mistakes.report_unencodable_key(error))
            .ok()?;
        let Self {
            rules,
            mut reader,
            on_miss,
            ..
        } = *self;
        (reader.owner, reader.rules) = (reader.owner.with_order(key.order()), rules.map(|_| id));
        let call = read::start(
            &Request {
                instance: manager.instance(),
                binding,
                key: &key,
                tags,
                reader,
                rules,
                on_miss,
            },
            on_hit,
        )?;
        cache
            .mistakes
            .check_spelling(self.key.type_name(), key.as_str());
        Some(call)
    }
}
