//! Turns positions in the log into a lag in time.
//!
//! It needs neither a leader nor the server's clock, so every instance can tell that nobody follows.

use std::collections::VecDeque;
use std::time::Instant;

use crate::wire::Lsn;

/// Past this the newest sample is replaced, which can only overstate the lag.
const MAX_SAMPLES: usize = 1024;

/// Where the log ended at several times, oldest first. None of those positions is confirmed yet.
#[derive(Default)]
pub(super) struct Lag(VecDeque<(Lsn, Instant)>);

impl Lag {
    /// Adds a sample. If it can tell, it gives a new time before which all changes are confirmed.
    pub(super) fn observe(&mut self, at: Instant, log_end: Lsn, confirmed: Lsn) -> Option<Instant> {
        // After a failover the log can end earlier than it did.
        self.0.retain(|&(end, _)| end < log_end);
        self.0.truncate(MAX_SAMPLES - 1);
        self.0.push_back((log_end, at));
        let done = self.0.partition_point(|&(end, _)| end <= confirmed);
        self.0.drain(..done).next_back().map(|(_, at)| at)
    }
}

#[test]
fn the_lag_counts_from_the_latest_sample_that_is_confirmed() {
    let start = Instant::now();
    let at = |seconds| start + std::time::Duration::from_secs(seconds);
    let mut lag = Lag::default();
    assert_eq!(lag.observe(at(0), Lsn(10), Lsn(10)), Some(at(0)));
    assert_eq!(lag.observe(at(1), Lsn(20), Lsn(10)), None);
    assert_eq!(lag.observe(at(2), Lsn(30), Lsn(15)), None);
    assert_eq!(lag.observe(at(3), Lsn(40), Lsn(35)), Some(at(2)));
    for step in 4..5000 {
        assert_eq!(lag.observe(at(step), Lsn(40 + step), Lsn(35)), None);
    }
    assert_eq!(lag.0.len(), MAX_SAMPLES);
}
