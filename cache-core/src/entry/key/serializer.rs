//! The serde serializer that writes a key. The parent module documents the format.

use std::any::type_name;
use std::fmt::{Display, Write};

use serde::ser::{
    Serialize, SerializeMap, SerializeSeq, SerializeStruct, SerializeStructVariant, SerializeTuple,
    SerializeTupleStruct, SerializeTupleVariant, Serializer,
};
use xxhash_rust::xxh3::xxh3_64;

use super::buffer::Buffer;
use super::canonical::{self, TextKind};
use super::error::{KeyError, MAX_DEPTH};
use super::{plain, text};

type Result<T = ()> = std::result::Result<T, KeyError>;

/// The enum name that `Secret` serializes with, which gives its hash a `!` where a variant has `#`.
/// The index of its variant is the [`order`](Buffer::order) of what it hides.
pub(super) const SECRET: &str = "$cache_core::Secret";
/// The same for a secret that has a struct in it.
pub(super) const SECRET_STRUCT: &str = "$cache_core::Secret{}";

/// The same for a secret that has two spellings.
pub(super) const SECRET_RESPELLED: &str = "$cache_core::Secret~";

/// Where in the key a part is, which decides how a list is written.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Position {
    Whole,
    /// The `x` of the key `(x,)`, which is the same key as `x`.
    Sole,
    Nested,
    /// A part that is written by itself, to learn whether it is a plain newtype.
    Examined,
}

/// Serializes one value of a key: the whole key, or an element or a field within it.
pub(super) struct Part<'a> {
    out: &'a mut Buffer,
    position: Position,
    depth: u8,
    /// How many `Some`s directly enclose this part. They are written only around a `None`.
    somes: u8,
    /// The name of the value's type.
    type_name: &'static str,
}

impl<'a> Part<'a> {
    #[inline]
    pub(super) fn whole_key(out: &'a mut Buffer) -> Self {
        Self {
            position: Position::Whole,
            ..Self::nested(out, 0)
        }
    }

    #[inline]
    fn nested(out: &'a mut Buffer, depth: u8) -> Self {
        Self {
            out,
            position: Position::Nested,
            depth,
            somes: 0,
            type_name: "",
        }
    }

    #[inline]
    pub(super) fn write<T: Serialize + ?Sized>(self, value: &T) -> Result {
        value.serialize(Self {
            type_name: type_name::<T>(),
            ..self
        })
    }

    /// Equal values get one text, so that an evict of one reaches the other. The spelling still tells
    /// their entries apart, since a body may print the scale or use the offset.
    #[inline(never)]
    fn respelled(self, text: &str) {
        let Some((canonical, kind)) = canonical::respell(text, self.type_name) else {
            return text::write(self.out, text);
        };
        text::write(self.out, &canonical);
        self.out.add_spelling(text);
        self.out.has_two_spellings |= kind == TextKind::Unknown;
    }

    /// Marks a struct or a variant, whose fields serde may skip.
    #[inline]
    fn with_fields(self, name: &'static str) -> Self {
        self.out.add_to_outline(name);
        self
    }

    #[inline]
    fn deeper(mut self) -> Result<Self> {
        if self.depth == MAX_DEPTH {
            return Err(KeyError::TooDeep);
        }
        self.depth += 1;
        Ok(self)
    }

    /// Writes the name of a variant, and returns the serializer for its contents.
    fn variant(self, marker: &str, name: &str) -> Self {
        self.out.push(marker);
        text::write(self.out, name);
        Self::nested(self.out, self.depth)
    }

    /// Writes a set as a list, sorted by the text of its members.
    fn set<I: IntoIterator<Item: Serialize>>(self, members: I) -> Result {
        let mut list = self.serialize_seq(None)?;
        let mut encoded = Vec::new();
        for member in members {
            encoded.push(encode_nested(&member, list.part.depth)?);
        }
        encoded.sort_unstable_by(|a, b| (a.as_str(), a.order).cmp(&(b.as_str(), b.order)));
        for member in &encoded {
            list.next().out.append(member);
        }
        list.close();
        Ok(())
    }
}

