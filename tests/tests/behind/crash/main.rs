//! Three processes make 100,000 acknowledged writes, while workers are killed with `kill -9` and
//! their sinks fail at random. A SQLite file must end with every last value and exact counters.

mod worker;
mod writer;

use std::collections::BTreeMap;
use std::process::Stdio;
use std::time::Instant;

use cache_core::behind::{Counters, WriteBehind};
use cache_core::{CacheManager, Config};
use cache_redis::RedisStore;
use cache_tests::rig::seconds;
use cache_tests::server::Server;
use futures_util::future::select_all;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use writer::{Expected, WRITERS};

const NAME: &str = "no_acknowledged_write_behind_is_lost_or_counted_twice";
const ROUNDS: usize = 25;
const WRITES_PER_ROUND: usize = 4000;

/// No store timeout comes into play, which would leave an increment uncertain.
const CONFIG: &str = "
    namespace = 'shop'
    store_timeout = '2m'
    [defaults]
    write_behind = true
    flush_interval = '20ms'
    flush_batch = 100
    flush_timeout = '1s'
    flush_backoff = '1ms'
    flush_attempts = 1000
    drain_timeout = '2m'";

struct Handles {
    caches: CacheManager,
    seen: WriteBehind<i64, i64>,
    views: Counters<i64>,
}

impl Handles {
    async fn open(url: &str) -> Self {
        let caches = CacheManager::builder()
            .config(Config::from_toml(CONFIG).unwrap())
            .store(RedisStore::new(url).unwrap());
        let caches = caches.build().await.unwrap();
        let healthy = async || caches.health().state() == cache_core::State::Healthy;
        cache_tests::rig::eventually("Redis is reached", healthy).await;
        Self {
            seen: caches.cache("seen").write_behind().unwrap(),
            views: caches.cache("views").counters().unwrap(),
            caches,
        }
    }
}

/// A copy of this program. It ends when its input does, and so with the test.
struct Process {
    child: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Process {
    fn start(arguments: &[&str]) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(arguments).kill_on_drop(true);
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap()).lines();
        Self { child, output }
    }

    async fn tell(&mut self, line: &str) {
        let (input, line) = (self.child.stdin.as_mut().unwrap(), format!("{line}\n"));
        input.write_all(line.as_bytes()).await.unwrap();
    }

    async fn hear(&mut self) -> String {
        let line = self.output.next_line().await.unwrap();
        line.expect("the process is alive")
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    let mut filters = arguments
        .iter()
        .filter(|it| !it.starts_with('-'))
        .peekable();
    match arguments[..] {
        ["--writer", url, number] => writer::run(url, number.parse().unwrap()).await,
        ["--worker", url, file] => worker::run(url, file).await,
        _ if arguments.contains(&"--list") => println!("{NAME}: test"),
        _ if filters.peek().is_some() && !filters.any(|it| NAME.contains(it)) => {
            println!("test {NAME} ... filtered out");
        }
        _ => {
            let test = tokio::time::timeout(seconds(900), test());
            test.await.expect("the test hangs");
            println!("test {NAME} ... ok");
        }
    }
}

async fn test() {
    let (server, folder, began) = (
        Server::start(),
        tempfile::tempdir().unwrap(),
        Instant::now(),
    );
    let (url, file) = (server.url(), folder.path().join("shop.db"));
    let file = file.to_str().unwrap();
    let pool = worker::create(file).await;
    let start_worker = || Process::start(&["--worker", &url, file]);
    let start_writer = |number: usize| Process::start(&["--writer", &url, &number.to_string()]);
    let mut workers = [start_worker(), start_worker()];
    let mut writers: [_; WRITERS] = std::array::from_fn(start_writer);

    for _ in 0..ROUNDS {
        for worker in &mut workers {
            worker.tell("stall").await;
        }
        for (number, writer) in writers.iter_mut().enumerate() {
            let share = (number..WRITES_PER_ROUND).step_by(WRITERS).count();
            writer.tell(&share.to_string()).await;
        }
        // One dies with a batch in its hands, and the other wherever it is then.
        let stalls = workers.iter_mut().map(|worker| Box::pin(worker.hear()));
        select_all(stalls).await;
        for worker in &mut workers {
            worker.child.kill().await.unwrap();
            *worker = start_worker();
        }
        for writer in &mut writers {
            assert_eq!(writer.hear().await, "done");
        }
    }

    let mut expected = Expected::default();
    for writer in &mut writers {
        drop(writer.child.stdin.take());
        expected.merge(serde_json::from_str(&writer.hear().await).unwrap());
    }
    assert_eq!(expected.writes, 100_000);
    let handles = Handles::open(&url).await;
    handles.seen.flush().await.unwrap();
    handles.views.flush().await.unwrap();

    let rows = async |table: &str| -> BTreeMap<i64, i64> {
        let query = format!("SELECT id, value FROM {table}");
        let rows = sqlx::query_as(sqlx::AssertSqlSafe(query))
            .fetch_all(&pool)
            .await
            .unwrap();
        rows.into_iter().collect()
    };
    assert!(rows("seen").await == expected.seen, "a last value is lost");
    assert!(rows("views").await == expected.views, "a counter is wrong");
    let (applied, repeated) = (rows("updates").await[&1], rows("updates").await[&0]);
    assert!(repeated > 0, "nothing was delivered twice");
    println!(
        "{} writes, {} kills, {applied} updates applied, {repeated} repeats skipped, {:.1?}",
        expected.writes,
        2 * ROUNDS,
        began.elapsed()
    );
}
