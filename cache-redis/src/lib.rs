//! The Redis store of `cache-core`.
