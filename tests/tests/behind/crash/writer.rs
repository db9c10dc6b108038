//! A process that writes, and remembers what was acknowledged.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, BufReader, stdin};

use crate::Handles;

pub(crate) const WRITERS: usize = 3;

/// Each has values of its own, so that it knows which was last. All share the counters.
const TASKS: usize = 16;
const VALUES_PER_TASK: usize = 100;
const COUNTERS: i64 = 500;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Expected {
    pub(crate) writes: usize,
    pub(crate) seen: BTreeMap<i64, i64>,
    pub(crate) views: BTreeMap<i64, i64>,
}

impl Expected {
    pub(crate) fn merge(&mut self, other: Self) {
        self.writes += other.writes;
        self.seen.extend(other.seen);
        for (id, amount) in other.views {
            *self.views.entry(id).or_default() += amount;
        }
    }
}

/// Makes as many writes as each line of input says, and at its end reports them all.
pub(crate) async fn run(url: &str, number: usize) {
    let (handles, mut expected) = (Handles::open(url).await, Expected::default());
    let mut input = BufReader::new(stdin()).lines();
    while let Some(line) = input.next_line().await.unwrap() {
        let count: usize = line.parse().unwrap();
        let share = |task| (task..count).step_by(TASKS).count();
        let tasks = (0..TASKS).map(|task| write(&handles, number * TASKS + task, share(task)));
        for written in join_all(tasks).await {
            expected.merge(written);
        }
        println!("done");
    }
    handles.caches.shutdown().await;
    println!("{}", serde_json::to_string(&expected).unwrap());
}

async fn write(handles: &Handles, task: usize, count: usize) -> Expected {
    let mut expected = Expected::default();
    for _ in 0..count {
        if fastrand::bool() {
            let id = task * VALUES_PER_TASK + fastrand::usize(..VALUES_PER_TASK);
            let (id, value) = (i64::try_from(id).unwrap(), fastrand::i64(..));
            handles.seen.set(&id, &value).await.unwrap();
            expected.seen.insert(id, value);
        } else {
            let (id, amount) = (fastrand::i64(0..COUNTERS), fastrand::i64(1..10));
            handles.views.add(&id, amount).await.unwrap();
            *expected.views.entry(id).or_default() += amount;
        }
        expected.writes += 1;
    }
    expected
}
