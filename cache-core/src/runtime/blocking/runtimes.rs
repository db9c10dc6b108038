//! The runtimes that the library keeps for plain functions. Each starts on first use.
//!
//! A blocked caller cannot take its timers from the manager's runtime. That one may stand still
//! until the caller returns, as when async code waits for a rayon pool, and no deadline would pass.

use std::future::pending;
use std::io;
use std::sync::{LazyLock, OnceLock, mpsc};

use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};

/// A runtime on a thread of its own, for the rest of the process.
pub(crate) fn background_runtime() -> io::Result<&'static Handle> {
    static STARTED: OnceLock<Handle> = OnceLock::new();
    static STARTING: Mutex<()> = Mutex::new(());

    if let Some(runtime) = STARTED.get() {
        return Ok(runtime);
    }
    let _starting = STARTING.lock();
    match STARTED.get() {
        Some(runtime) => Ok(runtime),
        None => start().map(|runtime| STARTED.get_or_init(|| runtime)),
    }
}

fn start() -> io::Result<Handle> {
    let (sender, started) = mpsc::channel();
    let run = move || match Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => {
            _ = sender.send(Ok(runtime.handle().clone()));
            runtime.block_on(pending::<()>());
        }
        Err(error) => _ = sender.send(Err(error)),
    };
    std::thread::Builder::new()
        .name("cache-core".into())
        .spawn(run)?;
    started.recv().map_err(io::Error::other)?
}

/// A runtime that never runs, and so needs no thread. A caller that waits for nothing may still set a
/// timer, and its own runtime may have none.
pub(super) fn idle_runtime() -> Option<&'static Handle> {
    static IDLE: LazyLock<Option<Runtime>> =
        LazyLock::new(|| Builder::new_current_thread().enable_time().build().ok());
    IDLE.as_ref().map(Runtime::handle)
}
