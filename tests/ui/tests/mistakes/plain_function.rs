use cache_core::{cache_evict, cacheable};

#[cacheable(cache = "rows")]
fn row(id: u64) -> impl Future<Output = u64> {
    async move { id }
}

// The function stays callable, so this adds no error.
async fn caller() -> u64 {
    row(1).await
}

type Pending = std::pin::Pin<Box<dyn Future<Output = ()>>>;

#[cache_evict(cache = "rows", key = id)]
fn delete(id: u64) -> Pending {
    Box::pin(async {})
}

#[cacheable(cache = "rows", key = id, background)]
fn refreshed(id: u64) -> u64 {
    id
}

#[cacheable(cache = "rows", key = id)]
const fn constant(id: u64) -> u64 {
    id
}

#[cacheable(cache = "rows", key = id)]
fn awaits(id: u64) -> u64 {
    caller().await
}

fn main() {}
