//! The typed puts and evicts of one function. Those on one manager become one write.

use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll, ready};
use std::time::Duration;

use super::body_result::BodyResult;
use super::return_kind::ReturnKind;
use crate::api::evict_mode::EvictMode;
use crate::api::naming::{KeyedBy, encode_for_entry, encode_targets};
use crate::api::tags::Tags;
use crate::entry::key::{EncodedKey, ShowParts, has_fields};
use crate::entry::{Answer, DeclaredRules, Failure, Owner, Value};
use crate::instance::{Binding, Delivery};
use crate::manager::CacheManager;
use crate::runtime::{Opaque, OpaqueArc};
use crate::store::Target;
use crate::write;
use crate::write::{PutId, When, WriteDriver, WriteOutcome, WritePlan};

/// A plan for each manager that the function writes to.
#[derive(Default)]
pub struct Writes(Vec<WritePlan>);

/// One put or evict: an attribute's part in [`Writes`].
pub struct Mutation {
    /// The position of its plan.
    plan: usize,
    /// `None` for an evict of tags alone.
    binding: Option<OpaqueArc<Binding>>,
    when: When,
    mode: EvictMode,
    put: Option<PutId>,
    /// The key that the result has named.
    late_key: Option<Box<EncodedKey>>,
    /// What the result has named, and is to be evicted.
    late_targets: Vec<Target>,
    declared: Option<DeclaredRules>,
    /// The names of the arguments, if they are the key and could change places without a trace in it.
    pub(super) key_names: &'static str,
    key_has_fields: bool,
}

impl Writes {
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    pub(crate) fn of(plan: WritePlan) -> Self {
        Self(vec![plan])
    }

    pub(crate) fn add(
        &mut self,
        manager: &CacheManager,
        binding: Option<Arc<Binding>>,
    ) -> Mutation {
        let instance = manager.instance();
        let plan = self
            .0
            .iter()
            .position(|it| it.is_for(instance))
            .unwrap_or_else(|| {
                self.0.reserve_exact(1);
                self.0.push(WritePlan::new(instance));
                self.0.len() - 1
            });
        Mutation {
            plan,
            binding: binding.map(OpaqueArc::from),
            when: When::After,
            mode: EvictMode::Evict,
            put: None,
            late_key: None,
            late_targets: Vec::new(),
            declared: None,
            key_names: "",
            key_has_fields: false,
        }
    }

    pub fn put<N: KeyedBy<K>, K: ?Sized>(
        &mut self,
        put: &mut Mutation,
        _cache: N,
        key: &K,
        show: ShowParts<K>,
        tags: &mut Tags,
    ) {
        self.put_as::<N, K>(put, key, show, tags);
    }

    pub(crate) fn put_as<N: KeyedBy<K>, K: ?Sized>(
        &mut self,
        put: &mut Mutation,
        key: &K,
        show: ShowParts<K>,
        tags: &mut Tags,
    ) {
        N::tags(key, tags);
        put.declared = N::rules(key);
        match put.encode::<N, K>(key, show) {
            Ok(key) => {
                put.key_has_fields = has_fields(key.as_str());
                self.plan_put(put, Some(&key), tags);
            }
            Err(targets) => self.invalidate(put, targets),
        }
    }

    pub(super) fn note_connection(&mut self, mutation: &Mutation) {
        self.0[mutation.plan].note_connection();
    }

    pub fn put_unkeyed(&mut self, put: &mut Mutation, tags: &Tags) {
        self.plan_put(put, None, tags);
    }

    pub fn evict_key<N: KeyedBy<K>, K: ?Sized>(
        &mut self,
        evict: &mut Mutation,
        _cache: N,
        key: &K,
    ) {
        let targets = evict.targets::<N, K>(key);
        evict.key_has_fields =
            matches!(targets.first(), Some(Target::Key(it)) if has_fields(it.as_str()));
        self.invalidate(evict, targets);
    }

    pub fn evict_all(&mut self, evict: &Mutation) {
        self.invalidate(evict, evict.binding.as_ref().map(|it| it.cache.target()));
    }

    /// For a write whose key is all its arguments. If no read has a key like it, the entry
    /// that it means cannot be named, so the whole cache goes.
    pub fn clear_unless_read_with(&mut self, write: &Mutation, parts: usize, types: &str) {
        let binding = write.binding.as_ref();
        if binding.is_some_and(|it| {
            it.cache
                .mistakes
                .is_misfit_write(parts, types, write.key_has_fields)
        }) {
            self.evict_all(write);
        }
    }

    pub fn evict_tags(&mut self, evict: &Mutation, tags: &Tags) {
        self.invalidate(evict, tags.targets());
    }

    /// Runs `body` inside the writes. [`ReturnKind::load`] explains the `PhantomData`.
    pub fn around<F: Future, D: FnOnce(&F::Output, &mut AfterBody)>(
        self,
        body: F,
        describe: D,
    ) -> (PhantomData<F>, WriteFuture<F::Output, F, D>) {
        let state = WriteState {
            write: RunningWrite::new(self),
            describe: Some(describe),
            output: None,
        };
        (
            PhantomData,
            WriteFuture {
                body: Box::pin(body),
                state: Box::new(state),
            },
        )
    }

    fn invalidate(&mut self, evict: &Mutation, targets: impl IntoIterator<Item = Target>) {
        for target in targets {
            self.0[evict.plan].invalidate(evict.mode.at(target), evict.when);
        }
    }

