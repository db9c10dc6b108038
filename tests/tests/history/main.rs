//! The history checker: on seeds, on real processes, and on histories that it must reject.

mod chaos;
mod judge;
mod seeds;
