//! The write path: claims before the body; after it L2, then L1, then the leases.
//!
//! All the effects of one function travel as one [`Write`], so the fleet sees them together.

mod put;

use std::pin::{Pin, pin};
use std::sync::Arc;

use foldhash::HashMap;
use futures_util::future::{BoxFuture, join_all};
use parking_lot::Mutex;

use self::put::PendingPut;
use crate::attention::Attention;
use crate::binding::Binding;
use crate::clock::Tick;
use crate::context::{Body, Context, Frame};
use crate::deliver::{self, Delivery};
use crate::draft::Provenance;
use crate::entry::Owner;
use crate::instance::Instance;
use crate::key::Encoded;
use crate::link::Budget;
use crate::local::{Author, Mark};
use crate::manager::CacheManager;
use crate::outcome::Answer;
use crate::store::{Invalidation, Key, Target};

/// When to invalidate, relative to the body.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum When {
    After,
    BeforeAndAfter,
}

/// How the body ended, if it was neither cancelled nor panicked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Succeeded,
    Failed,
}

#[derive(Clone, Copy)]
pub(crate) struct PutId(usize);

/// The effects of a function that has not begun.
pub(crate) struct Write {
    instance: Arc<Instance>,
    early: Vec<Invalidation>,
    invalidations: Vec<Invalidation>,
    puts: Vec<PendingPut>,
}

impl Write {
    pub(crate) fn new(manager: &CacheManager) -> Self {
        Self {
            instance: Arc::clone(manager.instance()),
            early: Vec::new(),
            invalidations: Vec::new(),
            puts: Vec::new(),
        }
    }

    pub(crate) fn invalidate(&mut self, invalidation: Invalidation, when: When) {
        if when == When::BeforeAndAfter {
            self.early.push(invalidation.clone());
        }
        self.invalidations.push(invalidation);
    }

    /// Without a `key`, the put takes it from the result.
    pub(crate) fn put(
        &mut self,
        binding: &Binding,
        key: Option<&Encoded>,
        tags: &[Encoded],
    ) -> PutId {
        let key = key.map(|key| Key::new(key.as_str()));
        self.puts.push(PendingPut::new(binding, key, tags));
        PutId(self.puts.len() - 1)
    }

    /// Does what comes before the body.
    pub(crate) fn start(self) -> BoxFuture<'static, Writing> {
        Box::pin(self.prepare(true))
    }

    /// A write with no body to guard, so its puts take no claim: the last to arrive wins.
    pub(crate) fn apply(self, answers: Vec<(PutId, Answer)>) -> BoxFuture<'static, Delivery> {
        Box::pin(async move {
            let mut writing = self.prepare(false).await;
            for (put, answer) in answers {
                writing.answer(put, None, answer);
            }
            writing.conclude(Ending::Succeeded).await
        })
    }

    async fn prepare(self, has_body: bool) -> Writing {
        let Self {
            instance,
            early,
            invalidations,
            puts,
        } = self;
        let began = instance.clock.event();
        let mut writing = Writing {
            author: Author::Write(began),
            mark: instance.local.journal.mark(),
            frame: frame(&instance, false),
            attention: Arc::default(),
            budget: instance.budget(),
            began,
            unsure: has_body,
            instance,
            invalidations,
            puts,
        };
        let Writing {
            instance,
            author,
            budget,
            puts,
            attention,
            ..
        } = &mut writing;
        if !early.is_empty() {
            deliver::send(instance, early, Vec::new(), *author, budget).await;
        }
        let mark = instance.local.journal.mark();
        let shared = &*budget;
        let prepare = puts
            .iter_mut()
            .map(|put| put.prepare(instance, attention, has_body, shared.clone()));
        let left = attention.attend(pin!(join_all(prepare))).await;
        *budget = left.into_iter().fold(budget.clone(), Budget::min);

        writing.frame = frame(instance, puts.iter().any(PendingPut::is_bound_for_l2));
        writing.mark = mark;
        writing
    }
}

fn frame(instance: &Instance, claimed: bool) -> Arc<Frame> {
    let body = Body::Write(Mutex::default());
    Frame::new(
        &Context::current(),
        instance.id,
        body,
        instance.clock.event(),
        claimed,
    )
}

