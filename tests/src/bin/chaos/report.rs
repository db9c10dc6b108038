//! What a run prints.

use std::collections::BTreeMap;
use std::time::Instant;

use cache_tests::server::Server;

use crate::court::Court;
use crate::crew::Crew;
use crate::saboteur::Blow;

pub(crate) struct Report<'a> {
    court: &'a Court,
    crew: &'a Crew,
    start: Instant,
}

impl<'a> Report<'a> {
    /// Prints the heading.
    pub(crate) fn new(server: &Server, court: &'a Court, crew: &'a Crew) -> Self {
        let version = server.info("redis_version").unwrap_or_default();
        println!(
            "Redis {version}. Memory is resident MiB; the last worker is killed and replaced."
        );
        print!("seconds  operations  violations     judge");
        for seat in 1..=crew.seats.len() {
            print!("  worker {seat}");
        }
        println!();
        Self {
            court,
            crew,
            start: Instant::now(),
        }
    }

    pub(crate) fn line(&self) {
        let (seconds, tally) = (self.start.elapsed().as_secs(), self.court.tally());
        let (operations, violations) = (tally.reads + tally.writes, self.court.violations());
        print!("{seconds:7}  {operations:10}  {violations:10}");
        let workers = self.crew.seats.iter().map(crate::crew::Seat::process);
        for process in [std::process::id()].into_iter().chain(workers) {
            match resident_kibibytes(process) {
                Some(size) => print!("  {:8.1}", f64::from(size) / 1024.0),
                None => print!("  {:>8}", "?"),
            }
        }
        println!();
    }

    pub(crate) fn summary(&self, blows: &BTreeMap<Blow, u32>) {
        for history in self.court.evidence() {
            eprintln!("{history}");
        }
        let tally = self.court.tally();
        println!("\nreads: {}", tally.reads);
        println!("writes: {}", tally.writes);
        println!("loads: {}", tally.loads);
        println!(
            "loads of the {} keys that nobody writes: {}",
            crate::quiet::KEYS,
            self.court
                .quiet_loads
                .load(std::sync::atomic::Ordering::SeqCst)
        );
        println!("cancellations: {}", tally.cancellations);
        println!("faults: {}", blows.values().sum::<u32>());
        for (blow, count) in blows {
            match blow {
                Blow::Fault(fault) => println!("  {fault:?}: {count}"),
                Blow::KillClaimHolder => println!("  {blow:?}: {count}"),
            }
        }
        println!("checks: {}", tally.checks.values().sum::<u64>());
        for (promise, count) in &tally.checks {
            println!("  {promise:?}: {count}");
        }
        println!("violations: {}", self.court.violations());
    }
}

/// Known on Linux only.
fn resident_kibibytes(process: u32) -> Option<u32> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:"))?;
    line.trim().strip_suffix(" kB")?.parse().ok()
}
