use cache_core::cacheable;

#[cacheable(cache = "rows", ttl = 30)]
async fn number() {}

#[cacheable(cache = "rows", ttl = "30")]
async fn no_unit() {}

#[cacheable(cache = "rows", l1_ttl = "30 parsecs")]
async fn unknown_unit() {}

#[cacheable(cache = "rows", l2_ttl = "soon")]
async fn word() {}

#[cacheable(cache = "rows", negative_ttl = "0s")]
async fn zero() {}

#[cacheable(cache = "rows", ttl = "18446744073709551615s 1000ms")]
async fn overflow() {}

#[cache_core::cache_evict(cache = "rows", hold_off = "2h")]
async fn long_hold() {}

fn main() {}
