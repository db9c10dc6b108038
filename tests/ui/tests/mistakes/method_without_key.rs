use cache_core::cacheable;

struct Table;

impl Table {
    #[cacheable(cache = "rows")]
    async fn row(&self, id: u64) -> u64 {
        id
    }
}

fn main() {}
