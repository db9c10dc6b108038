//! Shows the judges what Redis holds.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use cache_core::CacheManager;
use cache_redis::RedisStore;
use cache_tests::history::{Call, Event, Instance, Op, Reader, Setup, peek};

use crate::court::{self, Court};
use crate::deployment::Deployment;

const INTERVAL: Duration = Duration::from_millis(100);

pub(crate) fn run(servers: &Deployment, court: &Court, over: &AtomicBool) -> anyhow::Result<()> {
    // On such a server each of its new managers would void the cache.
    if servers.imitation().lacks_identity() {
        return Ok(());
    }
    let proxies = servers.proxies();
    let store = servers.route(&proxies).store()?;
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().build()?.block_on(async {
        while !over.load(Ordering::Relaxed) {
            for setup in court::setups(court.replays).filter(|setup| setup.flavours[0].has_l2()) {
                inspect(&store, court, &setup).await?;
                for proxy in &proxies {
                    proxy.take_commands();
                }
                tokio::time::sleep(INTERVAL).await;
            }
        }
        Ok(())
    })
}

/// The reads begin before their manager exists, so no stamp that it holds is older than they are.
async fn inspect(store: &RedisStore, court: &Court, setup: &Setup) -> anyhow::Result<()> {
    let instance = Instance::WITNESS;
    let calls = (0..).map(|number| Call { instance, number });
    let reads: Vec<_> = calls.zip(setup.cells()).collect();
    for &(call, cell) in &reads {
        let op = Op::Read(Reader::Peek, cell);
        court.record(setup.fleet, Event::Began(call, op, Duration::ZERO));
    }
    let caches = CacheManager::builder().config(setup.witness_config());
    let caches = caches.store(store.clone()).build().await?;
    for (call, cell) in reads {
        let outcome = peek(&caches, cell).await;
        court.record(setup.fleet, Event::Ended(call, outcome));
    }
    caches.shutdown().await;
    Ok(())
}