    fn plan_put(&mut self, put: &mut Mutation, key: Option<&EncodedKey>, tags: &Tags) {
        match (&put.binding, tags.all()) {
            (Some(binding), Ok(tags)) => {
                put.put =
                    Some(self.0[put.plan].put(binding, key, tags, Owner::of_put(put.key_names)));
            }
            (Some(binding), Err(error)) => {
                binding.cache.mistakes.report_unencodable_key(error);
                self.invalidate(put, key.map(target));
            }
            (None, _) => {}
        }
    }
}

impl Mutation {
    pub fn before(&mut self) {
        self.when = When::BeforeAndAfter;
    }

    pub fn soft(&mut self) {
        self.mode.soften();
    }

    pub fn hold_off(&mut self, span: Duration) {
        self.mode = EvictMode::HoldOff(span);
    }

    pub fn evict_at<N: KeyedBy<K>, K: ?Sized>(&mut self, _cache: N, key: &K) {
        self.late_targets = self.targets::<N, K>(key);
    }

    pub fn put_at<N: KeyedBy<K>, K: ?Sized>(
        &mut self,
        _cache: N,
        key: &K,
        show: ShowParts<K>,
        tags: &mut Tags,
    ) {
        self.put_at_as::<N, K>(key, show, tags);
    }

    pub(crate) fn put_at_as<N: KeyedBy<K>, K: ?Sized>(
        &mut self,
        key: &K,
        show: ShowParts<K>,
        tags: &mut Tags,
    ) {
        N::tags(key, tags);
        self.declared = N::rules(key);
        match self.encode::<N, K>(key, show) {
            Ok(key) => self.late_key = Some(Box::new(key)),
            Err(targets) => self.late_targets = targets,
        }
    }

    fn encode<N: KeyedBy<K>, K: ?Sized>(
        &self,
        key: &K,
        show: ShowParts<K>,
    ) -> Result<EncodedKey, Vec<Target>> {
        encode_for_entry::<N, K>(self.binding.as_ref().ok_or_else(Vec::new)?, key, show)
    }

    fn targets<N: KeyedBy<K>, K: ?Sized>(&self, key: &K) -> Vec<Target> {
        let binding = self.binding.as_ref();
        binding.map_or_else(Vec::new, |it| encode_targets::<N, K>(it, key))
    }
}

fn target(key: &EncodedKey) -> Target {
    Target::Key(key.to_key())
}

/// Takes what the body's result adds to each [`Mutation`].
pub struct AfterBody(pub(crate) WriteOutcome);

impl AfterBody {
    pub fn evict<T, E>(&mut self, evict: Mutation, result: &BodyResult<'_, T, E>) {
        self.0.failed |= result.result.is_err();
        self.invalidate(evict, &result.options.tags);
    }

    fn invalidate(
        &mut self,
        Mutation {
            plan,
            mode,
            late_key,
            late_targets,
            ..
        }: Mutation,
        tags: &Tags,
    ) {
        let targets = tags
            .targets()
            .chain(late_key.as_deref().map(target))
            .chain(late_targets);
        self.0
            .invalidations
            .extend(targets.map(|target| (plan, mode.at(target))));
    }

    fn put(&mut self, put: Mutation, answer: Result<Answer, Failure>) {
        match (put.put, answer) {
            (_, Err(_)) => self.0.failed = true,
            (Some(id), Ok(mut answer)) => {
                if let Some(declared) = &put.declared {
                    declared.apply_to(&mut answer);
                }
                let evicts = put
                    .late_targets
                    .into_iter()
                    .map(|it| (put.plan, put.mode.at(it)));
                self.0.invalidations.extend(evicts);
                self.0.answers.push((put.plan, id, put.late_key, answer));
            }
            // One of its tags would not encode.
            (None, Ok(_)) => self.invalidate(put, &Tags::new()),
        }
    }
}

impl<R, T: Value, E> ReturnKind<R, T, E> {
    /// It is a method of the kind so that a compile error can point at the return type.
    pub fn put(self, after: &mut AfterBody, put: Mutation, result: &BodyResult<'_, T, E>) {
        after.put(put, result.answer());
    }
}

/// A future that lends the caller's body to the write path.
pub struct WriteFuture<R, F, D> {
    /// It comes first, so that a cancelled body is gone before its keys are evicted.
    body: Pin<Box<F>>,
    state: Box<WriteState<R, D>>,
}

struct WriteState<R, D> {
    write: RunningWrite,
    /// Applies the user's closures to the body's result.
    describe: Option<D>,
    output: Option<R>,
}

impl<R, F: Future<Output = R>, D: FnOnce(&R, &mut AfterBody)> Future for WriteFuture<R, F, D> {
    type Output = R;

    fn poll(self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<R> {
        let Self { body, state } = self.get_mut();
        let WriteState {
            write,
            describe,
            output,
        } = &mut **state;
        ready!(write.poll(task, &mut |task, after| {
            let output = output.insert(ready!(body.as_mut().poll(task)));
            if let Some(describe) = describe.take() {
                describe(output, after);
            }
            Poll::Ready(())
        }));
        output.take().map_or(Poll::Pending, Poll::Ready)
    }
}

/// The part of an [`WriteFuture`] that is not generic.
struct RunningWrite(Opaque<WriteDriver>);

impl RunningWrite {
    fn new(writes: Writes) -> Self {
        Self(Opaque::new(write::drive(writes.0)))
    }

    fn poll(
        &mut self,
        task: &mut task::Context<'_>,
        poll_body: &mut dyn FnMut(&mut task::Context<'_>, &mut AfterBody) -> Poll<()>,
    ) -> Poll<Delivery> {
        self.0.poll(task, &mut |task, ()| {
            let mut after = AfterBody(WriteOutcome::default());
            poll_body(task, &mut after).map(|()| after.0)
        })
    }
}
