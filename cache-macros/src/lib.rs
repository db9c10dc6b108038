//! The attribute macros of `cache-core`, which re-exports them.
