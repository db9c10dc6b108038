use cache_core::{cache_evict, cacheable};

#[cacheable]
async fn no_cache() {}

#[cacheable("rows")]
async fn no_name() {}

#[cacheable(cache = "rows", key)]
async fn no_value() {}

#[cacheable(cache: "rows")]
async fn colon() {}

#[cacheable(cache = "rows", cache = "others")]
async fn twice() {}

#[cacheable(cache = "")]
async fn empty_name() {}

#[cacheable(cache = format!("rows-{id}"))]
async fn computed_name(id: u64) {}

#[cacheable(cache = name)]
async fn name_from_argument(name: &str) {}

#[cache_evict(cache = "rows", all = true)]
async fn flag_with_value() {}

#[cacheable(cache = "rows", tags = ("row", id))]
async fn tag_without_list(id: u64) {}

#[cacheable(cache = "rows", unless = id > 1)]
async fn unless_on_arguments(id: u64) {}

#[cacheable(cache = "rows", condition = |row| true)]
async fn condition_on_result() {}

#[cacheable(cache = "rows", tags = |a, b| [a])]
async fn two_parameters() {}

#[cacheable(cache = "rows", consistency = "strong")]
async fn unknown_word() {}

#[cacheable(cache = "rows", max_concurrent_loads = 0)]
async fn out_of_range() {}

fn main() {}
