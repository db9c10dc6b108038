//! The shape hash: all that serde can see of a value, in 64 bits.
//!
//! It covers field and variant names with their positions, the primitive types, and the data. The
//! data counts because serde presents the field names of a flattened struct and the tag of a tagged
//! enum as data, and because it shows when bytes were damaged. Type names do not count, nor does the
//! order of a sequence or a map, since a set is presented as a sequence.
//!
//! The hash is stored, so a change to it turns every stored entry into a miss.
//!
//! The same walk adds up the [`memory`] that the value takes, and gives the audit its [`digest`](super::digest).

use std::any::type_name;
use std::fmt::Display;
use std::io::Write;

use serde::ser::{
    Serialize, SerializeMap, SerializeSeq, SerializeStruct, SerializeStructVariant, SerializeTuple,
    SerializeTupleStruct, SerializeTupleVariant, Serializer,
};
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

use super::error::{EncodeError, MAX_DEPTH};
use super::memory;

type Hashed = Result<u64, EncodeError>;

/// What one walk over a value finds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Shape {
    pub(super) hash: u64,
    /// An estimate of the bytes that the value takes in the process.
    pub(super) memory: usize,
}

/// Whether two lists with the same elements in another order get different hashes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ListOrder {
    Ignored,
    Counts,
}

/// Hashes `value`, giving up as soon as it is clear that it would not fit in `max_bytes`.
#[inline]
pub(super) fn hash<T: Serialize>(
    value: &T,
    max_bytes: usize,
    list_order: ListOrder,
) -> Result<Shape, EncodeError> {
    let mut walk = Walk {
        list_order,
        bytes_left: max_bytes,
        memory: 0,
    };
    match value.serialize(Hasher {
        walk: &mut walk,
        depth: 0,
    }) {
        Ok(hash) => Ok(Shape {
            hash,
            memory: walk.memory.max(size_of::<T>()),
        }),
        Err(error) => Err(error),
    }
}

/// The state of one walk over a value.
struct Walk {
    list_order: ListOrder,
    /// Spent only on what takes room in every codec: text, and a byte for each element.
    bytes_left: usize,
    memory: usize,
}

#[derive(Clone, Copy)]
#[rustfmt::skip]
enum Kind {
    Bool = 1, Char, Str, Bytes, F32, F64,
    I8, I16, I32, I64, I128,
    U8, U16, U32, U64, U128,
    Unit, None, Some, Seq, Map, Tuple, Struct, Variant, Skipped,
}

impl Kind {
    #[inline]
    fn with(self, word: u64) -> u64 {
        mix(mix(0, self as u64), word)
    }

    #[inline]
    fn with_wide(self, word: u128) -> u64 {
        self.with(xxh3_64(&word.to_le_bytes()))
    }
}

/// For a fixed `state` no two words give the same result, and the other way round.
#[inline]
fn mix(state: u64, word: u64) -> u64 {
    let x = (state.rotate_left(23) ^ word).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ (x >> 32)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 29)
}

#[inline]
fn variant(index: u32, name: &str) -> u64 {
    mix(Kind::Variant.with(index.into()), xxh3_64(name.as_bytes()))
}

/// Serde presents a set as it does a list. Only the name of its type tells that its order counts.
fn is_list(type_name: &str) -> bool {
    let path = type_name.split_once('<').map_or(type_name, |it| it.0);
    path.starts_with("&[")
        || ["::Vec", "::VecDeque", "::LinkedList"]
            .iter()
            .any(|it| path.ends_with(it))
}

struct Hasher<'a> {
    walk: &'a mut Walk,
    depth: u8,
}

impl<'a> Hasher<'a> {
    #[inline]
    fn spend(&mut self, bytes: usize) -> Result<(), EncodeError> {
        self.walk.bytes_left = self
            .walk
            .bytes_left
            .checked_sub(bytes)
            .ok_or(EncodeError::TooLarge)?;
        Ok(())
    }

    #[inline]
    fn text(mut self, kind: Kind, bytes: &[u8]) -> Hashed {
        self.spend(bytes.len())?;
        self.walk.memory += memory::text(bytes.len());
        Ok(kind.with(xxh3_64(bytes)))
    }

    #[inline]
    fn deeper(mut self) -> Result<Self, EncodeError> {
        if self.depth == MAX_DEPTH {
            return Err(EncodeError::TooDeep);
        }
        self.depth += 1;
        Ok(self)
    }

