//! Bounds the stack, memory and time that decoding may take, whatever the input claims.
//!
//! [`Guard`] stands between a codec and the type being decoded, and wraps each thing that one hands
//! to the other, so that it sees every descent.

use std::any::type_name;
use std::cell::Cell;
use std::fmt;

use serde::de::{
    DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess, SeqAccess, VariantAccess, Visitor,
};

use super::error::MAX_DEPTH;

/// Depth alone does not bound the stack: in a debug build, one level of a wide struct takes tens of
/// kilobytes. This leaves most of a 2 MiB stack to the caller.
const MAX_STACK_BYTES: usize = 768 * 1024;

/// Serde buffers the content of a tagged or untagged enum and of a flattened struct, and then decodes
/// it from the buffer, where the stack cannot be watched. A map in there may turn out to be a wide
/// struct, so it counts as this many levels.
const BUFFERED_MAP_LEVELS: u8 = 4;

/// The buffer's type is private to serde, and can be told only by its name.
fn is_buffer<T>() -> bool {
    let name = type_name::<T>();
    name.starts_with("serde") && name.contains("::content::Content")
}

pub(super) struct Limits {
    stack_start: usize,
    /// How many more elements the input's collections may claim to have. An element takes at least
    /// one byte. In bincode one of no size does not, and a value with many falls to another codec.
    elements: Cell<usize>,
}

impl Limits {
    pub(super) fn for_input(len: usize) -> Self {
        Self {
            stack_start: stack_position(),
            elements: Cell::new(len),
        }
    }

    pub(super) fn guard<X>(&self, inner: X) -> Guard<'_, X> {
        Level {
            limits: self,
            depth: 0,
        }
        .guard(inner)
    }
}

#[inline]
fn stack_position() -> usize {
    let local = 0_u8;
    (&raw const local).addr()
}

#[derive(Clone, Copy)]
struct Level<'a> {
    limits: &'a Limits,
    depth: u8,
}

impl<'a> Level<'a> {
    fn guard<X>(self, inner: X) -> Guard<'a, X> {
        Guard {
            inner,
            level: self,
            length: Length::Claimed,
        }
    }

    fn guard_fixed<X>(self, inner: X) -> Guard<'a, X> {
        Guard {
            inner,
            level: self,
            length: Length::Fixed,
        }
    }

    fn deeper<E: Error>(mut self) -> Result<Self, E> {
        let stack_bytes = self.limits.stack_start.abs_diff(stack_position());
        if self.depth >= MAX_DEPTH || stack_bytes > MAX_STACK_BYTES {
            return Err(E::custom("nested too deeply"));
        }
        self.depth += 1;
        Ok(self)
    }
}

/// Who says how long a collection is.
#[derive(Clone, Copy)]
enum Length {
    /// The input.
    Claimed,
    /// The type, as for a tuple or a struct.
    Fixed,
}

pub(super) struct Guard<'a, X> {
    inner: X,
    level: Level<'a>,
    length: Length,
}

impl<'a, X> Guard<'a, X> {
    fn enter_collection<E: Error>(&self, len: Option<usize>) -> Result<Level<'a>, E> {
        if let (Length::Claimed, Some(len)) = (self.length, len) {
            let elements = &self.level.limits.elements;
            let left = elements.get().checked_sub(len);
            elements.set(left.ok_or_else(|| E::custom("more elements than bytes"))?);
        }
        self.level.deeper()
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Guard<'_, S> {
    type Value = S::Value;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<S::Value, D::Error> {
        self.inner.deserialize(self.level.guard(input))
    }
}

