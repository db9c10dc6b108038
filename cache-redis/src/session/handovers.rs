//! Limits the entries that fills publish, so that they cannot overflow a subscriber's buffer.
//!
//! A refused fill cannot tell whether anybody waits for it, and a whole warm-up may be refused at once.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

const REFUSED_BYTES_PER_WINDOW: usize = 1 << 20;
const WINDOW: Duration = Duration::from_secs(1);

/// When the window began, and how many bytes of fills have been refused in it.
#[derive(Default)]
pub(super) struct HandoverLimit(Mutex<Option<(Instant, usize)>>);

impl HandoverLimit {
    pub(super) fn note_refused(&self, bytes: usize) {
        let mut window = self.0.lock();
        let current = window.filter(|(began, _)| began.elapsed() < WINDOW);
        let (began, before) = current.unwrap_or((Instant::now(), 0));
        *window = Some((began, before.saturating_add(bytes)));
    }

    /// Whether the next script may publish entries. It limits their bytes by itself.
    pub(super) fn has_room(&self) -> bool {
        self.0.lock().is_none_or(|(began, refused)| {
            refused < REFUSED_BYTES_PER_WINDOW || began.elapsed() >= WINDOW
        })
    }
}