    #[inline]
    fn child<T: Serialize + ?Sized>(&mut self, value: &T) -> Hashed {
        value.serialize(Hasher {
            walk: self.walk,
            depth: self.depth,
        })
    }

    /// Notes that what was walked since the memory was `before` takes at least `least` bytes.
    #[inline]
    fn takes_at_least(&mut self, before: usize, least: usize) {
        self.walk.memory = self.walk.memory.max(before + least);
    }

    #[inline]
    fn ordered(self, state: u64) -> Result<Ordered<'a>, EncodeError> {
        Ok(Ordered {
            hasher: self.deeper()?,
            state,
        })
    }

    #[inline]
    fn elements(self, memory: usize) -> Result<Elements<'a>, EncodeError> {
        self.walk.memory += memory;
        Ok(Elements {
            hasher: self.deeper()?,
            is_ordered: false,
            key: 0,
            sum: 0,
        })
    }
}

macro_rules! scalars {
    ($($method:ident($value:ident: $type:ty) => $hash:expr,)*) => {$(
        #[inline]
        fn $method(self, $value: $type) -> Hashed {
            self.walk.memory += size_of::<$type>();
            Ok($hash)
        }
    )*};
}

impl<'a> Serializer for Hasher<'a> {
    type Ok = u64;
    type Error = EncodeError;
    type SerializeSeq = Elements<'a>;
    type SerializeMap = Elements<'a>;
    type SerializeTuple = Ordered<'a>;
    type SerializeTupleStruct = Ordered<'a>;
    type SerializeTupleVariant = Ordered<'a>;
    type SerializeStruct = Ordered<'a>;
    type SerializeStructVariant = Ordered<'a>;

    scalars! {
        serialize_bool(v: bool) => Kind::Bool.with(v.into()),
        serialize_char(v: char) => Kind::Char.with(v.into()),
        serialize_f32(v: f32) => Kind::F32.with(v.to_bits().into()),
        serialize_f64(v: f64) => Kind::F64.with(v.to_bits()),
        serialize_i8(v: i8) => Kind::I8.with(v.cast_unsigned().into()),
        serialize_i16(v: i16) => Kind::I16.with(v.cast_unsigned().into()),
        serialize_i32(v: i32) => Kind::I32.with(v.cast_unsigned().into()),
        serialize_i64(v: i64) => Kind::I64.with(v.cast_unsigned()),
        serialize_i128(v: i128) => Kind::I128.with_wide(v.cast_unsigned()),
        serialize_u8(v: u8) => Kind::U8.with(v.into()),
        serialize_u16(v: u16) => Kind::U16.with(v.into()),
        serialize_u32(v: u32) => Kind::U32.with(v.into()),
        serialize_u64(v: u64) => Kind::U64.with(v),
        serialize_u128(v: u128) => Kind::U128.with_wide(v),
        serialize_unit_struct(_name: &'static str) => Kind::Unit.with(0),
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Hashed {
        self.text(Kind::Str, value.as_bytes())
    }

    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Hashed {
        let mut text = SmallVec::<[u8; 64]>::new();
        write!(text, "{value}").map_err(|_| EncodeError::Refused)?;
        self.text(Kind::Str, &text)
    }

    fn serialize_bytes(self, value: &[u8]) -> Hashed {
        self.text(Kind::Bytes, value)
    }

    #[inline]
    fn serialize_unit(self) -> Hashed {
        Ok(Kind::Unit.with(0))
    }

    #[inline]
    fn serialize_none(self) -> Hashed {
        Ok(Kind::None.with(0))
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Hashed {
        Ok(Kind::Some.with(self.deeper()?.child(value)?))
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Hashed {
        self.deeper()?.child(value)
    }

    #[inline]
    fn serialize_unit_variant(self, _: &str, index: u32, name: &str) -> Hashed {
        Ok(variant(index, name))
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        index: u32,
        name: &str,
        value: &T,
    ) -> Hashed {
        Ok(mix(variant(index, name), self.deeper()?.child(value)?))
    }

    #[inline]
    fn serialize_seq(self, _: Option<usize>) -> Result<Elements<'a>, EncodeError> {
        self.elements(memory::LIST)
    }

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Hashed {
        let is_ordered = self.walk.list_order == ListOrder::Counts && is_list(type_name::<I>());
        let mut elements = self.serialize_seq(None)?;
        elements.is_ordered = is_ordered;
        for item in items {
            elements.serialize_element(&item)?;
        }
        SerializeSeq::end(elements)
    }

    #[inline]
    fn serialize_map(self, len: Option<usize>) -> Result<Elements<'a>, EncodeError> {
        // A map of no stated length is a flattened struct.
        self.elements(len.map_or(0, |len| memory::map(len.min(u32::MAX as usize))))
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Ordered<'a>, EncodeError> {
        self.ordered(Kind::Tuple.with(0))
    }

    #[inline]
    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Ordered<'a>, EncodeError> {
        self.ordered(Kind::Tuple.with(0))
    }

    #[inline]
    fn serialize_struct(self, _: &str, _: usize) -> Result<Ordered<'a>, EncodeError> {
        self.ordered(Kind::Struct.with(0))
    }

