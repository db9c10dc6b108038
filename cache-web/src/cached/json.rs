//! JSON whose bytes do not depend on the order of a map.
//!
//! Each object's members are sorted in the output buffer. Going through `serde_json::Value` would
//! widen an `f32` and refuse a large `u128`, and would stop sorting if any crate turned
//! `preserve_order` on.

use std::cell::RefCell;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::{CompactFormatter, Formatter, Serializer};

pub(super) fn sorted(value: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    let text = RefCell::new(Vec::new());
    let formatter = SortingFormatter {
        text: &text,
        objects: Vec::new(),
    };
    value.serialize(&mut Serializer::with_formatter(
        SharedBuffer(&text),
        formatter,
    ))?;
    Ok(text.into_inner())
}

/// The output, shared by the serializer, which appends, and the formatter, which reorders.
struct SharedBuffer<'a>(&'a RefCell<Vec<u8>>);

impl Write for SharedBuffer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Writes compact JSON, and sorts an object's members when the object ends.
struct SortingFormatter<'a> {
    text: &'a RefCell<Vec<u8>>,
    /// For each open object, where its members begin in `text`.
    objects: Vec<Vec<usize>>,
}

impl Formatter for SortingFormatter<'_> {
    fn begin_object<W: Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        self.objects.push(Vec::new());
        CompactFormatter.begin_object(writer)
    }

    fn begin_object_key<W: Write + ?Sized>(
        &mut self,
        writer: &mut W,
        first: bool,
    ) -> io::Result<()> {
        CompactFormatter.begin_object_key(writer, first)?;
        if let Some(starts) = self.objects.last_mut() {
            starts.push(self.text.borrow().len());
        }
        Ok(())
    }

    fn end_object<W: Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        let starts = self.objects.pop().unwrap_or_default();
        sort_members(&mut self.text.borrow_mut(), &starts);
        CompactFormatter.end_object(writer)
    }
}

/// The members run from `starts` to the end of `text`, with a comma between each two.
fn sort_members(text: &mut [u8], starts: &[usize]) {
    let [first, later @ ..] = starts else { return };
    let ends = later.iter().map(|start| start - 1).chain([text.len()]);
    let ranges = starts.iter().zip(ends).map(|(&start, end)| start..end);
    let mut members: Vec<&[u8]> = ranges.map(|range| &text[range]).collect();
    members.sort_unstable();
    let sorted = members.join(&b',');
    text[*first..].copy_from_slice(&sorted);
}
