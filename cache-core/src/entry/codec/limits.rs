//! Bounds the stack, memory and time that decoding may take, whatever the input claims.

use std::cell::Cell;

use serde::de::Error;

use super::error::MAX_DEPTH;

/// Depth alone does not bound the stack: in a debug build, one level of a wide struct takes tens of
/// kilobytes. This leaves most of a 2 MiB stack to the caller.
const MAX_STACK_BYTES: usize = 768 * 1024;

/// Serde buffers the content of a tagged or untagged enum and of a flattened struct, and then decodes
/// it from the buffer, where the stack cannot be watched. A map in there may turn out to be a wide
/// struct, so it counts as this many levels.
const BUFFERED_MAP_LEVELS: u8 = 4;

/// The limits on decoding one input.
pub(super) struct Limits {
    stack_start: usize,
    /// How many more elements the input's collections may claim to have. An element takes at least
    /// one byte. In bincode one of no size does not, so a value with many goes to another codec.
    elements_left: Cell<usize>,
}

impl Limits {
    #[inline]
    pub(super) fn for_input(bytes: &[u8]) -> Self {
        Self {
            stack_start: stack_position(),
            elements_left: Cell::new(bytes.len()),
        }
    }

    #[inline]
    pub(super) fn top_level<C>(&self, context: C) -> Level<'_, C> {
        Level {
            limits: self,
            depth: 0,
            context,
        }
    }
}

#[inline]
fn stack_position() -> usize {
    let local = 0_u8;
    (&raw const local).addr()
}

/// Where the length of a collection comes from.
#[derive(Clone, Copy)]
pub(super) enum Length {
    FromInput,
    /// As for a tuple or a struct.
    FromType,
}

/// A depth of nesting that is within the limits.
#[derive(Clone, Copy)]
pub(super) struct Level<'a, C = ()> {
    limits: &'a Limits,
    depth: u8,
    /// Whatever else the decoder needs at every level.
    pub(super) context: C,
}

impl<C> Level<'_, C> {
    pub(super) fn enter<E: Error>(mut self) -> Result<Self, E> {
        let stack_bytes = self.limits.stack_start.abs_diff(stack_position());
        if self.depth >= MAX_DEPTH || stack_bytes > MAX_STACK_BYTES {
            return Err(E::custom("nested too deeply"));
        }
        self.depth += 1;
        Ok(self)
    }

    pub(super) fn enter_seq<E: Error>(self, length: Length, len: Option<usize>) -> Result<Self, E> {
        if let (Length::FromInput, Some(len)) = (length, len) {
            let elements = &self.limits.elements_left;
            let left = elements.get().checked_sub(len);
            elements.set(left.ok_or_else(|| E::custom("more elements than bytes"))?);
        }
        self.enter()
    }

    /// `target` is the name of the type that the map is decoded into.
    #[inline]
    pub(super) fn enter_map<E: Error>(
        self,
        length: Length,
        len: Option<usize>,
        target: &str,
    ) -> Result<Self, E> {
        let mut level = self.enter_seq(length, len)?;
        // The buffer's type is private to serde, and can be told only by its name.
        if target.starts_with("serde") && target.contains("::content::Content") {
            level.depth += BUFFERED_MAP_LEVELS - 1;
        }
        Ok(level)
    }
}