    fn serialize_tuple_variant(
        self,
        _: &str,
        index: u32,
        name: &str,
        _: usize,
    ) -> Result<Ordered<'a>, EncodeError> {
        self.ordered(Kind::Tuple.with(variant(index, name)))
    }

    fn serialize_struct_variant(
        self,
        _: &str,
        index: u32,
        name: &str,
        _: usize,
    ) -> Result<Ordered<'a>, EncodeError> {
        self.ordered(Kind::Struct.with(variant(index, name)))
    }

    // Compact forms are cheaper to produce.
    fn is_human_readable(&self) -> bool {
        false
    }
}

/// The fields of a tuple or a struct.
struct Ordered<'a> {
    hasher: Hasher<'a>,
    state: u64,
}

macro_rules! tuples {
    ($($trait:ident::$method:ident)*) => {$(
        impl $trait for Ordered<'_> {
            type Ok = u64;
            type Error = EncodeError;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), EncodeError> {
                self.state = mix(self.state, self.hasher.child(value)?);
                Ok(())
            }

            #[inline]
            fn end(self) -> Hashed {
                Ok(self.state)
            }
        }
    )*};
}

tuples! {
    SerializeTuple::serialize_element
    SerializeTupleStruct::serialize_field
    SerializeTupleVariant::serialize_field
}

macro_rules! structs {
    ($($trait:ident)*) => {$(
        impl $trait for Ordered<'_> {
            type Ok = u64;
            type Error = EncodeError;

            #[inline]
            fn serialize_field<T: Serialize + ?Sized>(
                &mut self,
                name: &'static str,
                value: &T,
            ) -> Result<(), EncodeError> {
                let before = self.hasher.walk.memory;
                let field = mix(xxh3_64(name.as_bytes()), self.hasher.child(value)?);
                self.hasher.takes_at_least(before, size_of_val(value));
                self.state = mix(self.state, field);
                Ok(())
            }

            // A skipped field counts, so that a type with the field differs from one without it.
            fn skip_field(&mut self, name: &'static str) -> Result<(), EncodeError> {
                self.state = mix(self.state, Kind::Skipped.with(xxh3_64(name.as_bytes())));
                Ok(())
            }

            #[inline]
            fn end(self) -> Hashed {
                Ok(self.state)
            }
        }
    )*};
}

structs!(SerializeStruct SerializeStructVariant);

/// The elements of a sequence or the entries of a map.
struct Elements<'a> {
    hasher: Hasher<'a>,
    /// True for a list in a digest.
    is_ordered: bool,
    key: u64,
    sum: u64,
}

impl Elements<'_> {
    #[inline]
    fn add(&mut self, hash: u64) -> Result<(), EncodeError> {
        self.sum = if self.is_ordered {
            mix(self.sum, hash)
        } else {
            self.sum.wrapping_add(hash)
        };
        self.hasher.spend(1)
    }
}

impl SerializeSeq for Elements<'_> {
    type Ok = u64;
    type Error = EncodeError;

    #[inline]
    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), EncodeError> {
        let before = self.hasher.walk.memory;
        let element = self.hasher.child(value)?;
        self.hasher
            .takes_at_least(before, memory::least_element::<T>());
        self.add(element)
    }

    #[inline]
    fn end(self) -> Hashed {
        Ok(Kind::Seq.with(self.sum))
    }
}

impl SerializeMap for Elements<'_> {
    type Ok = u64;
    type Error = EncodeError;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), EncodeError> {
        self.key = self.hasher.child(key)?;
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), EncodeError> {
        let before = self.hasher.walk.memory;
        let entry = mix(self.key, self.hasher.child(value)?);
        self.hasher.takes_at_least(before, size_of_val(value));
        self.add(entry)
    }

    #[inline]
    fn end(self) -> Hashed {
        Ok(Kind::Map.with(self.sum))
    }
}
