//! The peer: one instance of a fleet, which answers each line of its input with one line.
//!
//! This source is also built against every release, so it may use only what release 1 has.
//! It is a library so that its module paths, which implicit keys record, are alike in each build.

mod behind;
mod service;
mod values;

use std::time::Duration;

use cache_core::{CacheManager, CacheStats, Config, Consistency, Settings, State};
use cache_redis::RedisStore;
use tokio::io::{AsyncBufReadExt, BufReader, stdin};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

/// How long a command may take on a loaded machine.
const MAX_WAIT: Duration = Duration::from_secs(60);

/// Joins the fleet, prints the version that it was built from, and serves until its input ends.
///
/// # Panics
///
/// If a command is unknown, fails or hangs.
#[tokio::main(flavor = "current_thread")]
pub async fn run() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [url, config] = &arguments[..] else {
        panic!("usage: peer URL CONFIG");
    };
    let joined = timeout(MAX_WAIT, Peer::join(url, config)).await;
    let mut peer = joined.expect("Redis is reached");
    println!(env!("CARGO_PKG_VERSION"));

    let mut lines = BufReader::new(stdin()).lines();
    while let Some(line) = lines.next_line().await.unwrap() {
        let words: Vec<&str> = line.split(' ').collect();
        let answer = timeout(MAX_WAIT, Box::pin(peer.answer(&words))).await;
        println!("{}", answer.expect("the command ends"));
    }
    peer.caches.shutdown().await;
}

struct Peer {
    caches: CacheManager,
    config: Config,
    /// Ends the load that `hold` began.
    gate: Option<oneshot::Sender<()>>,
    /// The read that `hold` or `start` began.
    read: Option<JoinHandle<u64>>,
}

impl Peer {
    async fn join(url: &str, config: &str) -> Self {
        let config = Config::from_toml(config).unwrap();
        let builder = CacheManager::builder()
            .config(config.clone())
            .store(RedisStore::new(url).unwrap());
        let caches = builder.build().await.unwrap();
        caches.install().unwrap();
        while caches.health().state() != State::Healthy {
            sleep(Duration::from_millis(1)).await;
        }
        Self {
            caches,
            config,
            gate: None,
            read: None,
        }
    }

    async fn answer(&mut self, words: &[&str]) -> String {
        match *words {
            ["read", ref what @ ..] => self.read(what).await,
            ["write", ref what @ ..] => {
                service::write(&self.caches, what).await;
                "done".into()
            }
            ["behind", ref what @ ..] => behind::answer(&self.caches, what).await,
            // Begins a read, and answers once its load runs. The load lasts until `finish`.
            ["hold", id, row] => {
                let ((began, has_begun), (gate, opened)) = (oneshot::channel(), oneshot::channel());
                let row = number(row);
                self.gate = Some(gate);
                self.spawn_read(number(id), async move {
                    began.send(()).unwrap();
                    opened.await.unwrap();
                    row
                });
                has_begun.await.unwrap();
                "loading".into()
            }
            ["start", id, row] => {
                self.spawn_read(number(id), std::future::ready(number(row)));
                "started".into()
            }
            ["finish"] => {
                if let Some(gate) = self.gate.take() {
                    gate.send(()).unwrap();
                }
                self.read.take().unwrap().await.unwrap().to_string()
            }
            ["become-strict"] => {
                let strict = Settings::new().consistency(Consistency::Strict);
                let config = self.config.clone().cache("prices", strict);
                self.caches.reload(config).unwrap();
                "done".into()
            }
            ["health"] => format!(
                "{:?}, {} gaps, {} store errors",
                self.caches.health().state(),
                self.caches.health().gaps(),
                self.count(|it| it.store_errors),
            ),
            ["unreadable"] => self.count(|it| it.unreadable).to_string(),
            _ => panic!("unknown command: {words:?}"),
        }
    }

    /// Gives the value and the levels that answered, as in `7 from l2`.
    async fn read(&self, what: &[&str]) -> String {
        let counts = || {
            [
                ("l1", self.count(|it| it.l1_hits)),
                ("l2", self.count(|it| it.l2_hits)),
                ("origin", self.count(|it| it.loads)),
            ]
        };
        let before = counts();
        let value = service::read(&self.caches, what).await;
        let moved = counts().into_iter().filter(|it| !before.contains(it));
        let levels: Vec<_> = moved.map(|(level, _)| level).collect();
        format!("{value} from {}", levels.join(" and "))
    }

    fn spawn_read(&mut self, id: u64, load: impl Future<Output = u64> + Send + 'static) {
        let prices = self.caches.cache::<u64>("prices");
        let read = async move { prices.get_or_load(&id, || load).await };
        self.read = Some(tokio::spawn(read));
    }

    /// One counter, summed over all caches.
    fn count(&self, counter: fn(&CacheStats) -> u64) -> u64 {
        let stats = self.caches.stats();
        stats.caches().map(|(_, it)| counter(it)).sum()
    }
}

fn number(word: &str) -> u64 {
    word.parse().expect("a number")
}