macro_rules! forward_requests {
    ($guard:ident: $($method:ident($($argument:ident: $type:ty),*))*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(
            self,
            $($argument: $type,)*
            visitor: V,
        ) -> Result<V::Value, Self::Error> {
            self.inner.$method($($argument,)* self.level.$guard(visitor))
        }
    )*};
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Guard<'_, D> {
    type Error = D::Error;

    forward_requests! { guard:
        deserialize_any() deserialize_ignored_any() deserialize_identifier()
        deserialize_bool() deserialize_char() deserialize_str() deserialize_bytes()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
        deserialize_f32() deserialize_f64()
        deserialize_option() deserialize_unit() deserialize_seq() deserialize_map()
        deserialize_unit_struct(name: &'static str)
        deserialize_newtype_struct(name: &'static str)
        deserialize_enum(name: &'static str, variants: &'static [&'static str])
    }

    forward_requests! { guard_fixed:
        deserialize_tuple(len: usize)
        deserialize_tuple_struct(name: &'static str, len: usize)
        deserialize_struct(name: &'static str, fields: &'static [&'static str])
    }

    // Asked for an owned string or buffer, bincode allocates the claimed length before it reads.
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.deserialize_bytes(visitor)
    }

    fn is_human_readable(&self) -> bool {
        self.inner.is_human_readable()
    }
}

macro_rules! forward_scalars {
    ($($method:ident($($value:ident: $type:ty)?))*) => {$(
        #[inline]
        fn $method<E: Error>(self $(, $value: $type)?) -> Result<V::Value, E> {
            self.inner.$method($($value)?)
        }
    )*};
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Guard<'_, V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.expecting(f)
    }

    forward_scalars! {
        visit_none() visit_unit() visit_bool(v: bool) visit_char(v: char)
        visit_i8(v: i8) visit_i16(v: i16) visit_i32(v: i32) visit_i64(v: i64) visit_i128(v: i128)
        visit_u8(v: u8) visit_u16(v: u16) visit_u32(v: u32) visit_u64(v: u64) visit_u128(v: u128)
        visit_f32(v: f32) visit_f64(v: f64)
        visit_str(v: &str) visit_borrowed_str(v: &'de str) visit_string(v: String)
        visit_bytes(v: &[u8]) visit_borrowed_bytes(v: &'de [u8]) visit_byte_buf(v: Vec<u8>)
    }

    fn visit_some<D: Deserializer<'de>>(self, input: D) -> Result<V::Value, D::Error> {
        self.inner.visit_some(self.level.deeper()?.guard(input))
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, input: D) -> Result<V::Value, D::Error> {
        self.inner
            .visit_newtype_struct(self.level.deeper()?.guard(input))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, elements: A) -> Result<V::Value, A::Error> {
        let level = self.enter_collection(elements.size_hint())?;
        self.inner.visit_seq(level.guard(elements))
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<V::Value, A::Error> {
        let mut level = self.enter_collection(entries.size_hint())?;
        if is_buffer::<V::Value>() {
            level.depth += BUFFERED_MAP_LEVELS - 1;
        }
        self.inner.visit_map(level.guard(entries))
    }

    // The variant's content is the level, if it has any.
    fn visit_enum<A: EnumAccess<'de>>(self, variant: A) -> Result<V::Value, A::Error> {
        self.inner.visit_enum(self.level.guard(variant))
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Guard<'_, A> {
    type Error = A::Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        self.inner.next_element_seed(self.level.guard(seed))
    }

    fn size_hint(&self) -> Option<usize> {
        self.inner.size_hint()
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Guard<'_, A> {
    type Error = A::Error;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        self.inner.next_key_seed(self.level.guard(seed))
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.inner.next_value_seed(self.level.guard(seed))
    }

    fn size_hint(&self) -> Option<usize> {
        self.inner.size_hint()
    }
}

impl<'a, 'de, A: EnumAccess<'de>> EnumAccess<'de> for Guard<'a, A> {
    type Error = A::Error;
    type Variant = Guard<'a, A::Variant>;

    fn variant_seed<S: DeserializeSeed<'de>>(
        self,
        seed: S,
    ) -> Result<(S::Value, Self::Variant), A::Error> {
        let (name, content) = self.inner.variant_seed(self.level.guard(seed))?;
        Ok((name, self.level.guard(content)))
    }
}

impl<'de, A: VariantAccess<'de>> VariantAccess<'de> for Guard<'_, A> {
    type Error = A::Error;

    fn unit_variant(self) -> Result<(), A::Error> {
        self.inner.unit_variant()
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        self.inner
            .newtype_variant_seed(self.level.deeper()?.guard(seed))
    }

    forward_requests! { guard_fixed:
        tuple_variant(len: usize)
        struct_variant(fields: &'static [&'static str])
    }
}
