//! The atomic type of `thread_cache`, which `interleavings` swaps for loom's.

pub(super) type Generation = std::sync::atomic::AtomicU32;
