//! What runs inside a cached function: a trip to the origin, as lucky as its script.

use std::collections::HashMap;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use cache_core::LoadError;
use futures_util::future::join_all;
use tokio::time::Instant;

use super::event::Event;
use super::model::{Cache, Call, Revision, Table, Value, Version};
use super::origin::Origin;
use super::script::{Ending, Script};

/// The error, or the panic, that a script asked for; or a load that the cache gave up on.
#[derive(Debug)]
pub(super) struct Scripted;

impl From<LoadError> for Scripted {
    fn from(_: LoadError) -> Self {
        Self
    }
}

/// A row, if it exists.
pub(super) type Found = Result<Option<Value>, Scripted>;

/// The rows that exist.
pub(super) type FoundMany = Result<HashMap<u8, Value>, Scripted>;

pub(super) struct Body {
    pub(super) origin: Arc<Origin>,
    pub(super) call: Call,
    pub(super) id: u8,
    pub(super) script: Script,
    /// It is inside a transaction: it commits nothing, and reads what the transaction wrote.
    is_draft: bool,
    /// It has begun a write, and has not committed.
    uncommitted: AtomicBool,
    /// A write has returned `Ok`.
    succeeded: AtomicBool,
    /// When a write returned `Err`.
    failed: OnceLock<Instant>,
}

impl Body {
    pub(super) fn new(origin: &Arc<Origin>, call: Call, id: u8, script: Script) -> Self {
        Self {
            origin: Arc::clone(origin),
            call,
            id,
            script,
            is_draft: false,
            uncommitted: AtomicBool::new(false),
            succeeded: AtomicBool::new(false),
            failed: OnceLock::new(),
        }
    }

    /// For the calls inside the transaction that this body is to commit.
    pub(super) fn draft(&self) -> Self {
        Self {
            is_draft: true,
            ..Self::new(&self.origin, self.call, self.id, self.script)
        }
    }

    /// Loads the body's cell of `cache` from the origin.
    pub(super) async fn load(&self, cache: Cache) -> Found {
        self.load_from(cache, self.fetch(cache)).await
    }

    /// Loads it from whatever `source` finds.
    pub(super) async fn load_from(
        &self,
        cache: Cache,
        source: impl Future<Output = Found>,
    ) -> Found {
        let _visit = self.origin.visit(cache).await;
        if self.is_draft {
            return Ok(source.await?.map(|value| self.sign(cache, value)));
        }
        self.end(self.observe(cache, source).await)
    }

    /// One load of the items at `ids`, each of which has one of `bodies`.
    pub(super) async fn load_many(bodies: &[Arc<Self>], ids: Vec<u8>) -> FoundMany {
        let (first, cache) = (&bodies[0], Cache::Items);
        let _visit = first.origin.visit(cache).await;
        let wanted = bodies.iter().filter(|body| ids.contains(&body.id));
        let found = join_all(wanted.map(|body| body.observe(cache, body.fetch(cache)))).await;
        let found: Vec<_> = first.end(found.into_iter().collect())?;
        let found = found.into_iter().flatten();
        Ok(found.map(|value| (value.cell.id, value)).collect())
    }

    /// The ids of the items that exist.
    pub(super) async fn census(&self) -> Vec<u8> {
        let mut ids = Vec::new();
        pause(self.script.before).await;
        for id in 0..self.origin.setup.rows {
            let row = Cache::Items.cell(id).row();
            let row = self.origin.ask(Event::Fetched(self.call, row)).await;
            ids.extend((!row.deleted).then_some(id));
        }
        pause(self.script.after).await;
        ids
    }

    /// Commits, and returns what the body's cell of `cache` should hold afterwards.
    pub(super) async fn write(&self, cache: Cache) -> Found {
        if self.is_draft {
            pause(self.script.before).await;
            return Ok(self.drafted(cache));
        }
        self.uncommitted.store(true, SeqCst);
        let commit = async { Ok(self.value(cache, self.commit().await)) };
        let value = self.end(self.around(commit).await);
        let value = value.inspect_err(|_| _ = self.failed.set(Instant::now()))?;
        self.succeeded.store(true, SeqCst);
        Ok(value)
    }

    pub(super) fn has_succeeded(&self) -> bool {
        self.succeeded.load(SeqCst)
    }

    pub(super) fn failed_at(&self) -> Option<Instant> {
        self.failed.get().copied()
    }

    /// Whether a commit may still be on its way.
    pub(super) fn is_uncommitted(&self) -> bool {
        self.uncommitted.load(SeqCst)
    }

    pub(super) async fn commit(&self) -> Revision {
        self.uncommitted.store(false, SeqCst);
        let (call, deletes) = (self.call, self.script.deletes);
        self.origin.ask(Event::Committed { call, deletes }).await
    }

    /// What the body's transaction has written.
    pub(super) fn drafted(&self, cache: Cache) -> Option<Value> {
        let row = Revision {
            version: Version::default(),
            deleted: self.script.deletes,
        };
        let draft = Some(self.call);
        self.value(cache, row).map(|value| Value { draft, ..value })
    }

    async fn fetch(&self, cache: Cache) -> Found {
        if self.is_draft {
            pause(self.script.after).await;
            return Ok(self.drafted(cache));
        }
        let fetched = Event::Fetched(self.call, cache.cell(self.id).row());
        Ok(self.value(cache, self.origin.ask(fetched).await))
    }

    /// Tells the judge of a load's beginning, and of how it is about to end.
    async fn observe(&self, cache: Cache, source: impl Future<Output = Found>) -> Found {
        let cell = cache.cell(self.id);
        self.origin.tell(Event::Loading(self.call, cell)).await;
        let found = self.around(source).await;
        let event = match (&found, self.script.ending) {
            (Ok(_), Ending::Succeeds) => Event::Loaded(self.call, cell),
            _ => Event::LoadFailed(self.call, cell),
        };
        self.origin.tell(event).await;
        Ok(found?.map(|value| self.sign(cache, value)))
    }

    async fn around(&self, origin: impl Future<Output = Found>) -> Found {
        pause(self.script.before).await;
        if self.script.ending == Ending::FailsEarly {
            return Err(Scripted);
        }
        let found = origin.await;
        pause(self.script.after).await;
        found
    }

    fn end<T>(&self, found: Result<T, Scripted>) -> Result<T, Scripted> {
        match self.script.ending {
            Ending::Succeeds => found,
            Ending::FailsEarly | Ending::FailsLate => Err(Scripted),
            // Unlike `panic!`, this prints nothing.
            Ending::Panics => resume_unwind(Box::new(Scripted)),
        }
    }

    fn sign(&self, cache: Cache, value: Value) -> Value {
        Value {
            cell: cache.cell(self.id),
            maker: self.call,
            ..value
        }
    }

    fn value(&self, cache: Cache, row: Revision) -> Option<Value> {
        let (setup, cell) = (&self.origin.setup, cache.cell(self.id));
        // A negative entry would have no value to take its tag from, so a tombstone stands for it.
        let tombstone = setup.options.tags_from_result && cell.row().table == Table::Roles;
        (!row.deleted || tombstone).then_some(Value {
            fleet: setup.fleet,
            cell,
            version: row.version,
            maker: self.call,
            draft: None,
        })
    }
}

/// Does not yield when there is nothing to wait for.
pub(super) async fn pause(span: Duration) {
    if !span.is_zero() {
        tokio::time::sleep(span).await;
    }
}
