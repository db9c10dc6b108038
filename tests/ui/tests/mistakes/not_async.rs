use cache_core::{cache_evict, cacheable};

#[cacheable(cache = "rows")]
fn row(id: u64) -> u64 {
    id
}

// The function stays callable, so this adds no error.
fn caller() -> u64 {
    row(1)
}

#[cache_evict(cache = "rows", all)]
struct Rows;

trait Table {
    #[cacheable(cache = "rows", key = id)]
    async fn row(&self, id: u64) -> u64;
}

fn main() {}
