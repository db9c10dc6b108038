//! `chaos SECONDS [IMITATION]` runs a fleet of processes on a real Redis, breaks things, and judges each read.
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
use cache_tests::proxy::Imitation;

use court::Court;
use crew::Crew;
use report::Report;
use saboteur::Saboteur;

fn main() -> anyhow::Result<ExitCode> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match &arguments[..] {
        [mode, instance, imitation, port] if mode == worker::MODE => {
            let store = imitation
                .parse::<Imitation>()?
                .store(port.parse()?)
                .build()?;
            worker::run(Instance(instance.parse()?), &store)?;
            Ok(ExitCode::SUCCESS)
        }
        [seconds] | [seconds, _] => {
            let seconds: u32 = seconds.parse().context("SECONDS is not a whole number")?;
            let imitation = arguments
                .get(1)
                .map_or(Ok(Imitation::STOCK), |it| it.parse())?;
            conduct(Duration::from_secs(seconds.into()), imitation)
        }
        _ => bail!("usage: chaos SECONDS [IMITATION]"),
    }
}

fn conduct(span: Duration, imitation: Imitation) -> anyhow::Result<ExitCode> {
    let server = imitation.server();
    let court = Arc::new(Court::new());
    let crew = Crew::start(&server, imitation, &court)?;
    let report = Report::new(&server, &court, &crew);
    let over = AtomicBool::new(false);

    let faults = thread::scope(|scope| {
        let witness = scope.spawn(|| witness::run(&server, imitation, &court, &over));
        let saboteur = scope.spawn(|| Saboteur::new(&server, &court, &crew).run(span, imitation));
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
