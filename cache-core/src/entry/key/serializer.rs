//! Writes one part of a key.

use std::any::type_name;
use std::fmt::{Display, Write};

use serde::ser::{
    Serialize, SerializeMap, SerializeSeq, SerializeStruct, SerializeStructVariant, SerializeTuple,
    SerializeTupleStruct, SerializeTupleVariant, Serializer,
};

use super::buffer::Buffer;
use super::error::{KeyError, MAX_DEPTH};
use super::text;

/// The type name under which a secret presents its hash.
pub(super) const SECRET: &str = "$cache_core::Secret";

/// Where in the key a part stands.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Position {
    Whole,
    /// The `x` of the key `(x,)`, which is the same key as `x`.
    Sole,
    Nested,
}

pub(super) struct Part<'a> {
    out: &'a mut Buffer,
    position: Position,
    depth: u8,
    /// How many `Some`s directly enclose this part. They are written only around a `None`.
    somes: u8,
}

impl<'a> Part<'a> {
    #[inline]
    pub(super) fn whole_key(out: &'a mut Buffer) -> Self {
        Self {
            out,
            position: Position::Whole,
            depth: 0,
            somes: 0,
        }
    }

    /// A part that is written apart from its key.
    pub(super) fn detached(out: &'a mut Buffer) -> Self {
        Self::nested(out, 0)
    }

    #[inline]
    fn nested(out: &'a mut Buffer, depth: u8) -> Self {
        Self {
            out,
            position: Position::Nested,
            depth,
            somes: 0,
        }
    }

    #[inline]
    fn deeper(mut self) -> Result<Self, KeyError> {
        if self.depth == MAX_DEPTH {
            return Err(KeyError::TooDeep);
        }
        self.depth += 1;
        Ok(self)
    }

    fn variant(self, sigil: &str, name: &str) -> Self {
        self.out.push(sigil);
        text::write(self.out, name);
        Self::nested(self.out, self.depth)
    }

    fn set<I: IntoIterator<Item: Serialize>>(self, members: I) -> Result<(), KeyError> {
        let part = self.deeper()?;
        let mut written = Vec::new();
        for member in members {
            let mut text = Buffer::new();
            member.serialize(Part::nested(&mut text, part.depth))?;
            written.push(text);
        }
        written.sort_unstable_by(|a, b| a.as_str().cmp(b.as_str()));
        let mut list = List::new(part);
        for member in &written {
            list.next().out.push(member.as_str());
        }
        list.close();
        Ok(())
    }
}

/// Serde presents a set as a sequence, in an order that differs from process to process. Only the
/// name of the collection's type tells the two apart.
fn is_set<I>() -> bool {
    let name = type_name::<I>();
    let path = name.split_once('<').map_or(name, |(path, _)| path);
    path.ends_with("::HashSet") || path.ends_with("::BTreeSet")
}

macro_rules! integers {
    ($($method:ident($type:ty))*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Result<(), KeyError> {
            self.out.push(itoa::Buffer::new().format(value));
            Ok(())
        }
    )*};
}

impl<'a> Serializer for Part<'a> {
    type Ok = ();
    type Error = KeyError;
    type SerializeSeq = List<'a>;
    type SerializeTuple = List<'a>;
    type SerializeTupleStruct = List<'a>;
    type SerializeTupleVariant = List<'a>;
    type SerializeMap = Map<'a>;
    type SerializeStruct = Fields<'a>;
    type SerializeStructVariant = Fields<'a>;

