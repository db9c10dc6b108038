//! All that an instance sends to its store while no caller waits. Drop guards and the subscriber cannot
//! await, and must not spawn, so they leave their work here for the background task.
//!
//! | What | Is sent | If that fails |
//! |---|---|---|
//! | The [backlog](backlog) of invalidations | At once, as one write | It stays until it is delivered |
//! | [Repeats] of invalidations | When they are due, through the backlog | The same |
//! | Releases, acknowledgements and renewals | At once | The first two are retried for 3 s |
//! | [Upkeep](upkeep) of entries and stamps | In batches | It is dropped |
//!
//! The three that reach the store are sent side by side, so that a large backlog or a batch of upkeep
//! never holds up an acknowledgement, for which a writer waits.

mod backlog;
mod queue;
mod recent_writes;
mod repeats;
mod state;
mod upkeep;

pub(crate) use queue::MAX_TARGETS;
pub(crate) use repeats::Repeats;
pub(crate) use state::Outbox;
