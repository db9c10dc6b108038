//! Two instances that share a cache.

fn main() {}
