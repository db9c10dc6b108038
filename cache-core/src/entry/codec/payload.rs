//! An encoded value.

use bytes::Bytes;

use crate::config::Codec;

/// An encoded value, with what it takes to read it safely.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Payload {
    pub(crate) codec: Codec,
    pub(crate) shape: u64,
    pub(crate) bytes: Bytes,
}

// Values must stay out of logs.
impl std::fmt::Debug for Payload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Payload")
            .field("codec", &self.codec)
            .field("len", &self.bytes.len())
            .finish_non_exhaustive()
    }
}
