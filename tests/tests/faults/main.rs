//! The promises while the store or the network fails.
//!
//! How long a call waits is tested on paused time, where it is exact. The same faults on a real
//! server show that it fails and recovers in the way that those tests assume.

mod large;
mod lifetime;
mod messages;
mod outages;
mod server;
mod strict;
mod sweeps;
