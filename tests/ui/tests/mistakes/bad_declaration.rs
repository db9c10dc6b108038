use cache_core::declare_cache;

#[declare_cache(ttl = "1s")]
const UNNAMED: fn(id: u64) -> u64;

#[declare_cache(name = "rows")]
const NOT_A_SIGNATURE: u64;

#[cache_core::declare_tag(name = "rows")]
const TAG_WITH_A_VALUE: fn(id: u64) -> u64;

struct Connection;

#[declare_cache(name = "rows")]
const NOT_A_VALUE: fn(id: u64) -> Connection;

#[declare_cache(name = "rows")]
const OPTIONAL: fn(id: u64) -> Result<u64, String>;

fn main() {}
