//! A program that a test runs.

use std::fs::{self, File};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};

use cache_tests::server::wait_until;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

/// A child process in a temporary folder. Dropping it kills it.
#[derive(Debug)]
pub struct Process {
    child: Child,
    folder: TempDir,
}

impl Process {
    /// Runs the command that `prepare` makes for the folder, and waits until it listens at `address`.
    #[must_use]
    pub fn serve(address: SocketAddr, prepare: impl FnOnce(&Path) -> Command) -> Self {
        let folder = TempDir::new().unwrap();
        let log = File::create(folder.path().join("log")).unwrap();
        let mut command = prepare(folder.path());
        command.current_dir(folder.path()).stdin(Stdio::null());
        let child = command.stderr(log.try_clone().unwrap()).stdout(log).spawn();
        let program = command.get_program().display();
        let child = child.unwrap_or_else(|error| {
            panic!("cannot run {program}: {error}; scripts/test installs it")
        });
        let mut process = Self { child, folder };
        wait_until("the program listens", || {
            let ended = process.child.try_wait().unwrap();
            assert!(ended.is_none(), "{program} ended:\n{}", process.log());
            TcpStream::connect(address).is_ok()
        });
        process
    }

    /// What it has printed.
    #[must_use]
    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    /// Sends it `SIGTERM`, and waits for its end.
    pub fn terminate(&mut self) -> ExitStatus {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        wait_until("it ends", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
