//! Just enough of Redis's protocol (RESP2) to tell where a frame ends and what it says.

use std::ops::Range;

use bytes::{Bytes, BytesMut};

/// One command or reply.
pub(super) struct Frame {
    pub(super) bytes: Bytes,
    /// Its bulk strings, in order.
    pub(super) words: Vec<Bytes>,
}

impl Frame {
    /// Takes the first frame off `buffer`, once all of it is there.
    pub(super) fn take(buffer: &mut BytesMut) -> Option<Self> {
        let mut words: Vec<Range<usize>> = Vec::new();
        let mut end = 0;
        let mut missing = 1;
        while missing > 0 {
            missing -= 1;
            let rest = buffer.get(end..)?;
            let line = &rest[..rest.windows(2).position(|pair| pair == b"\r\n")?];
            end += line.len() + 2;
            let length = || str::from_utf8(&line[1..]).ok()?.parse::<usize>().ok();
            match line.first() {
                Some(b'*') => missing += length().unwrap_or(0),
                Some(b'$') => {
                    if let Some(length) = length() {
                        words.push(end..end + length);
                        end += length + 2;
                    }
                }
                _ => {}
            }
        }
        let bytes = (end <= buffer.len()).then(|| buffer.split_to(end).freeze())?;
        let words = words.into_iter().map(|word| bytes.slice(word)).collect();
        Some(Self { bytes, words })
    }

    /// A command on the wire.
    pub(super) fn encode(words: &[Bytes]) -> Bytes {
        let mut bytes = format!("*{}\r\n", words.len()).into_bytes();
        for word in words {
            bytes.extend([format!("${}\r\n", word.len()).as_bytes(), word, b"\r\n"].concat());
        }
        bytes.into()
    }

    pub(super) fn starts_with(&self, word: &str) -> bool {
        let first = self.words.first();
        first.is_some_and(|first| first.eq_ignore_ascii_case(word.as_bytes()))
    }
}