    integers! {
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64)
        serialize_i128(i128) serialize_u128(u128)
    }

    #[inline]
    fn serialize_bool(self, value: bool) -> Result<(), KeyError> {
        self.out.push(if value { "!true" } else { "!false" });
        Ok(())
    }

    fn serialize_f32(self, value: f32) -> Result<(), KeyError> {
        self.serialize_f64(value.into())
    }

    fn serialize_f64(self, value: f64) -> Result<(), KeyError> {
        write!(self.out, "!{value}").map_err(|_| KeyError::Refused)
    }

    fn serialize_char(self, value: char) -> Result<(), KeyError> {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Result<(), KeyError> {
        text::write(self.out, value);
        Ok(())
    }

    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Result<(), KeyError> {
        let mut text = Buffer::new();
        write!(text, "{value}").map_err(|_| KeyError::Refused)?;
        self.serialize_str(text.as_str())
    }

    // As a list, since that is how `Vec<u8>` and `&[u8]` present themselves.
    fn serialize_bytes(self, value: &[u8]) -> Result<(), KeyError> {
        self.collect_seq(value)
    }

    #[inline]
    fn serialize_none(self) -> Result<(), KeyError> {
        (0..self.somes).for_each(|_| self.out.push("!some("));
        self.out.push("!none");
        (0..self.somes).for_each(|_| self.out.push(")"));
        Ok(())
    }

    fn serialize_some<T: Serialize + ?Sized>(mut self, value: &T) -> Result<(), KeyError> {
        self.somes += 1;
        value.serialize(self.deeper()?)
    }

    #[inline]
    fn serialize_unit(self) -> Result<(), KeyError> {
        self.out.push("()");
        Ok(())
    }

    // Its name is all that tells one marker type from another.
    fn serialize_unit_struct(self, name: &'static str) -> Result<(), KeyError> {
        self.variant("#", name);
        Ok(())
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Result<(), KeyError> {
        self.variant("#", variant);
        Ok(())
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &str,
        value: &T,
    ) -> Result<(), KeyError> {
        value.serialize(self.deeper()?)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: &str,
        _: u32,
        variant: &str,
        value: &T,
    ) -> Result<(), KeyError> {
        let sigil = if name == SECRET { "!" } else { "#" };
        let mut list = List::new(self.variant(sigil, variant).deeper()?);
        value.serialize(list.next())?;
        list.close();
        Ok(())
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<List<'a>, KeyError> {
        self.deeper().map(List::new)
    }

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Result<(), KeyError> {
        if is_set::<I>() {
            return self.set(items);
        }
        let mut list = self.serialize_seq(None)?;
        for item in items {
            item.serialize(list.next())?;
        }
        list.close();
        Ok(())
    }

    #[inline]
    fn serialize_tuple(self, len: usize) -> Result<List<'a>, KeyError> {
        if len == 1 && self.position == Position::Whole {
            return self.deeper().map(List::transparent);
        }
        self.deeper().map(List::new)
    }

    #[inline]
    fn serialize_tuple_struct(self, _: &str, len: usize) -> Result<List<'a>, KeyError> {
        self.serialize_tuple(len)
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        variant: &str,
        _: usize,
    ) -> Result<List<'a>, KeyError> {
        self.variant("#", variant).deeper().map(List::new)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Map<'a>, KeyError> {
        self.deeper().map(Map::new)
    }

    #[inline]
    fn serialize_struct(self, _: &str, _: usize) -> Result<Fields<'a>, KeyError> {
        self.deeper().map(Fields::new)
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        variant: &str,
        _: usize,
    ) -> Result<Fields<'a>, KeyError> {
        self.variant("#", variant).deeper().map(Fields::new)
    }
}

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
    fn new(part: Part<'a>) -> Self {
        let style = match part.position {
            Position::Whole | Position::Sole => Style::Flat,
            Position::Nested => Style::Enclosed,
        };
        Self {
            part,
            style,
            len: 0,
        }
    }

    #[inline]
    fn transparent(part: Part<'a>) -> Self {
        Self {
            part,
            style: Style::Transparent,
            len: 0,
        }
    }

    /// Writes what precedes the next element, and returns the place for it.
    #[inline]
    fn next(&mut self) -> Part<'_> {
        self.len += 1;
        let mut element = Part::nested(self.part.out, self.part.depth);
        match (self.style, self.len) {
            (Style::Enclosed, 1) => element.out.push("("),
            (Style::Enclosed, _) => element.out.push(","),
            (Style::Transparent, 1) => {
                element.position = Position::Sole;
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
    fn new(part: Part<'a>) -> Self {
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
    fn new(part: Part<'a>) -> Self {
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
