//! `chaos SECONDS [SERVERS [replay]]` runs a fleet of processes on a real Redis, breaks things, and judges each read.
//!
//! This process holds the origins, the judges, the server and a proxy for each worker. A worker is
//! this program again, with one manager in each of several namespaces.

mod court;
mod crew;
mod deployment;
mod quiet;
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

use court::Court;
use crew::Crew;
use deployment::{Deployment, Route};
use report::Report;
use saboteur::Saboteur;

fn main() -> anyhow::Result<ExitCode> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let (seconds, servers, replays) = match arguments[..] {
        [worker::MODE, instance, route, replays] => {
            let store = serde_json::from_str::<Route>(route)?.store()?;
            worker::run(Instance(instance.parse()?), &store, replays.parse()?)?;
            return Ok(ExitCode::SUCCESS);
        }
        [seconds] => (seconds, "stock", false),
        [seconds, servers] => (seconds, servers, false),
        [seconds, servers, "replay"] => (seconds, servers, true),
        _ => bail!("usage: chaos SECONDS [SERVERS [replay]]"),
    };
    let seconds: u32 = seconds.parse().context("SECONDS is not a whole number")?;
    let servers =
        Deployment::start(servers).context("SERVERS is sentinel, cluster or an imitation")?;
    conduct(Duration::from_secs(seconds.into()), &servers, replays)
}

fn conduct(span: Duration, servers: &Deployment, replays: bool) -> anyhow::Result<ExitCode> {
    let court = Arc::new(Court::new(replays));
    let crew = Crew::start(servers, &court)?;
    let report = Report::new(&servers.servers()[0], &court, &crew);
    let over = AtomicBool::new(false);

    let faults = thread::scope(|scope| {
        let witness = scope.spawn(|| witness::run(servers, &court, &over));
        let saboteur = scope.spawn(|| Saboteur::new(servers, &court, &crew).run(span));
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
