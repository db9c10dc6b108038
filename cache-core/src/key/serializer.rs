//! Writes one part of a key.

use std::any::type_name;
use std::fmt::{Display, Write};

use serde::ser::{Serialize, SerializeSeq, Serializer};

use super::buffer::Buffer;
use super::compound::{Fields, List, Map};
use super::{KeyError, text};

pub(super) const MAX_DEPTH: u8 = 64;

/// The type name under which a secret presents its hash.
pub(super) const SECRET: &str = "$cache_core::Secret";

/// Where in the key a part stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Whole,
    /// The `x` of the key `(x,)`, which is the same key as `x`.
    Sole,
    Nested,
}

pub(super) struct Part<'a> {
    pub(super) out: &'a mut Buffer,
    pub(super) place: Place,
    pub(super) depth: u8,
    /// How many `Some`s directly enclose this part. They are written only around a `None`.
    pub(super) somes: u8,
}

impl<'a> Part<'a> {
    #[inline]
    pub(super) fn whole_key(out: &'a mut Buffer) -> Self {
        Self {
            out,
            place: Place::Whole,
            depth: 0,
            somes: 0,
        }
    }

    /// A part that is written apart from its key.
    pub(super) fn detached(out: &'a mut Buffer) -> Self {
        Self::nested(out, 0)
    }

    #[inline]
    pub(super) fn nested(out: &'a mut Buffer, depth: u8) -> Self {
        Self {
            out,
            place: Place::Nested,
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
        SerializeSeq::end(list)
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
        list.serialize_element(value)?;
        SerializeSeq::end(list)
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
            list.serialize_element(&item)?;
        }
        SerializeSeq::end(list)
    }

    #[inline]
    fn serialize_tuple(self, len: usize) -> Result<List<'a>, KeyError> {
        if len == 1 && self.place == Place::Whole {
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
