//! A short run of real processes.

use std::process::Command;

#[test]
fn processes_on_redis_keep_every_promise_through_every_fault() {
    survive("stock", 12);
}

#[test]
fn so_do_processes_on_a_rented_service() {
    survive("redis-cloud", 11);
}

fn survive(imitation: &str, faults: u64) {
    let mut chaos = Command::new(env!("CARGO_BIN_EXE_chaos"));
    let output = chaos.args(["15", imitation]).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    let evidence = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{evidence}\n{report}");

    let figure = |name: &str| {
        let mut lines = report.lines();
        let figure = lines.find_map(|line| line.trim().strip_prefix(name)?.strip_prefix(": "));
        figure.map_or(0, |figure| figure.parse::<u64>().unwrap())
    };
    assert!(figure("faults") >= faults, "{report}");
    for promise in ["NoLateFill", "ReadYourWrites", "BoundedStaleness", "Strict"] {
        assert!(figure(promise) > 0, "{promise} was not checked:\n{report}");
    }
}
