//! `RedisStore` on real servers, in every topology.

mod harness;
