use cache_core::{cache_evict, cache_put, declare_cache};

#[declare_cache(name = "rows")]
const ROWS: fn(tenant: &str, id: u64) -> String;

#[cache_evict(cache = ROWS, key = id)]
async fn part_missing(id: u64) {}

#[cache_evict(cache = ROWS, key = (tenant, id))]
async fn wrong_part(tenant: &str, id: bool) {}

#[cache_put(cache = ROWS, key = (tenant, id))]
async fn wrong_value(tenant: &str, id: u64) -> Option<u64> {
    None
}

fn main() {}
