//! The origin, as one instance reaches it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::time::sleep;

use super::event::Event;
use super::model::{Cache, Instance, Revision};
use super::recorder::Recorder;
use super::setup::Setup;

pub(super) struct Origin {
    pub(super) instance: Instance,
    pub(super) setup: Setup,
    pub(super) recorder: Arc<dyn Recorder>,
    /// How many loads of each cache have begun, and have neither ended nor been dropped.
    visitors: [AtomicU64; Cache::ALL.len()],
}

/// One load's stay at the origin.
pub(super) struct Visit<'a>(&'a AtomicU64);

impl Origin {
    pub(super) fn new(instance: Instance, setup: Setup, recorder: Arc<dyn Recorder>) -> Self {
        Self {
            instance,
            setup,
            recorder,
            visitors: Default::default(),
        }
    }

    pub(super) async fn tell(&self, event: Event) {
        self.recorder.record(event).await;
    }

    pub(super) async fn ask(&self, event: Event) -> Revision {
        let answer = self.recorder.record(event).await;
        answer.expect("the origin answers a fetch or a commit")
    }

    pub(super) async fn visit(&self, cache: Cache) -> Visit<'_> {
        let visitors = &self.visitors[cache as usize];
        let (mut loads, visit) = (visitors.fetch_add(1, SeqCst) + 1, Visit(visitors));
        if let Some(limit) = self.setup.options.max_concurrent_loads {
            // Another thread may be between dropping a cancelled load's place and its body.
            if loads > limit && !is_alone() {
                sleep(self.recorder.margin() / 100).await;
                loads = visitors.load(SeqCst);
            }
            self.tell(Event::Running(self.instance, cache, loads)).await;
        }
        visit
    }
}

impl Drop for Visit<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

/// Whether the instance runs on one thread.
pub(super) fn is_alone() -> bool {
    Handle::current().runtime_flavor() == RuntimeFlavor::CurrentThread
}
