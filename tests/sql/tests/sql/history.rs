//! The history checker judges each read of a fleet whose writers race the loads, and whose leader is killed.
//!
//! Each cell of the checker is a join, and a write changes either the joined row or the join key.

#![expect(clippy::similar_names, reason = "a call reads a cell")]

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cache_core::cacheable;
use cache_postgres_tests::server::Server;
use cache_sqlx::Db;
use cache_sqlx_tests::MAX_WAIT;
use cache_tests::history::{
    self, Allowance, Cache, Call, Cell, Event, Flavour, Ledger, Op, Outcome, Promise, Reader,
    Revision, Setup, Table, Value, Version, Writer,
};
use futures_util::future::join_all;
use sqlx::PgPool;

use crate::rig::{Database, Instance};

const ROWS: u8 = 2;
const WRITES: u32 = 40;

/// The `slots` from 0 are the checker's items, and those from `ROWS` its roles.
const SCHEMA: &str = "
CREATE TABLE slots (id int PRIMARY KEY, value bigint);
CREATE TABLE values (id bigint PRIMARY KEY, version bigint);
ALTER TABLE slots REPLICA IDENTITY FULL;
ALTER TABLE values REPLICA IDENTITY FULL;
INSERT INTO slots SELECT n, -1 - n FROM generate_series(0, 3) n;
INSERT INTO values SELECT value, 0 FROM slots";

const UPDATE: &str =
    "UPDATE values SET version = $2 WHERE id = (SELECT value FROM slots WHERE id = $1)";
const REPOINT: &str =
    "WITH new AS (INSERT INTO values VALUES ($2, $2)) UPDATE slots SET value = $2 WHERE id = $1";

async fn query(db: &Db, slot: i32) -> sqlx::Result<i64> {
    let sql = "SELECT version FROM slots s JOIN values v ON v.id = s.value WHERE s.id = $1";
    let version = sqlx::query_scalar(sql).bind(slot).fetch_one(db).await;
    // Gives a write the time to overtake the load.
    tokio::time::sleep(Duration::from_millis(fastrand::u64(..8))).await;
    version
}

#[cacheable(cache = "items", key = slot)]
async fn item(db: &Db, slot: i32) -> sqlx::Result<i64> {
    query(db, slot).await
}

#[cacheable(cache = "roles", key = slot)]
async fn role(db: &Db, slot: i32) -> sqlx::Result<i64> {
    query(db, slot).await
}

struct History {
    ledger: Mutex<Ledger>,
    calls: AtomicU64,
    is_over: AtomicBool,
    /// The checker numbers a row's versions as it is told of them, so they must commit in that order.
    row_locks: [tokio::sync::Mutex<()>; 2 * ROWS as usize],
}

fn slot(cell: Cell) -> u8 {
    cell.id + ROWS * u8::from(cell.row().table == Table::Roles)
}

fn random_cell() -> Cell {
    let cache = if fastrand::bool() {
        Cache::Items
    } else {
        Cache::Roles
    };
    Cell {
        cache,
        id: fastrand::u8(..ROWS),
    }
}

impl History {
    fn record(&self, event: Event) -> Option<Revision> {
        self.ledger.lock().unwrap().record(event)
    }

    fn begin(&self, instance: u32, op: Op) -> Call {
        let call = Call {
            instance: history::Instance(instance),
            number: self.calls.fetch_add(1, Relaxed),
        };
        self.record(Event::Began(call, op, Duration::ZERO));
        call
    }

    async fn read(&self, (number, instance): &(u32, Instance), cell: Cell) {
        let (db, slot) = (&instance.db, slot(cell).into());
        let call = self.begin(*number, Op::Read(Reader::Macro, cell));
        let version = match cell.cache {
            Cache::Items => instance.caches.scope(item(db, slot)).await,
            _ => instance.caches.scope(role(db, slot)).await,
        };
        let value = Value {
            fleet: 0,
            cell,
            version: Version(version.unwrap().cast_unsigned()),
            maker: call,
            draft: None,
        };
        self.record(Event::Ended(call, Outcome::Saw(value)));
    }

    /// A third of the writes come from another program, and count once the instance has caught up.
    async fn write(&self, (number, instance): &(u32, Instance), cell: Cell, outside: &PgPool) {
        let writer = if cell.cache == Cache::Items {
            Writer::Evict
        } else {
            Writer::EvictBoth
        };
        let row_lock = self.row_locks[usize::from(slot(cell))].lock().await;
        let call = self.begin(*number, Op::Write(writer, cell.id));
        let revision = self.record(Event::Committed {
            call,
            deletes: false,
        });
        let write = sqlx::query(if fastrand::bool() { UPDATE } else { REPOINT })
            .bind(i32::from(slot(cell)))
            .bind(revision.unwrap().version.0.cast_signed());
        if fastrand::u8(..3) == 0 {
            write.execute(outside).await.unwrap();
            instance.catch_up().await;
        } else {
            write.execute(&instance.db).await.unwrap();
        }
        drop(row_lock);
        self.record(Event::Ended(call, Outcome::Applied));
        self.record(Event::Closed(call));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_read_breaks_a_promise_under_racing_writers_and_a_dead_leader() {
    let (database, redis) = (Database::start(SCHEMA).await, Server::start());
    let mut leader = database.leader_process(&redis.url()).await;
    let mut instances = Vec::new();
    for number in 1..=2 {
        let config = "[caches.items]\nconsistency = 'strict'";
        let instance = Instance::start(&database.server.url(), Some(&redis.url()), config).await;
        instances.push((number, instance));
    }
    let mut setup = Setup::new(
        0,
        ROWS,
        [Flavour::Strict, Flavour::Eventual, Flavour::Eventual],
    );
    setup.degraded_ttl = Duration::from_hours(1);
    let allowance = Allowance {
        message: MAX_WAIT,
        scheduling: MAX_WAIT,
    };
    let history = Arc::new(History {
        ledger: Mutex::new(Ledger::new(setup, allowance)),
        calls: AtomicU64::default(),
        is_over: AtomicBool::default(),
        row_locks: Default::default(),
    });

    let readers = instances.iter().cycle().take(6).cloned().map(|instance| {
        let history = Arc::clone(&history);
        tokio::spawn(async move {
            while !history.is_over.load(Relaxed) {
                history.read(&instance, random_cell()).await;
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        })
    });
    let readers: Vec<_> = readers.collect();
    for round in 0..WRITES {
        let writes = join_all(instances.iter().map(async |instance| {
            let cell = random_cell();
            history.write(instance, cell, &database.pool).await;
            history.read(instance, cell).await;
        }));
        let kill = async {
            if round == WRITES / 2 {
                leader.kill().unwrap();
            }
        };
        tokio::join!(writes, kill);
    }
    history.is_over.store(true, Relaxed);
    for reader in readers {
        reader.await.unwrap();
    }
    leader.wait().unwrap();

    let ledger = history.ledger.lock().unwrap();
    assert!(ledger.violation().is_none(), "{ledger}");
    for promise in [
        Promise::ReadYourWrites,
        Promise::Strict,
        Promise::RightValue,
    ] {
        assert!(ledger.tally().checks[&promise] > 0);
    }
    let loads = instances
        .iter()
        .map(|(_, it)| it.count("items") + it.count("roles"));
    assert!(
        loads.sum::<u64>() < ledger.tally().reads,
        "nothing was cached"
    );
}