/// Encodes a part into a buffer of its own, to be sorted or hashed before it joins the key.
pub(super) fn encode_nested<T: Serialize + ?Sized>(part: &T, depth: u8) -> Result<Buffer> {
    let mut text = Buffer::new();
    Part::nested(&mut text, depth).write(part)?;
    Ok(text)
}

/// [`encode_nested`], which also says whether the part is a newtype around a plain type.
pub(super) fn examine<T: Serialize>(part: &T) -> Result<Buffer> {
    let mut text = Buffer::new();
    let mut writer = Part::nested(&mut text, 0);
    writer.position = Position::Examined;
    writer.write(part)?;
    Ok(text)
}

/// Serde presents a set as it does a list, and a `HashMap` as it does an `IndexMap`. Only the name
/// of the collection's type tells whether its order means anything.
fn is_one_of<I>(types: [&str; 2]) -> bool {
    let name = type_name::<I>();
    let path = name.split_once('<').map_or(name, |(path, _)| path);
    types.iter().any(|it| path.ends_with(it))
}

macro_rules! integers {
    ($($method:ident($type:ty))*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Result {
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
    type SerializeStruct = List<'a>;
    type SerializeStructVariant = List<'a>;

    integers! {
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64)
        serialize_i128(i128) serialize_u128(u128)
    }

    #[inline]
    fn serialize_bool(self, value: bool) -> Result {
        self.out.push(if value { "!true" } else { "!false" });
        Ok(())
    }

    fn serialize_f32(self, value: f32) -> Result {
        self.serialize_f64(value.into())
    }

    fn serialize_f64(self, value: f64) -> Result {
        if value == 0.0 && value.is_sign_negative() {
            self.out.push("!0");
            self.out.add_spelling("-0");
            return Ok(());
        }
        write!(self.out, "!{value}").map_err(|_| KeyError::Refused)
    }

    fn serialize_char(self, value: char) -> Result {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Result {
        if canonical::may_respell(value) {
            self.respelled(value);
        } else {
            text::write(self.out, value);
        }
        Ok(())
    }

    fn collect_str<T: Display + ?Sized>(mut self, value: &T) -> Result {
        let mut text = Buffer::new();
        write!(text, "{value}").map_err(|_| KeyError::Refused)?;
        // A `BigDecimal` shows its name here, even from inside a transparent wrapper.
        if type_name::<T>().ends_with("Decimal") {
            self.type_name = type_name::<T>();
        }
        self.serialize_str(text.as_str())
    }

    // Written as a list, to give the same key as `Vec<u8>` and `&[u8]`, which serialize as lists.
    fn serialize_bytes(self, value: &[u8]) -> Result {
        self.collect_seq(value)
    }

    #[inline]
    fn serialize_none(self) -> Result {
        (0..self.somes).for_each(|_| self.out.push("!some("));
        self.out.push("!none");
        (0..self.somes).for_each(|_| self.out.push(")"));
        Ok(())
    }

    fn serialize_some<T: Serialize + ?Sized>(mut self, value: &T) -> Result {
        self.somes += 1;
        if self.position == Position::Examined {
            self.position = Position::Nested;
        }
        self.deeper()?.write(value)
    }

    #[inline]
    fn serialize_unit(self) -> Result {
        self.out.push("()");
        Ok(())
    }

    // The name is written, or all unit structs would give the same key.
    fn serialize_unit_struct(self, name: &'static str) -> Result {
        self.variant("#", name);
        Ok(())
    }

    fn serialize_unit_variant(self, _: &str, _: u32, variant: &str) -> Result {
        self.variant("#", variant);
        Ok(())
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(mut self, name: &str, value: &T) -> Result {
        if self.position == Position::Examined {
            // A transparent struct or an untagged enum around a newtype has another name.
            let own_name = self.type_name.rsplit("::").next();
            self.out.is_plain_newtype = own_name == Some(name) && plain::is_plain(type_name::<T>());
            self.position = Position::Nested;
        }
        self.deeper()?.write(value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: &str,
        index: u32,
        variant: &str,
        value: &T,
    ) -> Result {
        let is_secret = name == SECRET || name == SECRET_STRUCT || name == SECRET_RESPELLED;
        self.out.has_two_spellings |= name == SECRET_RESPELLED;
        let (marker, order) = if is_secret { ("!", index) } else { ("#", 0) };
        self.out.add_order_of_part(order);
        if name == SECRET_STRUCT {
            // Its outline does not get here, so its hash stands in for that.
            self.out.outline ^= xxh3_64(encode_nested(value, 0)?.as_str().as_bytes());
        }
        let mut list = List::new(self.variant(marker, variant).deeper()?);
        list.next().write(value)?;
        list.close();
        Ok(())
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<List<'a>> {
        self.deeper().map(List::new)
    }

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Result {
        if is_one_of::<I>(["::HashSet", "::BTreeSet"]) {
            return self.set(items);
        }
        let mut list = self.serialize_seq(None)?;
        for item in items {
            list.next().write(&item)?;
        }
        list.close();
        Ok(())
    }

    #[inline]
    fn serialize_tuple(self, len: usize) -> Result<List<'a>> {
        let mut list = self.serialize_seq(None)?;
        if len == 1 && list.part.position == Position::Whole {
            list.style = Style::Transparent;
        }
        Ok(list)
    }

    #[inline]
    fn serialize_tuple_struct(self, name: &'static str, len: usize) -> Result<List<'a>> {
        self.with_fields(name).serialize_tuple(len)
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        name: &'static str,
        _: usize,
    ) -> Result<List<'a>> {
        self.with_fields(name)
            .variant("#", name)
            .deeper()
            .map(List::new)
    }

    fn serialize_map(self, len: Option<usize>) -> Result<Map<'a>> {
        // A map of no stated length is a struct with a flattened field.
        if len.is_none() {
            self.out.add_to_outline(self.type_name);
        }
        let (list, entries) = (self.serialize_seq(None)?, Vec::new());
        Ok(Map {
            list,
            entries,
            order_may_matter: true,
        })
    }

    fn collect_map<K: Serialize, V: Serialize, I: IntoIterator<Item = (K, V)>>(
        self,
        entries: I,
    ) -> Result {
        let mut map = self.serialize_map(Some(0))?;
        map.order_may_matter = !is_one_of::<I>(["::HashMap", "::BTreeMap"]);
        for (key, value) in entries {
            map.serialize_entry(&key, &value)?;
        }
        map.end()
    }

    #[inline]
    fn serialize_struct(self, name: &'static str, _: usize) -> Result<List<'a>> {
        self.with_fields(name).deeper().map(List::new)
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        name: &'static str,
        _: usize,
    ) -> Result<List<'a>> {
        self.with_fields(name)
            .variant("#", name)
            .deeper()
            .map(List::new)
    }
}

/// Writes the elements of a sequence or a tuple, or the fields of a struct or a map.
pub(super) struct List<'a> {
    part: Part<'a>,
    style: Style,
    len: usize,
}

/// How elements are separated. Fields are always enclosed.
#[derive(Clone, Copy)]
enum Style {
    /// `(1,2)`
    Enclosed,
    /// `1:2`
    Flat,
    /// The tuple `(x,)` as a whole key, which is written as just `x`.
    Transparent,
}

impl<'a> List<'a> {
    #[inline]
    fn new(part: Part<'a>) -> Self {
        let style = match part.position {
            Position::Whole | Position::Sole => Style::Flat,
            Position::Nested | Position::Examined => Style::Enclosed,
        };
        Self {
            part,
            style,
            len: 0,
        }
    }

    /// Writes what precedes the next element, and returns the serializer for it.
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
        if self.len == 9 && self.part.type_name.contains("OffsetDateTime") {
            move_to_utc(self.part.out);
        }
        match (self.style, self.len) {
            (_, 0) => self.part.out.push("(,)"),
            (Style::Enclosed, _) => self.part.out.push(")"),
            // The trailing colon keeps the key `[1]` apart from the key `1`.
            (Style::Flat, 1) => self.part.out.push(":"),
            (Style::Flat | Style::Transparent, _) => {}
        }
    }

    /// Writes what precedes the next field, and returns the buffer to write it to.
    #[inline]
    fn next_field(&mut self) -> &mut Buffer {
        self.len += 1;
        self.part.out.push(if self.len == 1 { "(" } else { "," });
        self.part.out
    }

    #[inline]
    fn close_fields(self) {
        self.part.out.push(if self.len == 0 { "(=)" } else { ")" });
    }
}

