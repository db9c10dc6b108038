//! The typed puts and evicts of one function. Those on one manager become one write.

#![allow(
    missing_docs,
    missing_debug_implementations,
    clippy::unused_self,
    reason = "only generated code uses these"
)]

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use super::kind::Kind;
use super::manner::EvictMode;
use super::naming;
use super::naming::KeyedBy;
use super::tags::Tags;
use super::verdict::Verdict;
use crate::entry::Value;
use crate::entry::key::EncodedKey;
use crate::instance::Binding;
use crate::instance::publish::Delivery;
use crate::manager::CacheManager;
use crate::store::Target;
use crate::write;
use crate::write::{PutId, When, Write, Writing};

#[derive(Default)]
pub struct Writes(Vec<(CacheManager, Write)>);

/// One attribute's part in [`Writes`].
pub struct Effect {
    write: usize,
    /// `None` for an evict of tags alone.
    binding: Option<Arc<Binding>>,
    when: When,
    manner: EvictMode,
    put: Option<PutId>,
    /// The key that the result has named.
    late_key: Option<Box<EncodedKey>>,
}

/// The writes of a function whose body has ended.
pub struct Ending {
    writings: Vec<Writing>,
    how: write::Ending,
}

impl Writes {
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    pub(super) fn effect(
        &mut self,
        manager: &CacheManager,
        binding: Option<Arc<Binding>>,
    ) -> Effect {
        let write = self
            .0
            .iter()
            .position(|(own, _)| own.is(manager))
            .unwrap_or_else(|| {
                self.0.push((manager.clone(), Write::new(manager)));
                self.0.len() - 1
            });
        Effect {
            write,
            binding,
            when: When::After,
            manner: EvictMode::Evict,
            put: None,
            late_key: None,
        }
    }

    pub fn put<N: KeyedBy<K>, K: ?Sized>(
        &mut self,
        effect: &mut Effect,
        _cache: N,
        key: &K,
        tags: &mut Tags,
    ) {
        self.put_as::<N, K>(effect, key, tags);
    }

    pub(super) fn put_as<N: KeyedBy<K>, K: ?Sized>(
        &mut self,
        effect: &mut Effect,
        key: &K,
        tags: &mut Tags,
    ) {
        N::tags(key, tags);
        if let Some(key) = effect.encode::<N, K>(key) {
            self.plan_put(effect, Some(&key), tags);
        }
    }

    pub fn put_unkeyed(&mut self, effect: &mut Effect, tags: &Tags) {
        self.plan_put(effect, None, tags);
    }

    pub fn evict_key<N: KeyedBy<K>, K: ?Sized>(&mut self, effect: &Effect, _cache: N, key: &K) {
        if let Some(key) = effect.encode::<N, K>(key) {
            self.invalidate(effect, key.target());
        }
    }

    pub fn evict_all(&mut self, effect: &Effect) {
        if let Some(binding) = &effect.binding {
            self.invalidate(effect, binding.cache_target());
        }
    }

    pub fn evict_tags(&mut self, effect: &Effect, tags: &Tags) {
        tags.targets()
            .for_each(|target| self.invalidate(effect, target));
    }

    /// Runs the body between the two halves of each write. It is boxed, so that the caller's future
    /// does not grow by it.
    pub fn around<F: Future>(
        self,
        origin: impl FnOnce() -> F,
        judge: impl FnOnce(&F::Output, &mut Ending),
    ) -> Pin<Box<impl Future<Output = (F::Output, Delivery)>>> {
        Box::pin(async move {
            let mut ending = Ending {
                writings: Vec::new(),
                how: write::Ending::Succeeded,
            };
            for (_, write) in self.0 {
                ending.writings.push(write.start().await);
            }
            let output = Writing::run_all(&ending.writings, pin!(origin())).await;
            judge(&output, &mut ending);
            let finishes: Vec<_> = ending
                .writings
                .into_iter()
                .map(|it| it.finish(ending.how))
                .collect();
            let deliveries = futures_util::future::join_all(finishes).await;
            (
                output,
                deliveries
                    .into_iter()
                    .reduce(Delivery::or_worse)
                    .unwrap_or(Delivery::Applied),
            )
        })
    }

    pub(super) fn invalidate(&mut self, effect: &Effect, target: Target) {
        self.0[effect.write]
            .1
            .invalidate(effect.manner.at(target), effect.when);
    }

    fn plan_put(&mut self, effect: &mut Effect, key: Option<&EncodedKey>, tags: &Tags) {
        let Some(binding) = &effect.binding else {
            return;
        };
        match tags.all() {
            Ok(tags) => effect.put = Some(self.0[effect.write].1.put(binding, key, tags)),
            Err(error) => {
                binding.report_key(error);
                if let Some(key) = key {
                    self.invalidate(effect, key.target());
                }
            }
        }
    }
}

impl Effect {
    pub fn before(&mut self) {
        self.when = When::BeforeAndAfter;
    }

    pub fn soft(&mut self) {
        self.manner.soften();
    }

    pub fn hold_off(&mut self, span: Duration) {
        self.manner = EvictMode::HoldOff(span);
    }

    pub fn evict_at<N: KeyedBy<K>, K: ?Sized>(&mut self, _cache: N, key: &K) {
        self.late_key = self.encode::<N, K>(key).map(Box::new);
    }

    pub fn put_at<N: KeyedBy<K>, K: ?Sized>(&mut self, _cache: N, key: &K, tags: &mut Tags) {
        self.put_at_as::<N, K>(key, tags);
    }

    pub(super) fn put_at_as<N: KeyedBy<K>, K: ?Sized>(&mut self, key: &K, tags: &mut Tags) {
        N::tags(key, tags);
        self.late_key = self.encode::<N, K>(key).map(Box::new);
    }

    fn encode<N: KeyedBy<K>, K: ?Sized>(&self, key: &K) -> Option<EncodedKey> {
        naming::encode::<N, K>(self.binding.as_ref()?, key)
    }
}

impl Ending {
    pub fn evict<T, E>(&mut self, effect: Effect, verdict: Verdict<'_, T, E>) {
        let (
            Effect {
                write,
                manner,
                late_key,
                ..
            },
            Verdict { result, tags, .. },
        ) = (effect, verdict);
        if result.is_err() {
            self.how = write::Ending::Failed;
        }
        for target in tags.targets().chain(late_key.map(|key| key.target())) {
            self.writings[write].invalidate(manner.at(target));
        }
    }

    pub fn put<T: Value, E>(&mut self, effect: Effect, verdict: Verdict<'_, T, E>) {
        let (Some(put), Some(binding)) = (effect.put, &effect.binding) else {
            return self.evict(effect, Verdict::<T, E>::new(verdict.result));
        };
        match verdict.into_answer(binding) {
            Ok(answer) => {
                self.writings[effect.write].answer(put, effect.late_key.as_deref(), answer);
            }
            Err(_) => self.how = write::Ending::Failed,
        }
    }
}

impl<R, T: Value, E> Kind<R, T, E> {
    /// `Ending::put`, at a place where an error can point at the return type.
    pub fn put(self, ending: &mut Ending, effect: Effect, verdict: Verdict<'_, T, E>) {
        ending.put(effect, verdict);
    }
}
