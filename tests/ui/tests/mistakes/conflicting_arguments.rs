use cache_core::{cache_evict, cache_put, cacheable};

#[cache_evict(cache = "rows", key = 1, all)]
async fn key_and_all() {}

#[cache_evict(cache = "rows", tags = ["row"])]
async fn tags_of_one_cache() {}

#[cache_evict(cache = "rows", key = |row| row, before)]
async fn result_before_the_body() {}

#[cacheable(cache = "rows", key = |row| row)]
async fn read_keyed_by_result() {}

#[cache_put(cache = "rows", key = |row| row, not_found = ())]
async fn absence_keyed_by_result() {}

#[cacheable(cache = "rows", ttl = "1s", idle_ttl = "1m")]
async fn idle_beyond_ttl() {}

#[cache_evict(cache = "rows", soft, hold_off = "2s")]
async fn soft_and_hold_off() {}

#[cacheable(cache = "rows")]
#[cacheable(cache = "others")]
async fn two_reads() {}

fn main() {}
