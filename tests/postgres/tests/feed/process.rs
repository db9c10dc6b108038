//! A `feed-worker` process.

use std::io::Write;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::ChildStdout;

/// Dropping it is a `kill -9`.
pub(crate) struct Process {
    /// Not tokio's, whose handler of `SIGCHLD` would interrupt the blocking calls to Redis.
    child: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Process {
    /// Returns once its feed has started, and it has cached the rows `0..rows`.
    pub(crate) async fn instance(postgres: &str, redis: &str, rows: i64) -> Self {
        let mut instance = Self::spawn(["instance", postgres, redis, &rows.to_string()]);
        instance.ask().await;
        instance
    }

    pub(crate) fn writer(postgres: &str, first: i64, end: i64) -> Self {
        Self::spawn(["writer", postgres, &first.to_string(), &end.to_string()])
    }

    fn spawn(arguments: [&str; 4]) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_feed-worker"));
        command.args(arguments);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = ChildStdout::from_std(child.stdout.take().unwrap());
        let output = BufReader::new(output.unwrap()).lines();
        Self { child, output }
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.id().cast_signed()).unwrap(), signal).unwrap();
    }

    /// `None` once it has ended.
    pub(crate) async fn next_line(&mut self) -> Option<String> {
        let line = tokio::time::timeout(cache_tests::rig::seconds(60), self.output.next_line());
        line.await.expect("the process hangs").unwrap()
    }

    /// An instance's feed health, and what its cached reads give.
    pub(crate) async fn ask(&mut self) -> (Value, Vec<Option<i64>>) {
        self.child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
        serde_json::from_str(&self.next_line().await.expect("the instance has ended")).unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
