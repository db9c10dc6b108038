use cache_core::{cache_put, cacheable};

struct Draft;

#[cacheable(cache = "rows", manager = name)]
async fn manager(name: u64) {}

#[cacheable(cache = "rows", condition = id)]
async fn condition(id: u64) {}

#[cacheable(cache = "rows", not_found = ())]
async fn not_found_without_result() -> Option<u64> {
    None
}

#[cache_put(cache = "rows", key = |_| name(&draft))]
async fn needed_after_the_body(draft: Draft) -> u64 {
    1
}

fn name(_: &Draft) {}

fn main() {}
