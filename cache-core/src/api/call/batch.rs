//! A typed read of many keys, whose body gives a map.

use std::future::poll_fn;
use std::hash::Hash;
use std::marker::PhantomData;
use std::mem::take;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Poll, ready};

use indexmap::IndexMap;

use super::body_result::{BodyResult, erase_rules};
use super::lookup::{AnyKey, Read, TypedKey};
use super::return_kind::ReturnKind;
use crate::api::loaded::Loaded;
use crate::api::naming::{Holds, KeyedBy};
use crate::api::probes::Has;
use crate::api::tags::Tags;
use crate::context::Context;
use crate::entry::key::ShowParts;
use crate::entry::{
    Answer, AnyValue, Failure, Inspected, Required, Rules, RulesId, Value, ValueType,
};
use crate::instance::Binding;
use crate::manager::CacheManager;
use crate::read;
use crate::read::{Call, OnMiss};
use crate::runtime::Opaque;
use crate::store::Key;

#[diagnostic::on_unimplemented(
    message = "a batch must return a map from its ids to values, and `{Self}` is none",
    note = "return a `HashMap` or a `BTreeMap`, or a `Result` of one"
)]
pub trait Map<I, T>: IntoIterator<Item = (I, T)> + FromIterator<(I, T)> {}

#[diagnostic::do_not_recommend]
impl<I, T, M: IntoIterator<Item = (I, T)> + FromIterator<(I, T)>> Map<I, T> for M {}

/// The ids of one batch, and what is known of each so far.
pub struct Batch<I, T> {
    /// `None` if the body is to run without the cache.
    cache: Opaque<Option<(CacheManager, Arc<Binding>)>>,
    on_miss: OnMiss,
    rules_id: RulesId,
    function: &'static str,
    ids: IndexMap<I, IdState<T>, foldhash::fast::RandomState>,
    /// The ids that L1 could not answer. The index of each call is the position of its id.
    calls: Opaque<foldhash::HashMap<Key, Box<Call>>>,
    /// The rows that the body gave under ids that it was not asked for.
    strays: Vec<(I, T)>,
}

/// The value for an id that the body left out, but may have answered in another spelling. It is not
/// stored, and no reader takes its type, so a call that waited for it makes a load of its own.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct Unanswered;

enum IdState<T> {
    /// `None` if there is no such thing.
    Known(Option<T>),
    /// The read path is looking for it.
    Reading,
    /// It has missed, or it bypasses the cache.
    ForBody,
}

