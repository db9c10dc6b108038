//! A typed read of many keys, whose body gives a map.

#![allow(
    missing_docs,
    missing_debug_implementations,
    reason = "only generated code uses these"
)]

use std::hash::Hash;
use std::pin::{Pin, pin};
use std::sync::Arc;

use indexmap::IndexMap;

use super::kind::Kind;
use super::lookup;
use super::lookup::{Begun, Terms};
use super::naming::{Holds, KeyedBy};
use super::tags::Tags;
use super::verdict::Verdict;
use crate::entry::{Entry, Failure, Owner, Value};
use crate::instance::Binding;
use crate::manager::CacheManager;
use crate::read;
use crate::read::{Call, Instead};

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
    cache: Option<(CacheManager, Arc<Binding>)>,
    can_fail: bool,
    ids: IndexMap<I, Freshness<T>, foldhash::fast::RandomState>,
    /// For each key that missed, its call and the position of its id.
    calls: IndexMap<crate::store::Key, (Box<Call>, usize), foldhash::fast::RandomState>,
}

enum Freshness<T> {
    Known(Option<T>),
    Missing,
    /// It goes to the body, and not to the cache.
    Bypassed,
}

impl<R, M, E> Kind<R, M, E> {
    pub(super) fn batch<I, T>(self, cache: Option<(CacheManager, Arc<Binding>)>) -> Batch<I, T> {
        Batch {
            cache,
            can_fail: self.can_fail(),
            ids: IndexMap::default(),
            calls: IndexMap::default(),
        }
    }

    /// Runs the body once, on the ids that neither level has, if there are any.
    pub fn load_batch<I: Clone + Eq + Hash, T: Value, F: Future<Output = R>>(
        self,
        mut batch: Batch<I, T>,
        origin: impl FnOnce(Vec<I>) -> F,
        mut judge: impl FnMut(&mut Verdict<'_, T, E>),
    ) -> Pin<Box<impl Future<Output = R>>>
    where
        M: Map<I, T>,
    {
        Box::pin(async move {
            let (calls, positions): (Vec<_>, Vec<_>) = batch.calls.drain(..).map(|it| it.1).unzip();
            let resolved = read::resolve_all(calls).await;
            for (call, entry) in resolved.served {
                batch.know(positions[call], &entry);
            }
            let (mut load, loading) =
                resolved
                    .missing
                    .map_or((None, Vec::new()), |(load, calls)| {
                        (
                            Some(load),
                            calls.into_iter().map(|call| positions[call]).collect(),
                        )
                    });
            let unknown = batch.unknown();
            if unknown.is_empty() {
                return self.gather(batch);
            }
            // A stale value can stand in for the body only if no id goes to it past the cache.
            let covered = unknown.len() == loading.len();

            let mut body = pin!(origin(unknown));
            let output = loop {
                let Some(running) = &mut load else {
                    break body.await;
                };
                match running.run(body.as_mut()).await {
                    Ok(output) => break output,
                    Err(Instead::Entries(entries)) if covered => {
                        return self.stand_in(batch, &loading, &entries);
                    }
                    Err(Instead::Entries(_)) => {}
                    Err(Instead::Error(error)) => {
                        if let Some(output) = self.fail(error) {
                            return output;
                        }
                    }
                }
                load = None;
            };

            let failure = (self.split)(&output).err().map(|error| {
                let mut verdict = Verdict::new(Err(error));
                judge(&mut verdict);
                verdict.failure()
            });
            match (self.take)(output) {
                Ok(map) => batch.learn(map.into_iter().flatten()),
                Err(error) => {
                    let Some(load) = load else { return error };
                    let stale = load.fail(failure.unwrap_or(Failure::Fault)).await;
                    return match stale.filter(|_| covered) {
                        Some(entries) => self.stand_in(batch, &loading, &entries),
                        None => error,
                    };
                }
            }
            if let (Some(load), Some((_, binding))) = (load, batch.cache.take()) {
                let answers = loading.iter().filter_map(|&position| {
                    let mut verdict = Verdict::new(Ok(batch.ids[position].value()));
                    judge(&mut verdict);
                    verdict.into_answer(&binding).ok()
                });
                let finish = load.finish(answers.collect());
                finish.await;
            }
            self.gather(batch)
        })
    }

    fn stand_in<I, T: Value>(
        self,
        mut batch: Batch<I, T>,
        positions: &[usize],
        entries: &[Arc<Entry>],
    ) -> R
    where
        M: Map<I, T>,
    {
        for (&position, entry) in positions.iter().zip(entries) {
            batch.know(position, entry);
        }
        self.gather(batch)
    }

    fn gather<I, T>(self, batch: Batch<I, T>) -> R
    where
        M: Map<I, T>,
    {
        let present = batch
            .ids
            .into_iter()
            .filter_map(|(id, freshness)| match freshness {
                Freshness::Known(value) => Some((id, value?)),
                Freshness::Missing | Freshness::Bypassed => None,
            });
        (self.present)(present.collect())
    }
}

impl<I: Clone + Eq + Hash, T: Value> Batch<I, T> {
    pub fn add<N: KeyedBy<K> + Holds<T>, K: ?Sized>(
        &mut self,
        id: &I,
        _cache: N,
        key: &K,
        tags: &mut Tags,
    ) {
        self.add_as::<N, K>(id, key, tags);
    }

    pub(super) fn add_as<N: KeyedBy<K>, K: ?Sized>(&mut self, id: &I, key: &K, tags: &mut Tags) {
        if self.ids.contains_key(id) {
            return;
        }
        let terms = Terms {
            takes_absent: true,
            can_fail: self.can_fail,
            owner: Owner::ANY,
        };
        let begin = |(manager, binding): &(_, _)| {
            lookup::begin::<N, K, T>(manager, binding, key, tags, terms)
        };
        let freshness = match self.cache.as_ref().map_or(Begun::Bypass, begin) {
            Begun::Known(value) => Freshness::Known(value),
            // Two ids with one key would make the batch wait for itself.
            Begun::Miss(call) if !self.calls.contains_key(call.key()) => {
                self.calls
                    .insert(call.key().clone(), (call, self.ids.len()));
                Freshness::Missing
            }
            Begun::Miss(_) | Begun::Bypass => Freshness::Bypassed,
        };
        self.ids.insert(id.clone(), freshness);
    }

    fn unknown(&self) -> Vec<I> {
        let unknown = self
            .ids
            .iter()
            .filter(|(_, it)| !matches!(it, Freshness::Known(_)));
        unknown.map(|(id, _)| id.clone()).collect()
    }

    /// Ids that were not asked for are left out, as they would be on a hit.
    fn learn(&mut self, loaded: impl Iterator<Item = (I, T)>) {
        for (id, value) in loaded {
            if let Some(freshness @ (Freshness::Missing | Freshness::Bypassed)) =
                self.ids.get_mut(&id)
            {
                *freshness = Freshness::Known(Some(value));
            }
        }
    }
}

impl<I, T: Value> Batch<I, T> {
    fn know(&mut self, position: usize, entry: &Entry) {
        self.ids[position] = Freshness::Known(entry.value().cloned());
    }
}

impl<T> Freshness<T> {
    fn value(&self) -> Option<&T> {
        match self {
            Self::Known(value) => value.as_ref(),
            Self::Missing | Self::Bypassed => None,
        }
    }
}

/// The missing ids, in the kind of collection that the function takes.
pub fn collect_like<C: FromIterator<I>, I>(_all: C, missing: Vec<I>) -> C {
    missing.into_iter().collect()
}
