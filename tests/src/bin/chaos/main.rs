//! `chaos SECONDS` runs a fleet of processes on a real Redis, breaks things, and judges each read.
//!
//! This process holds the origins, the judges, the server and a proxy for each worker. A worker is
//! this program again, with one manager in each of several namespaces.

mod court;
mod crew;
mod report;
mod saboteur;
mod witness;
mod worker;

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use cache_tests::history::Instance;
use cache_tests::server::Server;

use court::Court;
use crew::Crew;
use report::Report;
use saboteur::Saboteur;

fn main() -> anyhow::Result<ExitCode> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match &arguments[..] {
        [mode, instance, url] if mode == worker::MODE => {
            worker::run(Instance(instance.parse()?), url)?;
            Ok(ExitCode::SUCCESS)
        }
        [seconds] => {
            let seconds: u32 = seconds.parse().context("SECONDS is not a whole number")?;
            conduct(Duration::from_secs(seconds.into()))
        }
        _ => bail!("usage: chaos SECONDS"),
    }
}

fn conduct(span: Duration) -> anyhow::Result<ExitCode> {
    let server = Server::start();
    let court = Arc::new(Court::new());
    let crew = Crew::start(&server, &court)?;
    let report = Report::new(&server, &court, &crew);
    let over = AtomicBool::new(false);

    let faults = thread::scope(|scope| {
        let witness = scope.spawn(|| witness::run(&server.url(), &court, &over));
        let saboteur = scope.spawn(|| Saboteur::new(&server, &court, &crew).run(span));
        let interval = (span / 10).clamp(Duration::from_secs(2), Duration::from_secs(60));
        let mut next_line = Instant::now() + interval;
        while !saboteur.is_finished() {
            thread::sleep(Duration::from_millis(100));
            crew.forget_commands();
            if next_line <= Instant::now() {
                next_line += interval;
                report.line();
            }
        }
        over.store(true, Ordering::Relaxed);
        witness.join().expect("the witness does not panic")?;
        saboteur.join().expect("the saboteur does not panic")
    })?;

    report.line();
    crew.dismiss()?;
    report.summary(&faults);
    Ok(if court.violations() == 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