impl<R: Loaded<M, Error = E>, M, E> ReturnKind<R, M, E> {
    /// [`Self::rules`] for the values in the map.
    pub fn batch_rules<I, T: 'static>(
        self,
        apply: impl Fn(&mut BodyResult<'_, T, ()>),
    ) -> impl Fn(Inspected<'_>) -> Option<Required>
    where
        M: Map<I, T>,
    {
        erase_rules(apply)
    }

    #[must_use]
    pub fn batch_traits<I, T>(self) -> Has<T>
    where
        M: Map<I, T>,
    {
        Has::NEW
    }

    /// Runs the body once, on the ids that neither level has, if there are any.
    pub fn load_batch<I: Clone + Eq + Hash, T: Value, F: Future<Output = R>>(
        self,
        mut batch: Batch<I, T>,
        rules: impl Fn(Inspected<'_>) -> Option<Required>,
        start_body: impl FnOnce(Vec<I>) -> F,
        mut describe: impl FnMut(&mut BodyResult<'_, T, E>),
    ) -> (PhantomData<F>, Pin<Box<impl Future<Output = R>>>)
    where
        M: Map<I, T>,
    {
        let load = Box::pin(async move {
            let (mut start_body, mut body, mut failure) = (Some(start_body), None, None);
            let mut poll_body =
                |task: &mut std::task::Context<'_>, batch: &mut Batch<I, T>, missing: &[usize]| {
                    if let Some(start_body) = start_body.take() {
                        body = Some(Box::pin(start_body(batch.ids_for_body(missing))));
                    }
                    body.as_mut()
                        .map_or(Poll::Pending, |body| body.as_mut().poll(task))
                };

            if !batch.calls.is_empty() {
                let calls = take(&mut *batch.calls)
                    .into_values()
                    .map(|it| *it)
                    .collect();
                let mut driver = Opaque::new(read::drive_batch(calls));
                let reply = poll_fn(|task| {
                    driver.poll(task, &rules, &mut |task, missing| {
                        Poll::Ready(
                            match R::into_value(ready!(poll_body(task, &mut batch, missing))) {
                                Ok(map) => {
                                    batch.add_loaded(map.into_iter().flatten());
                                    missing
                                        .iter()
                                        .map(|&at| match batch.value(at) {
                                            None if !batch.strays.is_empty() => Ok(unanswered()),
                                            value => answer(Ok(value), &mut describe),
                                        })
                                        .collect()
                                }
                                // `describe` may take the error for "not found", but it names no one id.
                                Err(error) => {
                                    let result = R::as_result(failure.insert(error)).map(|_| None);
                                    Err(answer(result, &mut describe)
                                        .err()
                                        .unwrap_or(Failure::Fault))
                                }
                            },
                        )
                    })
                })
                .await;
                for (at, entry) in reply.entries {
                    batch.ids[at] = IdState::Known(cloned(entry.value.as_ref()));
                }
                if let Some(output) = reply.error.and_then(|error| self.fail(&error)) {
                    return output;
                }
            }

            // What is still unknown has failed to load, or bypasses the cache.
            let unknown: Vec<_> = (0..batch.ids.len())
                .filter(|&at| !matches!(batch.ids[at], IdState::Known(_)))
                .collect();
            if !unknown.is_empty() {
                if let Some(error) = failure {
                    return error;
                }
                match R::into_value(poll_fn(|task| poll_body(task, &mut batch, &unknown)).await) {
                    Ok(map) => batch.add_loaded(map.into_iter().flatten()),
                    Err(error) => return error,
                }
            }
            if !batch.strays.is_empty() {
                // No entry stands for those rows, so no invalidation would tell of a change to them.
                Context::current().note_unfollowable_read();
            }
            R::from_value(batch.into_map())
        });
        (PhantomData, load)
    }
}

fn unanswered() -> Answer {
    Answer {
        storable: false,
        ..Answer::new(Some(AnyValue::new(Unanswered)))
    }
}

fn answer<T: Value, E>(
    result: Result<Option<&T>, &E>,
    describe: &mut impl FnMut(&mut BodyResult<'_, T, E>),
) -> Result<Answer, Failure> {
    let mut result = BodyResult::new(result);
    describe(&mut result);
    result.answer()
}

impl<I, T> Batch<I, T> {
    pub(crate) fn new<R: Loaded<M, Error = E>, M, E>(
        kind: ReturnKind<R, M, E>,
        cache: Option<(CacheManager, Arc<Binding>)>,
        (rules_id, function): (RulesId, &'static str),
    ) -> Self {
        Self {
            cache: Opaque::new(cache),
            on_miss: kind.on_miss(),
            rules_id,
            function,
            ids: IndexMap::default(),
            calls: Opaque::new(foldhash::HashMap::default()),
            strays: Vec::new(),
        }
    }
}

impl<I: Clone + Eq + Hash, T: Value> Batch<I, T> {
    pub fn add<N: KeyedBy<K> + Holds<T>, K: ?Sized>(
        &mut self,
        id: &I,
        _cache: N,
        key: &K,
        show: ShowParts<K>,
        tags: &mut Tags,
        rules: Option<Rules<'_>>,
    ) {
        self.add_key(id, &TypedKey::<N, K>::new(key, show), tags, rules);
    }

    pub(crate) fn add_key(
        &mut self,
        id: &I,
        key: &dyn AnyKey,
        tags: &mut Tags,
        rules: Option<Rules<'_>>,
    ) {
        if self.ids.contains_key(id) {
            return;
        }
        let (mut state, mut read) = (
            IdState::ForBody,
            Read::new(
                ValueType::of::<T>(),
                tags,
                rules.map(|it| it as _),
                true,
                self.on_miss,
            ),
        );
        read.function = self.function;
        if let Some((manager, binding)) = &*self.cache
            && let Some(mut call) = read.start(
                manager,
                binding,
                key,
                self.rules_id,
                &mut |value: Option<&AnyValue>| {
                    state = IdState::Known(cloned(value));
                },
            )
        {
            // Two ids with one key would make the batch wait for itself.
            if !self.calls.contains_key(&call.key) && !call.is_part_of_own_load() {
                (call.index, state) = (self.ids.len(), IdState::Reading);
                self.calls.insert(call.key.clone(), call);
            } else if let Some(entry) = call.audited_hit() {
                state = IdState::Known(cloned(entry.value.as_ref()));
            }
        }
        if matches!(state, IdState::ForBody) {
            Context::current().note_unfollowable_read();
        }
        self.ids.insert(id.clone(), state);
    }

    /// The ids at the positions `missing` and those that bypass the cache, in the caller's order.
    fn ids_for_body(&mut self, missing: &[usize]) -> Vec<I> {
        for &at in missing {
            self.ids[at] = IdState::ForBody;
        }
        let for_body = self
            .ids
            .iter()
            .filter(|(_, state)| matches!(state, IdState::ForBody));
        for_body.map(|(id, _)| id.clone()).collect()
    }

    fn add_loaded(&mut self, loaded: impl Iterator<Item = (I, T)>) {
        for (id, value) in loaded {
            if let Some(state @ IdState::ForBody) = self.ids.get_mut(&id) {
                *state = IdState::Known(Some(value));
            } else {
                self.strays.push((id, value));
            }
        }
        let left_out = self
            .ids
            .values_mut()
            .filter(|state| matches!(state, IdState::ForBody));
        left_out.for_each(|state| *state = IdState::Known(None));
    }

    fn value(&self, at: usize) -> Option<&T> {
        match &self.ids[at] {
            IdState::Known(value) => value.as_ref(),
            IdState::Reading | IdState::ForBody => None,
        }
    }

    fn into_map<M: Map<I, T>>(self) -> M {
        let present = |(id, state)| match state {
            IdState::Known(value) => Some((id, value?)),
            IdState::Reading | IdState::ForBody => None,
        };
        self.ids
            .into_iter()
            .filter_map(present)
            .chain(self.strays)
            .collect()
    }
}

fn cloned<T: Value>(value: Option<&AnyValue>) -> Option<T> {
    value?.downcast().cloned()
}

/// The missing ids, in the kind of collection that the function takes.
pub fn collect_like<C: FromIterator<I>, I>(_all: C, missing: Vec<I>) -> C {
    missing.into_iter().collect()
}
