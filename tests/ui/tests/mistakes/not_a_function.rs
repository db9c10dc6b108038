use cache_core::{cache_evict, cacheable};

#[cache_evict(cache = "rows", all)]
struct Rows;

trait Table {
    #[cacheable(cache = "rows", key = id)]
    async fn row(&self, id: u64) -> u64;
}

fn main() {}
