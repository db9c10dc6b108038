//! The program `cachectl`, which inspects and invalidates the caches of a fleet.
//!
//! This crate has no interface for Rust. Run `cachectl --help`, or see `docs/cachectl.md` in the
//! repository.

mod args;
mod commands;
mod confirm;
mod connect;
mod entry;
mod error;
mod names;
mod namespace;
mod output;
mod progress;
mod readings;
mod writer;

use std::process::ExitCode;

use crate::args::Args;
use crate::error::Error;
use crate::output::Output;

/// The whole program. It is in a library so that the tests of other packages can build it.
#[doc(hidden)]
#[must_use]
pub fn main() -> ExitCode {
    let args = Args::from_command_line();
    let output = Output::new(args.json);
    // With one thread, no background task runs on after the command has ended. `Writer` relies on that.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let result = runtime.map_err(Error::Runtime).and_then(|runtime| {
        let result = runtime.block_on(commands::run(&args, output));
        // Dropping it would wait for a DNS lookup that hangs.
        runtime.shutdown_background();
        result
    });
    match result {
        Ok(()) | Err(Error::OutputClosed) => ExitCode::SUCCESS,
        Err(error) => {
            output.error(&error);
            error.exit_code().into()
        }
    }
}
