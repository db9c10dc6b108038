use cache_core::cache_evict;

#[cache_evict(cache = "rows", kye = ())]
async fn misspelt() {}

#[cache_core::cacheable(cache = "rows", negative_tll = "1s")]
async fn misspelt_setting() {}

#[cache_evict(cache = "rows", ttl = "1s")]
async fn of_another_attribute() {}

#[cache_core::cache_put(cache = "rows", for id in ids, key = id)]
async fn batch_put(ids: Vec<u64>) {}

fn main() {}

#[cache_core::cacheable(cache = "rows", bypass = true)]
async fn setting_of_the_config() {}