/// Adds an invalidation to the write whose body the caller is in. Outside of one, it applies here at
/// once, and the worker takes it to the store.
pub(crate) fn invalidate_after(manager: &CacheManager, invalidation: Invalidation) {
    let (instance, context) = (manager.instance(), Context::current());
    let named = context
        .frames(instance.id)
        .find_map(|frame| match &frame.body {
            Body::Write(named) => Some(named),
            Body::Load { .. } => None,
        });
    if let Some(named) = named {
        named.lock().push(invalidation);
    } else {
        let invalidations = [invalidation];
        instance.local.count_made(&invalidations);
        deliver::defer(instance, &invalidations);
    }
}

/// The effects of a function whose body is running. Dropped unfinished, it evicts all that it names.
pub(crate) struct Writing {
    instance: Arc<Instance>,
    invalidations: Vec<Invalidation>,
    puts: Vec<PendingPut>,
    author: Author,
    began: Tick,
    mark: Mark,
    frame: Arc<Frame>,
    attention: Arc<Attention>,
    budget: Budget,
    /// Whether a commit may land after this write's invalidations: until the body has succeeded.
    unsure: bool,
}

impl Writing {
    pub(crate) async fn run<F: Future>(&self, body: Pin<&mut F>) -> F::Output {
        self.frame.run(&self.attention, body).await
    }

    /// A put that gets no answer evicts.
    pub(crate) fn answer(&mut self, put: PutId, key: Option<&Encoded>, answer: Answer) {
        if let Some(put) = self.puts.get_mut(put.0) {
            let from = Provenance {
                owner: Owner::ANY,
                frame: &self.frame,
                took: self.instance.clock.now().tick.since(self.began),
            };
            put.answer(
                &self.instance,
                key.map(|key| Key::new(key.as_str())),
                from,
                answer,
            );
        }
    }

    /// Adds an invalidation that only the result could name.
    pub(crate) fn invalidate(&mut self, invalidation: Invalidation) {
        self.invalidations.push(invalidation);
    }

    pub(crate) fn finish(mut self, ending: Ending) -> BoxFuture<'static, Delivery> {
        self.unsure = ending == Ending::Failed;
        Box::pin(self.conclude(ending))
    }

    async fn conclude(mut self, ending: Ending) -> Delivery {
        let (since, as_of) = ((self.mark, self.author), self.frame.as_of());
        let mut puts = Vec::new();
        for put in self.puts.iter_mut().filter(|_| ending == Ending::Succeeded) {
            let seal = put.seal(
                &self.instance,
                &self.attention,
                since,
                as_of,
                &mut self.budget,
            );
            puts.extend(self.attention.attend(pin!(seal)).await);
        }
        // From here on it is `send` that guards against cancellation.
        let named = self.take_targets();
        let mut times_named = HashMap::<&Target, usize>::default();
        for invalidation in &named {
            *times_named.entry(invalidation.target()).or_default() += 1;
        }
        // An evict of a put's own key wins, and so does a second put, since neither is the later.
        puts.retain(|put| times_named.get(&Target::Key(put.key.clone())) == Some(&1));
        if self.unsure {
            self.instance.repeats.push(&named);
        }
        deliver::send(&self.instance, named, puts, self.author, &mut self.budget).await
    }

    /// What this write invalidates, its puts included.
    fn take_targets(&mut self) -> Vec<Invalidation> {
        let keys = self.puts.drain(..).filter_map(|put| put.key().cloned());
        let mut named: Vec<_> = keys
            .map(|key| Invalidation::Evict(Target::Key(key)))
            .collect();
        named.append(&mut self.invalidations);
        if let Body::Write(learned) = &self.frame.body {
            named.append(&mut learned.lock());
        }
        named
    }
}

impl Drop for Writing {
    fn drop(&mut self) {
        let named = self.take_targets();
        if !named.is_empty() {
            self.instance.local.count_made(&named);
            deliver::defer(&self.instance, &named);
            if self.unsure {
                self.instance.repeats.push(&named);
            }
        }
    }
}

impl CacheManager {
    /// Evicts every entry of every cache in the namespace, at a cost that does not grow with them.
    pub async fn clear(&self) -> Delivery {
        let mut write = Write::new(self);
        write.invalidate(Invalidation::Evict(Target::Namespace), When::After);
        write.apply(Vec::new()).await
    }
}
