//! Which transactions other connections can see.

use serde::Deserialize;

use crate::error::FeedError;
use crate::wire::Connection;

/// Its ids have 64 bits, of which the log has only the lower 32.
#[derive(Deserialize)]
pub(crate) struct Snapshot {
    /// Every earlier transaction has ended.
    xmin: u64,
    /// Neither this one nor any later has ended.
    xmax: u64,
    running: Vec<u64>,
}

impl Snapshot {
    pub(crate) async fn take(sql: &mut Connection) -> Result<Self, FeedError> {
        let query = "\
            SELECT json_build_object(\
                'xmin', pg_snapshot_xmin(s)::text::int8, \
                'xmax', pg_snapshot_xmax(s)::text::int8, \
                'running', ARRAY(SELECT pg_snapshot_xip(s)::text::int8)) \
            FROM pg_current_snapshot() s";
        sql.fetch(query).await
    }

    /// An id that is higher than that of every transaction which has written so far.
    pub(crate) async fn new_xid(sql: &mut Connection) -> Result<u64, FeedError> {
        sql.fetch("SELECT pg_current_xact_id()").await
    }

    pub(crate) fn all_ended_before(&self, xid: u64) -> bool {
        self.xmin >= xid
    }

    /// Whether a transaction that the log shows as committed is visible. PostgreSQL keeps the ids
    /// in use within 2^31 of one another, so the lower 32 bits tell which of two is earlier.
    #[expect(clippy::cast_possible_truncation, reason = "to compare the lower bits")]
    pub(crate) fn shows(&self, xid: u32) -> bool {
        let is_before_xmax = xid.wrapping_sub(self.xmax as u32).cast_signed() < 0;
        is_before_xmax && !self.running.iter().any(|&it| it as u32 == xid)
    }
}

#[test]
fn ids_are_compared_across_a_wraparound() {
    let wrap = 5 << 32;
    let snapshot = Snapshot {
        xmin: wrap - 2,
        xmax: wrap + 10,
        running: vec![wrap - 2, wrap + 4],
    };
    for visible in [u32::MAX - 1000, u32::MAX, 3, 9] {
        assert!(snapshot.shows(visible), "{visible}");
    }
    for hidden in [u32::MAX - 1, 4, 10, 1000] {
        assert!(!snapshot.shows(hidden), "{hidden}");
    }
}
