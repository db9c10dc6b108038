//! Promise 9 in a fleet of processes, whose writers never evict.
//!
//! In each round the instances have every row cached, and keep reading. Writers change each row in
//! one burst, and a fault strikes part of the way through. Once the slot has passed the last commit,
//! every instance must come to give the database's rows. No entry expires, and no row is written
//! again, so a lost invalidation or a late fill stays stale until the check fails.

use std::time::Instant;

use cache_postgres_tests::{Postgres, stock};
use cache_tests::rig::{eventually, seconds};
use cache_tests::server::Server;
use rustix::process::Signal;

use crate::process::Process;
use crate::shop::{CAPPED, caught_up, is, log_is_released};

const ROWS: i64 = 120;

#[derive(Clone, Copy, Debug)]
enum Fault {
    LeaderKilled,
    LeaderFrozen,
    WritersKilled,
    PostgresKilled,
    RedisKilled,
    /// The leader dies with invalidations that Redis has not taken.
    LeaderKilledWhileRedisRefuses,
    AllInstancesKilled,
}

struct Fleet {
    instances: Vec<Process>,
    postgres: Postgres,
    redis: Server,
}

#[tokio::test]
async fn no_change_is_missed_whichever_process_dies() {
    let faults = [
        Fault::LeaderKilled,
        Fault::WritersKilled,
        Fault::PostgresKilled,
        Fault::LeaderKilledWhileRedisRefuses,
        Fault::AllInstancesKilled,
        Fault::LeaderFrozen,
        Fault::RedisKilled,
    ];
    suffer(CAPPED, &faults).await;
}

#[tokio::test]
async fn a_temporary_slot_passes_from_leader_to_leader_without_a_clear_or_a_loss() {
    let faults = [
        Fault::LeaderKilled,
        Fault::LeaderKilledWhileRedisRefuses,
        Fault::LeaderFrozen,
    ];
    suffer("", &faults).await;
}

async fn suffer(config: &str, faults: &[Fault]) {
    let rounds = std::env::var("FEED_ROUNDS").map_or(1, |it| it.parse().unwrap());
    for _ in 0..rounds {
        let mut fleet = Fleet::start(config).await;
        for &fault in faults {
            let before = fleet.rows().await;
            fleet.write_under(fault).await;
            let after = fleet.check(fault).await;
            assert_ne!(before, after, "nothing was written under {fault:?}");
        }
    }
}

impl Fleet {
    async fn start(config: &str) -> Self {
        let mut fleet = Self {
            instances: Vec::new(),
            postgres: Postgres::start(config),
            redis: Server::start(),
        };
        let db = fleet.postgres.connect().await;
        db.batch_execute(&stock::schema(ROWS)).await.unwrap();
        // The first makes the slot and then leaves, so that the clear for it is on nobody's account.
        fleet.replenish(3).await;
        fleet.await_successor().await;
        log_is_released(&db).await;
        let first = fleet.leader().await;
        fleet.instances.remove(first);
        fleet.replenish(3).await;
        fleet
    }

    /// Waits until the leader's death would leave a slot: a lasting one, or a spare.
    async fn await_successor(&self) {
        let db = self.postgres.connect().await;
        let slots = "SELECT count(*) = 2 OR NOT bool_or(temporary) FROM pg_replication_slots";
        eventually("a slot would be left", async || is(&db, slots).await).await;
    }

    async fn replenish(&mut self, count: usize) {
        let (postgres, redis) = (self.postgres.url(), self.redis.url());
        while self.instances.len() < count {
            self.instances
                .push(Process::instance(&postgres, &redis, ROWS).await);
        }
    }

    async fn leader(&mut self) -> usize {
        let mut leader = None;
        eventually("an instance leads", async || {
            for (index, instance) in self.instances.iter_mut().enumerate() {
                if instance.ask().await.0["leader"] == true {
                    leader = Some(index);
                }
            }
            leader.is_some()
        })
        .await;
        leader.unwrap()
    }

    async fn write_under(&mut self, fault: Fault) {
        let (leader, url) = (self.leader().await, self.postgres.url());
        self.await_successor().await;
        let halves = [(0, ROWS / 2), (ROWS / 2, ROWS)];
        let mut writers = Vec::from(halves.map(|(first, end)| Process::writer(&url, first, end)));
        for _ in 0..fastrand::i64(5..ROWS / 4) {
            writers[0].next_line().await;
        }
        match fault {
            Fault::LeaderKilled => drop(self.instances.remove(leader)),
            Fault::AllInstancesKilled => self.instances.clear(),
            Fault::LeaderFrozen => self.instances[leader].signal(Signal::STOP),
            Fault::WritersKilled => writers.clear(),
            Fault::PostgresKilled => {
                self.postgres.kill();
                self.postgres.restart();
            }
            Fault::RedisKilled => {
                self.redis.snapshot();
                self.redis.kill();
            }
            Fault::LeaderKilledWhileRedisRefuses => {
                self.redis
                    .run(&["CONFIG", "SET", "min-replicas-to-write", "1"]);
            }
        }
        for writer in &mut writers {
            while writer.next_line().await.is_some() {}
        }
        match fault {
            Fault::LeaderFrozen => {
                caught_up(&self.postgres.connect().await).await;
                self.instances[leader].signal(Signal::CONT);
            }
            Fault::RedisKilled => self.redis.restart_from_snapshot(),
            Fault::LeaderKilledWhileRedisRefuses => {
                self.instances.remove(leader);
                self.redis
                    .run(&["CONFIG", "SET", "min-replicas-to-write", "0"]);
            }
            _ => {}
        }
        self.replenish(3).await;
    }

    async fn rows(&self) -> Vec<Option<i64>> {
        let query = "SELECT version FROM generate_series(0, $1::int8 - 1) id \
                     LEFT JOIN stock USING (id) ORDER BY id";
        let rows = self.postgres.connect().await.query(query, &[&ROWS]).await;
        rows.unwrap().iter().map(|it| it.get(0)).collect()
    }

    /// Gives the database's rows, once every instance gives them too.
    async fn check(&mut self, fault: Fault) -> Vec<Option<i64>> {
        let db = self.postgres.connect().await;
        // A killed writer's last commit may still be on its way.
        let writing = "SELECT count(*) > 0 FROM pg_stat_activity WHERE backend_xid IS NOT NULL";
        eventually("the writers have gone", async || !is(&db, writing).await).await;
        caught_up(&db).await;
        let (rows, began) = (self.rows().await, Instant::now());
        for instance in &mut self.instances {
            loop {
                let (health, cached) = instance.ask().await;
                // A restart of Redis voids every entry in any case.
                let may_clear = matches!(fault, Fault::RedisKilled);
                assert!(
                    may_clear || health["clears"] == 0,
                    "a clear could hide a loss under {fault:?}"
                );
                let stale = cached.iter().zip(&rows).filter(|(a, b)| a != b).count();
                if stale == 0 {
                    break;
                }
                assert!(
                    began.elapsed() < seconds(20),
                    "{stale} rows stay stale after {fault:?}"
                );
            }
        }
        rows
    }
}
