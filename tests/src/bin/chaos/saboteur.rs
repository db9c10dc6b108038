//! Breaks one thing after another.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use cache_tests::history::{Event, Fault};
use cache_tests::proxy::{Imitation, Proxy};
use cache_tests::server::{Port, Server};

use crate::court::Court;
use crate::crew::Crew;

/// Long enough for the judge to hold every instance to every promise again.
const CALM: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Blow {
    Fault(Fault),
    KillClaimHolder,
}

const BLOWS: [Blow; 12] = [
    Blow::Fault(Fault::Refused),
    Blow::Fault(Fault::HalfOpen),
    Blow::Fault(Fault::Restart),
    Blow::Fault(Fault::Frozen),
    Blow::Fault(Fault::Slow),
    Blow::Fault(Fault::OutOfMemory),
    Blow::Fault(Fault::ReadOnly),
    Blow::Fault(Fault::Flush),
    Blow::Fault(Fault::Unsubscribed),
    Blow::Fault(Fault::Deaf),
    Blow::Fault(Fault::Lossy),
    Blow::KillClaimHolder,
];

pub(crate) struct Saboteur<'a> {
    server: &'a Server,
    court: &'a Court,
    crew: &'a Crew,
}

impl<'a> Saboteur<'a> {
    pub(crate) fn new(server: &'a Server, court: &'a Court, crew: &'a Crew) -> Self {
        Self {
            server,
            court,
            crew,
        }
    }

    /// Deals whole rounds of every blow, with calm after each, until `span` has passed.
    pub(crate) fn run(
        &self,
        span: Duration,
        imitation: Imitation,
    ) -> anyhow::Result<BTreeMap<Blow, u32>> {
        let start = Instant::now();
        let longest = (span / 16).clamp(Duration::from_millis(500), Duration::from_secs(5));
        let some_time = || longest.mul_f64(fastrand::f64());
        let mut dealt = BTreeMap::new();
        while dealt.is_empty() || start.elapsed() < span {
            let mut round = BLOWS.to_vec();
            // A Cluster node takes no REPLICAOF.
            round.retain(|it| !imitation.has_slots() || *it != Blow::Fault(Fault::ReadOnly));
            fastrand::shuffle(&mut round);
            for blow in round {
                sleep(some_time());
                match blow {
                    Blow::Fault(fault) => self.inflict(fault, some_time()),
                    Blow::KillClaimHolder => self.crew.kill_claim_holder()?,
                }
                *dealt.entry(blow).or_default() += 1;
            }
            sleep(CALM);
            self.court.announce(Event::Tick);
        }
        Ok(dealt)
    }

    fn inflict(&self, fault: Fault, span: Duration) {
        let seat = &self.crew.seats[fastrand::usize(..self.crew.seats.len())];
        let on = (!fault.is_global()).then(|| seat.instance());
        self.court.announce(Event::Fault(on, fault));
        if fault.is_global() {
            self.on_server(fault, span);
        } else {
            on_path(&seat.proxy, fault, span);
        }
        self.court.announce(Event::Healed(on));
    }

    fn on_server(&self, fault: Fault, span: Duration) {
        let server = self.server;
        match fault {
            Fault::Restart => {
                server.kill();
                sleep(span);
                server.restart();
                server.wait_until_serving();
            }
            Fault::Frozen => {
                server.freeze();
                sleep(span);
                server.thaw();
            }
            Fault::OutOfMemory => {
                server.run(&["CONFIG", "SET", "maxmemory", "1"]);
                sleep(span);
                server.run(&["CONFIG", "SET", "maxmemory", "0"]);
            }
            Fault::ReadOnly => {
                // A replica of a port where nothing listens keeps its data.
                let nobody = Port::reserve();
                let port = nobody.address().port().to_string();
                server.run(&["REPLICAOF", "127.0.0.1", &port]);
                sleep(span);
                server.run(&["REPLICAOF", "NO", "ONE"]);
            }
            Fault::Flush => server.run(&["FLUSHALL"]),
            _ => unreachable!("{fault:?} is not dealt to the server"),
        }
    }
}

fn on_path(proxy: &Proxy, fault: Fault, span: Duration) {
    match fault {
        Fault::Refused => proxy.refuse(),
        Fault::HalfOpen => proxy.black_hole(),
        Fault::Slow => proxy.delay(Duration::from_millis(fastrand::u64(20..300))),
        Fault::Unsubscribed => proxy.cut_subscribers(),
        Fault::Deaf => proxy.drop_all_messages(),
        Fault::Lossy => (0..8).for_each(|_| proxy.drop_next_write()),
        _ => unreachable!("{fault:?} is not dealt to a proxy"),
    }
    sleep(span);
    proxy.heal();
}
