//! Breaks one thing after another.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::sleep;
use std::time::{Duration, Instant};

use cache_tests::history::{Event, Fault};
use cache_tests::proxy::Proxy;
use cache_tests::server::Port;

use crate::court::Court;
use crate::crew::{Crew, SEATS};
use crate::deployment::Deployment;
use crate::quiet;

/// Long enough for the judge to hold every instance to every promise again.
const CALM: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Blow {
    Fault(Fault),
    KillClaimHolder,
}

/// Longer than a backlog waits before it becomes a clear.
const SHARD_FROZEN_FOR: Duration = Duration::from_secs(12);

/// By then every instance has noticed a failover, and has replayed what it lost.
const NOTICED: Duration = Duration::from_secs(2);

/// The blows of one round.
fn blows(servers: &Deployment) -> Vec<Blow> {
    use Fault::{
        Deaf, Failover, Flush, Frozen, HalfOpen, Lossy, OutOfMemory, ReadOnly, Refused, Restart,
        ShardFrozen, Slow, Switchover, Unsubscribed,
    };
    let on_servers: &[_] = match servers {
        // A Cluster node takes no REPLICAOF.
        Deployment::Single(_, it) if it.has_slots() => &[Restart, Frozen, OutOfMemory, Flush],
        Deployment::Single(..) => &[Restart, Frozen, OutOfMemory, Flush, ReadOnly],
        Deployment::Sentinel(_) => &[Failover, Switchover],
        Deployment::Cluster(_) => &[Failover, Failover, Switchover, ShardFrozen],
    };
    let faults = [Refused, HalfOpen, Slow, Unsubscribed, Deaf, Lossy]
        .iter()
        .chain(on_servers);
    faults
        .copied()
        .map(Blow::Fault)
        .chain([Blow::KillClaimHolder])
        .collect()
}

pub(crate) struct Saboteur<'a> {
    servers: &'a Deployment,
    court: &'a Court,
    crew: &'a Crew,
}

impl<'a> Saboteur<'a> {
    pub(crate) fn new(servers: &'a Deployment, court: &'a Court, crew: &'a Crew) -> Self {
        Self {
            servers,
            court,
            crew,
        }
    }

    /// Deals whole rounds of every blow, with calm after each, until `span` has passed.
    pub(crate) fn run(&self, span: Duration) -> anyhow::Result<BTreeMap<Blow, u32>> {
        let start = Instant::now();
        let longest = (span / 16).clamp(Duration::from_millis(500), Duration::from_secs(5));
        let some_time = || longest.mul_f64(fastrand::f64());
        let mut dealt = BTreeMap::new();
        while dealt.is_empty() || start.elapsed() < span {
            let mut round = blows(self.servers);
            fastrand::shuffle(&mut round);
            for blow in round {
                let (began, loads) = (Instant::now(), self.court.quiet_loads.load(SeqCst));
                match blow {
                    Blow::Fault(fault) => self.inflict(fault, some_time()),
                    Blow::KillClaimHolder => self.crew.kill_claim_holder()?,
                }
                sleep(some_time());
                let loads = self.court.quiet_loads.load(SeqCst) - loads;
                if f64::from(loads) > quiet::allowance(began.elapsed(), SEATS) {
                    let storm = format!(
                        "{blow:?} took {:?}, and {loads} loads of the keys that nobody writes",
                        began.elapsed()
                    );
                    self.court.storms.lock().push(storm);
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
            for proxy in &seat.proxies {
                break_path(proxy, fault);
            }
            sleep(span);
            seat.proxies.iter().for_each(Proxy::heal);
        }
        self.court.announce(Event::Healed(on));
    }

    fn on_server(&self, fault: Fault, span: Duration) {
        let server = &self.servers.servers()[0];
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
            Fault::Failover => {
                self.servers
                    .fail_over(span.clamp(Duration::from_millis(300), Duration::from_secs(1)));
                sleep(NOTICED);
            }
            Fault::Switchover => {
                self.servers.switch_over();
                sleep(NOTICED);
            }
            Fault::ShardFrozen => {
                let without_replica = &self.servers.servers()[2];
                without_replica.freeze();
                sleep(SHARD_FROZEN_FOR);
                without_replica.thaw();
            }
            Fault::Flush => server.run(&["FLUSHALL"]),
            _ => unreachable!("{fault:?} is not dealt to the server"),
        }
    }
}

fn break_path(proxy: &Proxy, fault: Fault) {
    match fault {
        Fault::Refused => proxy.refuse(),
        Fault::HalfOpen => proxy.black_hole(),
        Fault::Slow => proxy.delay(Duration::from_millis(fastrand::u64(20..300))),
        Fault::Unsubscribed => proxy.cut_subscribers(),
        Fault::Deaf => proxy.drop_all_messages(),
        Fault::Lossy => (0..8).for_each(|_| proxy.drop_next_write()),
        _ => unreachable!("{fault:?} is not dealt to a proxy"),
    }
}
