//! Writes the parts of a key that hold other parts.

use serde::ser::{
    Serialize, SerializeMap, SerializeSeq, SerializeStruct, SerializeStructVariant, SerializeTuple,
    SerializeTupleStruct, SerializeTupleVariant,
};

use super::buffer::Buffer;
use super::serializer::{Part, Place};
use super::{KeyError, text};

/// A sequence, an array or a tuple.
pub(super) struct List<'a> {
    part: Part<'a>,
    style: Style,
    len: usize,
}

#[derive(Clone, Copy)]
enum Style {
    /// `(1,2)`
    Enclosed,
    /// `1:2`
    Flat,
    /// The tuple `(x,)` as a whole key, which leaves no trace.
    Transparent,
}

impl<'a> List<'a> {
    #[inline]
    pub(super) fn new(part: Part<'a>) -> Self {
        let style = match part.place {
            Place::Whole | Place::Sole => Style::Flat,
            Place::Nested => Style::Enclosed,
        };
        Self {
            part,
            style,
            len: 0,
        }
    }

    #[inline]
    pub(super) fn transparent(part: Part<'a>) -> Self {
        Self {
            part,
            style: Style::Transparent,
            len: 0,
        }
    }

    /// Writes what precedes the next element, and returns the place for it.
    #[inline]
    pub(super) fn next(&mut self) -> Part<'_> {
        self.len += 1;
        let mut element = Part::nested(self.part.out, self.part.depth);
        match (self.style, self.len) {
            (Style::Enclosed, 1) => element.out.push("("),
            (Style::Enclosed, _) => element.out.push(","),
            (Style::Transparent, 1) => {
                element.place = Place::Sole;
                element.somes = self.part.somes;
            }
            (Style::Flat, 1) => {}
            (Style::Flat | Style::Transparent, _) => element.out.push(":"),
        }
        element
    }

    #[inline]
    fn close(self) {
        match (self.style, self.len) {
            (_, 0) => self.part.out.push("(,)"),
            (Style::Enclosed, _) => self.part.out.push(")"),
            // A list of one is not its element.
            (Style::Flat, 1) => self.part.out.push(":"),
            (Style::Flat | Style::Transparent, _) => {}
        }
    }
}

macro_rules! lists {
    ($($trait:ident::$method:ident)*) => {$(
        impl $trait for List<'_> {
            type Ok = ();
            type Error = KeyError;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), KeyError> {
                value.serialize(self.next())
            }

            #[inline]
            fn end(self) -> Result<(), KeyError> {
                self.close();
                Ok(())
            }
        }
    )*};
}

lists! {
    SerializeSeq::serialize_element
    SerializeTuple::serialize_element
    SerializeTupleStruct::serialize_field
    SerializeTupleVariant::serialize_field
}

/// The fields of a struct. Each is named, so one that is skipped cannot be taken for the next.
pub(super) struct Fields<'a> {
    part: Part<'a>,
    empty: bool,
}

impl<'a> Fields<'a> {
    #[inline]
    pub(super) fn new(part: Part<'a>) -> Self {
        Self { part, empty: true }
    }

    #[inline]
    fn separate(&mut self) {
        self.part.out.push(if self.empty { "(" } else { "," });
        self.empty = false;
    }

    #[inline]
    fn close(self) {
        self.part.out.push(if self.empty { "(=)" } else { ")" });
    }
}

macro_rules! structs {
    ($($trait:ident)*) => {$(
        impl $trait for Fields<'_> {
            type Ok = ();
            type Error = KeyError;

            fn serialize_field<T: Serialize + ?Sized>(
                &mut self,
                name: &'static str,
                value: &T,
            ) -> Result<(), KeyError> {
                self.separate();
                text::write(self.part.out, name);
                self.part.out.push("=");
                value.serialize(Part::nested(self.part.out, self.part.depth))
            }

            #[inline]
            fn end(self) -> Result<(), KeyError> {
                self.close();
                Ok(())
            }
        }
    )*};
}

structs!(SerializeStruct SerializeStructVariant);

/// A map, whose entries are held back until they can be sorted.
pub(super) struct Map<'a> {
    part: Part<'a>,
    entries: Vec<(Buffer, Buffer)>,
}

impl<'a> Map<'a> {
    pub(super) fn new(part: Part<'a>) -> Self {
        Self {
            part,
            entries: Vec::new(),
        }
    }
}

impl SerializeMap for Map<'_> {
    type Ok = ();
    type Error = KeyError;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), KeyError> {
        let mut text = Buffer::new();
        key.serialize(Part::nested(&mut text, self.part.depth))?;
        self.entries.push((text, Buffer::new()));
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), KeyError> {
        let (_, text) = self.entries.last_mut().ok_or(KeyError::Refused)?;
        value.serialize(Part::nested(text, self.part.depth))
    }

    fn end(mut self) -> Result<(), KeyError> {
        // Stable, because the order of a repeated name's values may carry meaning.
        self.entries.sort_by(|a, b| a.0.as_str().cmp(b.0.as_str()));
        let mut fields = Fields::new(self.part);
        for (key, value) in &self.entries {
            fields.separate();
            for piece in [key.as_str(), "=", value.as_str()] {
                fields.part.out.push(piece);
            }
        }
        fields.close();
        Ok(())
    }
}
