//! Makes a call on one instance, and tells the judge each step of it.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use cache_core::{CacheManager, Delivery, State};
use futures_util::FutureExt;
use futures_util::future::join;
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::time::{Instant, sleep, sleep_until};

use super::body::{Body, Scripted, pause};
use super::event::{Event, Outcome};
use super::model::{Cache, Call, Instance};
use super::op::{Ending, Op, Script, Writer};
use super::recorder::Recorder;
use super::service::Service;
use super::setup::Setup;

/// A commit that lands within this of its writer giving up is evicted within this of landing.
const REPEAT: Duration = Duration::from_secs(1);
/// How often to ask whether the queue is empty.
const POLL: Duration = Duration::from_millis(20);

/// One instance of the service. Clones are the same instance.
#[derive(Clone)]
pub struct Caller(Arc<Inner>);

struct Inner {
    instance: Instance,
    fleet: u8,
    service: Service,
    recorder: Arc<dyn Recorder>,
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
            instance,
            fleet: setup.fleet,
            service: Service::new(caches),
            recorder,
            calls: AtomicU64::new(0),
        }))
    }

    /// Which instance it is.
    #[must_use]
    pub fn instance(&self) -> Instance {
        self.0.instance
    }

    /// Counts the store errors and gaps of `caches`. `None` while it is not healthy.
    #[must_use]
    pub fn mishaps(caches: &CacheManager) -> Option<u64> {
        let (health, stats) = (caches.health(), caches.stats());
        let used = Cache::ALL.iter().filter_map(|it| stats.cache(it.name()));
        let errors: u64 = used.map(|cache| cache.store_errors).sum();
        (health.state() == State::Healthy).then(|| errors + health.gaps())
    }

    /// Returns when the call has ended. What a write leaves to do goes on in a task.
    pub async fn call(&self, op: Op, script: Script) {
        let inner = &*self.0;
        let call = Call {
            instance: inner.instance,
            number: inner.calls.fetch_add(1, Ordering::Relaxed),
        };
        let script = fit(script, op);
        let body = Body::new(&*inner.recorder, inner.fleet, call, script);
        // A nested read runs the body's pauses twice.
        let own_time = (script.before + script.after) * 2;
        inner.record(Event::Began(call, op, own_time)).await;

        let outcome = match op {
            Op::Read(reader, cell) => {
                let read = inner.service.read(reader, cell, &body);
                inner.attempt(call, script, read).await
            }
            Op::Write(writer, id) => inner.write(call, script, writer, id, &body).await,
        };
        let ended = Instant::now();
        inner.record(Event::Ended(call, outcome)).await;

        if let Op::Write(..) = op {
            let aftermath = Aftermath {
                call,
                ended,
                gave_up: body.failed_at().unwrap_or(ended),
                queued: matches!(outcome, Outcome::Queued | Outcome::Abandoned),
                repeats: !body.has_succeeded() && outcome != Outcome::Keyless,
                late_commit: script.late_commit.filter(|_| body.is_uncommitted()),
            };
            let inner = Arc::clone(&self.0);
            tokio::spawn(async move { inner.follow_up(aftermath, script).await });
        }
    }
}

impl fmt::Debug for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Caller").field(&self.0.instance).finish()
    }
}

/// What is left of a write that has ended.
#[derive(Clone, Copy)]
struct Aftermath {
    call: Call,
    ended: Instant,
    /// The second evict counts from here, though the call may go on to wait for leases.
    gave_up: Instant,
    queued: bool,
    /// Its body did not succeed, so the cache evicts a second time.
    repeats: bool,
    late_commit: Option<Duration>,
}

impl Inner {
    async fn record(&self, event: Event) {
        self.recorder.record(event).await;
    }

    async fn write(
        &self,
        call: Call,
        script: Script,
        writer: Writer,
        id: u8,
        body: &Body<'_>,
    ) -> Outcome {
        let caches = self.service.caches();
        let prepared = Service::prepare(writer, id, body).await;
        // On one thread, nothing can empty the queue between a write's return and a look at it.
        let alone = Handle::current().runtime_flavor() == RuntimeFlavor::CurrentThread;
        let before = (!alone).then(|| Caller::mishaps(caches)).flatten();
        let write = async {
            let told = self.service.write(writer, id, prepared, body).await;
            // A macro does not say whether its write was applied, so the queue has to.
            let applied = told.map(|delivery| delivery == Delivery::Applied);
            let applied = applied.unwrap_or_else(|| {
                caches.health().backlog() == 0
                    && (alone || (before.is_some() && before == Caller::mishaps(caches)))
            });
            if applied {
                Outcome::Applied
            } else {
                Outcome::Queued
            }
        };
        match self.attempt(call, script, write).await {
            Outcome::Panicked => Outcome::Panicked,
            _ if writer == Writer::PutFromResult && !body.has_succeeded() => Outcome::Keyless,
            outcome => outcome,
        }
    }

    /// Polls `work` at least once, and has dropped it on return.
    async fn attempt(
        &self,
        call: Call,
        script: Script,
        work: impl Future<Output = Outcome>,
    ) -> Outcome {
        let mut work = Box::pin(AssertUnwindSafe(work).catch_unwind());
        let patience = async {
            match script.cancel_after {
                Some(span) => pause(span).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            result = &mut work => match result {
                Ok(outcome) => outcome,
                Err(panic) if panic.is::<Scripted>() => Outcome::Abandoned,
                Err(_) => Outcome::Panicked,
            },
            () = patience => {
                self.record(Event::Cancelling(call)).await;
                Outcome::Abandoned
            }
        }
    }

    async fn follow_up(&self, aftermath: Aftermath, script: Script) {
        let Aftermath { call, ended, .. } = aftermath;
        let first_evict = async {
            if aftermath.queued {
                self.await_delivery(call).await;
            }
        };
        let last_commit = async {
            let Some(delay) = aftermath.late_commit else {
                return ended;
            };
            sleep_until(ended + delay).await;
            let body = Body::new(&*self.recorder, self.fleet, call, script);
            body.commit().await;
            Instant::now()
        };
        let ((), committed) = join(first_evict, last_commit).await;
        if aftermath.repeats {
            let margin = self.recorder.margin();
            sleep_until(committed + REPEAT + margin).await;
            // A commit that lands after the second evict is not promised anything.
            if aftermath.late_commit.is_none() || committed + margin < aftermath.gave_up + REPEAT {
                self.record(Event::Repeated(call)).await;
            }
            self.await_delivery(call).await;
        }
        self.record(Event::Closed(call)).await;
    }

    async fn await_delivery(&self, call: Call) {
        while self.service.caches().health().backlog() > 0 {
            sleep(POLL).await;
        }
        self.record(Event::Delivered(call)).await;
    }
}

/// Takes out of a script what `op` cannot do.
fn fit(mut script: Script, op: Op) -> Script {
    if let Op::Write(writer, _) = op {
        script.deletes &= writer.may_delete();
        if !writer.has_body() {
            script.ending = Ending::Succeeds;
        }
    }
    script
}