/// Rewrites the nine numbers that end `out`, if they are a `time::OffsetDateTime` with an offset.
#[inline(never)]
fn move_to_utc(out: &mut Buffer) -> Option<()> {
    let text = out.as_str();
    let mut pieces = text.rsplit([':', ',', '(']);
    let (mut given, mut start) = ([0; 9], text.len() + 1);
    for number in given.iter_mut().rev() {
        let piece = pieces.next()?;
        (*number, start) = (piece.parse().ok()?, start - piece.len() - 1);
    }
    let utc = canonical::numbers_in_utc(given).filter(|it| *it != given)?;
    let spelling = text[start..].to_owned();
    let separator = if spelling.contains(':') { ":" } else { "," };
    out.truncate(start);
    out.push(&utc.map(|it| it.to_string()).join(separator));
    out.add_spelling(&spelling);
    Some(())
}

macro_rules! lists {
    ($($trait:ident::$method:ident)*) => {$(
        impl $trait for List<'_> {
            type Ok = ();
            type Error = KeyError;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
                self.next().write(value)
            }

            #[inline]
            fn end(self) -> Result {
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

// Each field is written with its name, so that a skipped one cannot be mistaken for the next.
macro_rules! structs {
    ($($trait:ident)*) => {$(
        impl $trait for List<'_> {
            type Ok = ();
            type Error = KeyError;

            #[inline]
            fn serialize_field<T: Serialize + ?Sized>(
                &mut self,
                name: &'static str,
                value: &T,
            ) -> Result {
                self.part.out.add_to_outline(name);
                text::write(self.next_field(), name);
                self.part.out.push("=");
                Part::nested(self.part.out, self.part.depth).write(value)
            }

            #[inline]
            fn end(self) -> Result {
                self.close_fields();
                Ok(())
            }
        }
    )*};
}

structs!(SerializeStruct SerializeStructVariant);

/// Collects the encoded entries of a map, to write them sorted by key.
pub(super) struct Map<'a> {
    list: List<'a>,
    entries: Vec<(Buffer, Buffer)>,
    order_may_matter: bool,
}

impl SerializeMap for Map<'_> {
    type Ok = ();
    type Error = KeyError;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result {
        let text = encode_nested(key, self.list.part.depth)?;
        self.entries.push((text, Buffer::new()));
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result {
        let (_, text) = self.entries.last_mut().ok_or(KeyError::Refused)?;
        Part::nested(text, self.list.part.depth).write(value)
    }

    fn end(mut self) -> Result {
        if self.order_may_matter && self.entries.len() > 1 {
            self.list.part.out.is_ambiguous = true;
            for (key, _) in &self.entries {
                self.list.part.out.add_to_order(key.as_str().as_bytes());
            }
        }
        // A stable sort: if a key is repeated, the order of its values may matter.
        self.entries.sort_by(|a, b| a.0.as_str().cmp(b.0.as_str()));
        for (key, value) in &self.entries {
            let out = self.list.next_field();
            out.append(key);
            out.push("=");
            out.append(value);
        }
        self.list.close_fields();
        Ok(())
    }
}
