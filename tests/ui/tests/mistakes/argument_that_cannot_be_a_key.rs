use cache_core::cacheable;

struct Pool;

#[cacheable(cache = "rows")]
async fn implicit(db: &Pool, id: u64) {}

#[cacheable(cache = "rows", key = (db, id))]
async fn stated(db: &Pool, id: u64) {}

#[cacheable(cache = "rows", key = id, tags = [db])]
async fn tag(db: &Pool, id: u64) {}

fn main() {}
