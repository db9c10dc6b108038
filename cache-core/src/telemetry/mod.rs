//! What an instance reports about itself: counters, health, metrics and how a read was answered.

mod counters;
mod feed;
mod health;
mod input_limits;
mod latency;
#[cfg(any(feature = "metrics", feature = "prometheus"))]
pub(crate) mod metrics;
mod miss_causes;
mod read_info;
mod stats;
mod table;

pub(crate) use counters::{Count, Counters, Missed, Timed};
pub(crate) use feed::Feeds;
pub use feed::{FeedHealth, FeedReporter};
pub use health::{Health, State};
pub use latency::Latency;
pub(crate) use miss_causes::MissCause;
pub use miss_causes::MissCauses;
pub(crate) use read_info::ObservedReads;
pub use read_info::{Level, ReadInfo};
pub use stats::{CacheStats, Stats, TagStats};
