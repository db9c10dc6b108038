//! A `feed-worker` process.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

/// Dropping it is a `kill -9`.
pub(crate) struct Process {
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
        command.args(arguments).kill_on_drop(true);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(child.stdout.take().unwrap()).lines();
        Self { child, output }
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id().unwrap()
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
        self.child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(b"\n")
            .await
            .unwrap();
        serde_json::from_str(&self.next_line().await.expect("the instance has ended")).unwrap()
    }
}
