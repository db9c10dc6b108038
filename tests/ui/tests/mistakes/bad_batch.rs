use cache_core::cacheable;

#[cacheable(cache = "rows", for id in ids)]
async fn without_key(ids: &[u64]) {}

#[cacheable(cache = "rows", for id in ids.to_vec(), key = id)]
async fn not_an_argument(ids: &[u64]) {}

#[cacheable(cache = "rows", for id in ids, key = id, background)]
async fn in_background(ids: &[u64]) {}

#[cacheable(cache = "rows", for id in ids, key = id, not_found = ())]
async fn with_not_found(ids: &[u64]) {}

#[cacheable(cache = "rows", for id in ids, key = id)]
async fn not_a_map(ids: &[u64]) -> Vec<u64> {
    ids.to_vec()
}

fn main() {}
