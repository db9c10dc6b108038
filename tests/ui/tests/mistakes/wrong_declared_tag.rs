use cache_core::{cache_evict, declare_tag};

#[declare_tag(name = "shelf")]
const SHELF: fn(tenant: &str, shelf: u32);

#[cache_evict(tags = [SHELVE(tenant, shelf)])]
async fn misspelt(tenant: &str, shelf: u32) {}

#[cache_evict(tags = [SHELF(tenant)])]
async fn part_missing(tenant: &str) {}

#[cache_evict(tags = [SHELF(tenant, shelf)])]
async fn wrong_width(tenant: &str, shelf: u64) {}

fn main() {}
