//! A scan that says how far it has come.

use std::time::{Duration, Instant};

use cache_core::store::StoreError;
use cache_redis::__cli::{Inspector, Name, Scan};

use crate::output::note;

/// A scan of fewer keys is silent.
const LARGE_KEYSPACE: u64 = 10_000;
const REPORT_EVERY: Duration = Duration::from_secs(2);

pub(crate) struct ScanWithProgress<'a> {
    inspector: &'a Inspector,
    scan: Scan,
    reported: Option<Instant>,
}

impl<'a> ScanWithProgress<'a> {
    pub(crate) fn new(inspector: &'a Inspector, scan: Scan) -> Self {
        Self {
            inspector,
            scan,
            reported: None,
        }
    }

    /// The keys that the next step finds. `None` at the end.
    pub(crate) async fn step(&mut self) -> Result<Option<Vec<Name>>, StoreError> {
        let examined = self.scan.examined();
        if examined >= LARGE_KEYSPACE && self.reported.is_none_or(|it| it.elapsed() >= REPORT_EVERY)
        {
            self.reported = Some(Instant::now());
            match self.inspector.key_count().await {
                Some(all) => note(format_args!(
                    "scanned about {} of {all} keys",
                    examined.min(all)
                )),
                None => note(format_args!("scanned about {examined} keys")),
            }
        }
        self.scan.step().await
    }
}
