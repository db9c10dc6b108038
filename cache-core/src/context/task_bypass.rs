//! Tasks whose reads go around the cache, because they have a database transaction open.
//!
//! Such a transaction is a value and no scope, so it cannot set a task-local.

use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread::ThreadId;

use foldhash::fast::FixedState;
use parking_lot::Mutex;

const STRIPES: usize = 256;

/// How many bypasses there are. It spares the reads of a process that has none any further look.
static TOTAL: AtomicU32 = AtomicU32::new(0);
/// The same by the hash of the task, so that other tasks rarely take a lock.
static COUNTS: [AtomicU32; STRIPES] = [const { AtomicU32::new(0) }; STRIPES];
static TASKS: [Mutex<Vec<Task>>; STRIPES] = [const { Mutex::new(Vec::new()) }; STRIPES];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Task {
    Spawned(tokio::task::Id),
    /// The future of a `block_on` has no id, and never leaves its thread.
    BlockedOn(ThreadId),
}

impl Task {
    fn current() -> Self {
        let blocked_on = || Self::BlockedOn(std::thread::current().id());
        tokio::task::try_id().map_or_else(blocked_on, Self::Spawned)
    }

    fn stripe(self) -> usize {
        FixedState::default().hash_one(self).to_le_bytes()[0].into()
    }
}

/// While it lives, every cached read of the task that made it runs its body and stores nothing.
#[derive(Debug)]
pub struct TaskBypass(Task);

impl TaskBypass {
    /// Begins one for the current task.
    #[must_use]
    pub fn begin() -> Self {
        let task = Task::current();
        TASKS[task.stripe()].lock().push(task);
        // A task needs to see only its own writes to the counts.
        COUNTS[task.stripe()].fetch_add(1, Ordering::Relaxed);
        TOTAL.fetch_add(1, Ordering::Relaxed);
        Self(task)
    }

    /// Moves it to the current task, if that is another.
    pub fn move_here(&mut self) {
        if self.0 != Task::current() {
            *self = Self::begin();
        }
    }

    #[inline]
    pub(super) fn is_active() -> bool {
        TOTAL.load(Ordering::Relaxed) != 0 && Self::has_current_task()
    }

    #[inline(never)]
    fn has_current_task() -> bool {
        let task = Task::current();
        let stripe = task.stripe();
        COUNTS[stripe].load(Ordering::Relaxed) != 0 && TASKS[stripe].lock().contains(&task)
    }
}

impl Drop for TaskBypass {
    fn drop(&mut self) {
        let mut tasks = TASKS[self.0.stripe()].lock();
        if let Some(position) = tasks.iter().position(|it| *it == self.0) {
            tasks.swap_remove(position);
        }
        COUNTS[self.0.stripe()].fetch_sub(1, Ordering::Relaxed);
        TOTAL.fetch_sub(1, Ordering::Relaxed);
    }
}
