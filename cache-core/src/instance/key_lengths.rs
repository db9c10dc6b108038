//! A write whose key has more or fewer parts than any read's is likely a mistake: it hits nothing.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::store::Key;

/// One bit for each number of parts that a read has used, or that a write was warned about.
#[derive(Default)]
pub(crate) struct KeyLengths(AtomicU64);

impl KeyLengths {
    pub(crate) fn note_read(&self, key: &Key) {
        if let Some(parts) = parts(key)
            && self.0.load(Relaxed) >> parts & 1 == 0
        {
            self.0.fetch_or(1 << parts, Relaxed);
        }
    }

    pub(super) fn check_write(&self, cache: &str, key: &Key) {
        let known = self.0.load(Relaxed);
        if let Some(parts) = parts(key)
            && known != 0
            && known >> parts & 1 == 0
        {
            self.note_read(key);
            tracing::warn!(
                cache,
                parts,
                "a put or an evict has a key with a number of parts that no read has used, so it may \
                 miss its entry; give it the `key` of the reads, which by default is all arguments",
            );
        }
    }
}

/// `None` for a key that was shortened, or has more parts than there are bits.
fn parts(key: &Key) -> Option<usize> {
    let parts = key.as_str().bytes().filter(|&it| it == b':').count();
    (parts < 64 && !key.as_str().contains('|')).then_some(parts)
}
