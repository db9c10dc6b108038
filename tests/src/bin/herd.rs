//! One process of a stampede: `herd URL` sends 250 callers to one cold key.
//!
//! It says `ready`, and after a line on its input starts them and says `waiting`. A load ends after
//! the next line. Last it says how many loads it ran and how many callers got the value.

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Context;
use cache_core::{CacheManager, Config, cacheable};
use cache_redis::RedisStore;
use cache_tests::rig::{Gate, seconds, start};
use tokio::io::{AsyncBufReadExt, BufReader, stdin};

static LOADS: AtomicUsize = AtomicUsize::new(0);

#[cacheable(cache = "reports", key = id, max_wait = "2m")]
async fn report(gate: Gate, id: u64) -> u64 {
    LOADS.fetch_add(1, Ordering::SeqCst);
    gate.pass().await;
    id * 6
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let url = std::env::args().nth(1).context("usage: herd URL")?;
    let config = Config::default()
        .namespace("herd")
        .store_timeout(seconds(60));
    let builder = CacheManager::builder().config(config);
    let caches = builder.store(RedisStore::new(url)?).build().await?;
    caches.install()?;
    let (mut cues, gate) = (BufReader::new(stdin()).lines(), Gate::default());
    let healthy = async || caches.health().state() == cache_core::State::Healthy;
    cache_tests::rig::eventually("the process has joined", healthy).await;

    println!("ready");
    cues.next_line().await?;
    let mut callers = Vec::new();
    for _ in 0..250 {
        callers.push(start(report(gate.clone(), 7)).await);
    }
    println!("waiting");
    cues.next_line().await?;
    gate.open();

    let answers = futures_util::future::try_join_all(callers).await?;
    let answered = answers.iter().filter(|&&it| it == 42).count();
    println!("{} {answered}", LOADS.load(Ordering::SeqCst));
    Ok(())
}
