//! What runs inside a cached function: a trip to the origin, as lucky as its script.

use std::panic::resume_unwind;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use tokio::time::Instant;

use super::event::Event;
use super::model::{Call, Cell, Revision, Value};
use super::op::{Ending, Script};
use super::recorder::Recorder;

/// The error, or the panic, that a script asked for.
#[derive(Debug)]
pub(super) struct Scripted;

/// A row, if it exists.
pub(super) type Found = Result<Option<Value>, Scripted>;

pub(super) struct Body<'a> {
    recorder: &'a dyn Recorder,
    fleet: u8,
    call: Call,
    script: Script,
    /// It has begun a write, and has not committed.
    uncommitted: AtomicBool,
    /// A write has returned `Ok`.
    succeeded: AtomicBool,
    /// When a write returned `Err`.
    failed: OnceLock<Instant>,
}

impl<'a> Body<'a> {
    pub(super) fn new(recorder: &'a dyn Recorder, fleet: u8, call: Call, script: Script) -> Self {
        Self {
            recorder,
            fleet,
            call,
            script,
            uncommitted: AtomicBool::new(false),
            succeeded: AtomicBool::new(false),
            failed: OnceLock::new(),
        }
    }

    /// Loads `cell` from the origin.
    pub(super) async fn load(&self, cell: Cell) -> Found {
        let fetch = async {
            let row = self.ask(Event::Fetched(self.call, cell.row())).await;
            Ok(self.value(cell, row))
        };
        self.load_from(cell, fetch).await
    }

    /// Loads `cell` from whatever `source` finds.
    pub(super) async fn load_from(&self, cell: Cell, source: impl Future<Output = Found>) -> Found {
        self.recorder.record(Event::Loading(self.call, cell)).await;
        let found = self.around(source).await;
        let event = match (&found, self.script.ending) {
            (Ok(_), Ending::Succeeds) => Event::Loaded(self.call, cell),
            _ => Event::LoadFailed(self.call, cell),
        };
        self.recorder.record(event).await;
        let maker = self.call;
        let found = self.end(found)?;
        Ok(found.map(|value| Value {
            cell,
            maker,
            ..value
        }))
    }

    /// Commits, and returns what `cell` should hold afterwards.
    pub(super) async fn write(&self, cell: Cell) -> Found {
        self.uncommitted.store(true, SeqCst);
        let commit = async { Ok(self.value(cell, self.commit().await)) };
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
        self.ask(Event::Committed { call, deletes }).await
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

    fn end(&self, found: Found) -> Found {
        match self.script.ending {
            Ending::Succeeds => found,
            Ending::FailsEarly | Ending::FailsLate => Err(Scripted),
            // Unlike `panic!`, this prints nothing.
            Ending::Panics => resume_unwind(Box::new(Scripted)),
        }
    }

    async fn ask(&self, event: Event) -> Revision {
        let answer = self.recorder.record(event).await;
        answer.expect("the origin answers a fetch or a commit")
    }

    fn value(&self, cell: Cell, row: Revision) -> Option<Value> {
        (!row.deleted).then_some(Value {
            fleet: self.fleet,
            cell,
            version: row.version,
            maker: self.call,
        })
    }
}

/// Does not yield when there is nothing to wait for.
pub(super) async fn pause(span: Duration) {
    if !span.is_zero() {
        tokio::time::sleep(span).await;
    }
}
