//! Turns positions in the log into a lag in time.
//!
//! It needs no word from the leader and not the server's clock, so every instance can tell for itself.

use std::collections::VecDeque;
use std::time::Instant;

use crate::wire::Lsn;

/// Past this the newest sample is replaced, which can only overstate the lag.
const MAX_SAMPLES: usize = 1024;

#[derive(Default)]
pub(super) struct Lag {
    /// Where the log ended at several times, oldest first. None of those positions is confirmed yet.
    samples: VecDeque<(Lsn, Instant)>,
    /// The server process that held the slot at the last of those times.
    holder: Option<i32>,
}

impl Lag {
    /// Adds a sample. If it can tell, it gives a new time before which all changes are confirmed.
    pub(super) fn observe(
        &mut self,
        at: Instant,
        holder: Option<i32>,
        log_end: Lsn,
        confirmed: Lsn,
    ) -> Option<Instant> {
        // Another holder may have a new slot, which begins past the earlier samples with its clear still to come.
        if std::mem::replace(&mut self.holder, holder) != holder {
            self.samples.clear();
        }
        // Without a leader, nobody would notice a migration.
        holder?;
        self.samples.retain(|&(end, _)| end < log_end);
        self.samples.truncate(MAX_SAMPLES - 1);
        self.samples.push_back((log_end, at));
        let done = self.samples.partition_point(|&(end, _)| end <= confirmed);
        self.samples.drain(..done).next_back().map(|(_, at)| at)
    }
}

#[test]
fn the_lag_counts_from_the_latest_sample_that_its_own_leader_has_confirmed() {
    let start = Instant::now();
    let at = |seconds| start + std::time::Duration::from_secs(seconds);
    let (mut lag, leader) = (Lag::default(), Some(7));
    assert_eq!(lag.observe(at(0), None, Lsn(10), Lsn(10)), None);
    assert_eq!(lag.observe(at(0), leader, Lsn(10), Lsn(10)), Some(at(0)));
    assert_eq!(lag.observe(at(1), leader, Lsn(20), Lsn(10)), None);
    assert_eq!(lag.observe(at(2), leader, Lsn(30), Lsn(15)), None);
    assert_eq!(lag.observe(at(3), leader, Lsn(40), Lsn(35)), Some(at(2)));
    for step in 4..5000 {
        assert_eq!(lag.observe(at(step), leader, Lsn(40 + step), Lsn(35)), None);
    }
    assert_eq!(lag.samples.len(), MAX_SAMPLES);
    assert_eq!(lag.observe(at(5000), Some(8), Lsn(6001), Lsn(6000)), None);
}
