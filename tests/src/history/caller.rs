//! Makes a call on one instance, and tells the judge each step of it.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use cache_core::{CacheManager, Delivery, State};
use futures_util::FutureExt;
use tokio::time::Instant;

use super::aftermath;
use super::body::{Body, Scripted, pause};
use super::event::{Event, Outcome};
use super::model::{Cache, Call, Cell, Instance};
use super::op::{Op, Reader, Writer};
use super::origin::{Origin, is_alone};
use super::recorder::Recorder;
use super::script::Script;
use super::service::Service;
use super::setup::Setup;

/// One instance of the service. Clones are the same instance.
#[derive(Clone)]
pub struct Caller(Arc<Inner>);

struct Inner {
    origin: Arc<Origin>,
    service: Service,
    calls: AtomicU64,
}

impl Caller {
    /// Runs the service on `caches`.
    pub fn new(
        instance: Instance,
        setup: &Setup,
        caches: CacheManager,
        recorder: Arc<dyn Recorder>,
    ) -> Self {
        Self(Arc::new(Inner {
            origin: Arc::new(Origin::new(instance, *setup, recorder)),
            service: Service::new(caches, setup.options),
            calls: AtomicU64::new(0),
        }))
    }

    /// Which instance it is.
    #[must_use]
    pub fn instance(&self) -> Instance {
        self.0.origin.instance
    }

    /// Counts the store errors and gaps of `caches`. `None` while it is not healthy.
    #[must_use]
    pub fn mishaps(caches: &CacheManager) -> Option<u64> {
        let (health, stats) = (caches.health(), caches.stats());
        let used = Cache::ALL.iter().filter_map(|it| stats.cache(it.name()));
        let errors: u64 = used.map(|cache| cache.store_errors).sum();
        (health.state() == State::Healthy).then(|| errors + health.gaps())
    }

    /// Returns when the call has ended. What it leaves to do goes on in a task.
    pub async fn call(&self, op: Op, script: Script) {
        match op {
            Op::Read(reader, cell) => Box::pin(self.0.read(reader, cell, script)).await,
            Op::Write(writer, id) => {
                let script = script.fit(writer, &self.0.origin.setup.options);
                Box::pin(self.0.write(writer, id, script)).await;
            }
        }
    }
}

impl fmt::Debug for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Caller").field(&self.instance()).finish()
    }
}

impl Inner {
    async fn read(&self, reader: Reader, cell: Cell, script: Script) {
        let mut bodies = Vec::new();
        for id in reader.ids(cell.id, self.origin.setup.rows) {
            let op = Op::Read(reader, Cell { id, ..cell });
            bodies.push(self.begin(op, id, script, script.own_time()).await);
        }
        let read = self.service.read(reader, cell.cache, &bodies);
        let outcomes = self.attempt(&bodies, read).await;
        let outcomes = outcomes.unwrap_or_else(|outcome| vec![outcome; bodies.len()]);
        for (body, outcome) in bodies.into_iter().zip(outcomes) {
            self.origin.tell(Event::Ended(body.call, outcome)).await;
            if Op::Read(reader, cell).lingers() {
                let caches = self.service.caches().clone();
                tokio::spawn(aftermath::of_read(caches, reader, body));
            }
        }
    }

    async fn write(&self, writer: Writer, id: u8, script: Script) {
        // A transaction reads too, through up to two caches.
        let reads = 2 * u32::from(script.transaction.is_some());
        let own_time = script.own_time() + self.origin.setup.max_wait * reads;
        let body = self
            .begin(Op::Write(writer, id), id, script, own_time)
            .await;

        let caches = self.service.caches();
        let prepared = Service::prepare(writer, &body).await;
        // On one thread, nothing can empty the queue between a write's return and a look at it.
        let alone = is_alone();
        let before = (!alone).then(|| Caller::mishaps(caches)).flatten();
        let write = async {
            let told = self.service.write(writer, prepared, &body).await;
            // A macro does not say whether its write was applied, so the queue has to.
            let applied = told.map(|delivery| delivery == Delivery::Applied);
            applied.unwrap_or_else(|| {
                caches.health().backlog() == 0
                    && (alone || (before.is_some() && before == Caller::mishaps(caches)))
            })
        };
        let result = self.attempt(std::slice::from_ref(&body), write).await;
        let keyless = writer == Writer::PutFromResult && script.transaction.is_none();
        let outcome = match result {
            Err(Outcome::Panicked) => Outcome::Panicked,
            _ if keyless && !body.has_succeeded() => Outcome::Keyless,
            Ok(true) => Outcome::Applied,
            Ok(false) => Outcome::Queued,
            Err(outcome) => outcome,
        };
        let ended = Instant::now();
        self.origin.tell(Event::Ended(body.call, outcome)).await;
        tokio::spawn(aftermath::of_write(caches.clone(), body, outcome, ended));
    }

    async fn begin(&self, op: Op, id: u8, script: Script, own_time: Duration) -> Arc<Body> {
        let call = Call {
            instance: self.origin.instance,
            number: self.calls.fetch_add(1, Ordering::Relaxed),
        };
        self.origin.tell(Event::Began(call, op, own_time)).await;
        Arc::new(Body::new(&self.origin, call, id, script))
    }

    /// Polls `work` at least once, and has dropped it on return.
    async fn attempt<T>(
        &self,
        bodies: &[Arc<Body>],
        work: impl Future<Output = T>,
    ) -> Result<T, Outcome> {
        let mut work = Box::pin(AssertUnwindSafe(work).catch_unwind());
        let patience = async {
            match bodies[0].script.cancel_after {
                Some(span) => pause(span).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            result = &mut work => result.map_err(|panic| {
                if panic.is::<Scripted>() { Outcome::Abandoned } else { Outcome::Panicked }
            }),
            () = patience => {
                for body in bodies {
                    self.origin.tell(Event::Cancelling(body.call)).await;
                }
                Err(Outcome::Abandoned)
            }
        }
    }
}
