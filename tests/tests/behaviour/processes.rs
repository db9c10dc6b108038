//! Separate processes on one Redis.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use cache_tests::server::Server;

fn hear(child: &mut Child) -> String {
    // A child says one line and then waits for its cue, so the buffer swallows nothing.
    let output = BufReader::new(child.stdout.as_mut().unwrap());
    output.lines().next().unwrap().unwrap()
}

#[test]
fn four_processes_with_250_callers_each_run_one_load() {
    let server = Server::start();
    let mut herd = Command::new(env!("CARGO_BIN_EXE_herd"));
    herd.arg(server.url())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut children: Vec<Child> = (0..4).map(|_| herd.spawn().unwrap()).collect();
    for step in ["ready", "waiting"] {
        for child in &mut children {
            assert_eq!(hear(child), step);
        }
        for child in &mut children {
            writeln!(child.stdin.as_mut().unwrap()).unwrap();
        }
    }
    let mut reports: Vec<String> = children.iter_mut().map(hear).collect();
    reports.sort();
    assert_eq!(reports, ["0 250", "0 250", "0 250", "1 250"]);
    for mut child in children {
        assert!(child.wait().unwrap().success());
    }
}
