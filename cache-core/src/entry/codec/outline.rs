//! What a value's `Serialize` shows and MessagePack and JSON do not write down.

use std::collections::HashSet;

use serde::ser::{
    Serialize, SerializeMap, SerializeSeq, SerializeStruct, SerializeStructVariant, SerializeTuple,
    SerializeTupleStruct, SerializeTupleVariant, Serializer,
};

use super::error::EncodeError;

type Walked = Result<(), EncodeError>;

#[derive(Default)]
pub(super) struct Outline {
    /// For each `None` and `()` in turn, how many `Some`s are directly around it.
    pub(super) somes: Vec<u8>,
    pub(super) structs: HashSet<StructOutline>,
    pub(super) has_map: bool,
}

#[derive(Default, PartialEq, Eq, Hash)]
pub(super) struct StructOutline {
    /// Empty for a variant of an enum.
    pub(super) name: &'static str,
    /// Includes the fields that `skip_serializing_if` left out.
    pub(super) names: Vec<&'static str>,
    /// How many of them were written.
    pub(super) written: usize,
}

impl Outline {
    /// A serializer that adds a value to the outline.
    pub(super) fn walker(&mut self) -> impl Serializer<Ok = (), Error = EncodeError> {
        Walker {
            outline: self,
            somes: 0,
            fields: StructOutline::default(),
        }
    }

    fn walk<T: Serialize + ?Sized>(&mut self, value: &T) -> Walked {
        value.serialize(self.walker())
    }
}

/// Adds one value to the outline.
struct Walker<'a> {
    outline: &'a mut Outline,
    somes: u8,
    fields: StructOutline,
}

macro_rules! ignore {
    ($result:ty, $value:expr; $($method:ident($($type:ty),*))*) => {$(
        fn $method(self, $(_: $type),*) -> Result<$result, EncodeError> {
            Ok($value(self))
        }
    )*};
}

impl Serializer for Walker<'_> {
    type Ok = ();
    type Error = EncodeError;
    type SerializeSeq = Self;
    type SerializeMap = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    ignore! { (), drop;
        serialize_bool(bool) serialize_char(char) serialize_str(&str) serialize_bytes(&[u8])
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64)
        serialize_i128(i128) serialize_u128(u128) serialize_f32(f32) serialize_f64(f64)
        serialize_unit_struct(&str) serialize_unit_variant(&str, u32, &str)
    }

    ignore! { Self, std::convert::identity;
        serialize_seq(Option<usize>) serialize_tuple(usize)
        serialize_tuple_struct(&str, usize) serialize_tuple_variant(&str, u32, &str, usize)
        serialize_struct_variant(&str, u32, &str, usize)
    }

    fn serialize_struct(mut self, name: &'static str, _: usize) -> Result<Self, EncodeError> {
        self.fields.name = name;
        Ok(self)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self, EncodeError> {
        self.outline.has_map = true;
        Ok(self)
    }

    fn serialize_unit(self) -> Walked {
        self.outline.somes.push(self.somes);
        Ok(())
    }

    fn serialize_none(self) -> Walked {
        self.serialize_unit()
    }

    fn serialize_some<T: Serialize + ?Sized>(mut self, value: &T) -> Walked {
        self.somes = self.somes.saturating_add(1);
        value.serialize(self)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Walked {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        _: &str,
        value: &T,
    ) -> Walked {
        self.outline.walk(value)
    }
}

macro_rules! collections {
    ($($trait:ident($($method:ident),*))*) => {$(
        impl $trait for Walker<'_> {
            type Ok = ();
            type Error = EncodeError;

            $(fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Walked {
                self.outline.walk(value)
            })*

            fn end(self) -> Walked {
                Ok(())
            }
        }
    )*};
}

collections! {
    SerializeSeq(serialize_element) SerializeMap(serialize_key, serialize_value)
    SerializeTuple(serialize_element) SerializeTupleStruct(serialize_field)
    SerializeTupleVariant(serialize_field)
}

macro_rules! structs {
    ($($trait:ident)*) => {$(
        impl $trait for Walker<'_> {
            type Ok = ();
            type Error = EncodeError;

            fn serialize_field<T: Serialize + ?Sized>(
                &mut self,
                name: &'static str,
                value: &T,
            ) -> Walked {
                self.fields.names.push(name);
                self.fields.written += 1;
                self.outline.walk(value)
            }

            fn skip_field(&mut self, name: &'static str) -> Walked {
                self.fields.names.push(name);
                Ok(())
            }

            fn end(self) -> Walked {
                self.outline.structs.insert(self.fields);
                Ok(())
            }
        }
    )*};
}

structs!(SerializeStruct SerializeStructVariant);
