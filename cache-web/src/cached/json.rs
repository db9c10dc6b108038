//! Serializes a value so that equal ones give the same bytes, and so the same `ETag`, in every process.
//!
//! Serde presents a `HashMap` as it does an `IndexMap`, and a `HashSet` as it does a list. Only the name
//! of the collection's type tells that its order means nothing.

use std::any::type_name;
use std::fmt::Display;

use serde::ser::{self, Serialize, Serializer};

/// A value whose hash maps and hash sets are written sorted, at any depth.
pub(super) struct Stable<T>(pub(super) T);

impl<T: Serialize> Serialize for Stable<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(Sorting(serializer))
    }
}

/// Wraps a serializer, or one of its open collections, and makes each value inside [`Stable`].
struct Sorting<S>(S);

fn is_named<I>(suffix: &str) -> bool {
    let name = type_name::<I>();
    name.split('<')
        .next()
        .is_some_and(|path| path.ends_with(suffix))
}

/// A value that is no JSON fails when it is written, so its place does not matter.
fn sort_key(value: &impl Serialize) -> Option<Vec<u8>> {
    serde_json::to_vec(&Stable(value)).ok()
}

macro_rules! scalars {
    ($($method:ident($($name:ident: $type:ty),*))*) => {$(
        fn $method(self, $($name: $type),*) -> Result<S::Ok, S::Error> {
            self.0.$method($($name),*)
        }
    )*};
}

macro_rules! wrappers {
    ($($method:ident($($name:ident: $type:ty),*))*) => {$(
        fn $method<T: Serialize + ?Sized>(self, $($name: $type,)* value: &T) -> Result<S::Ok, S::Error> {
            self.0.$method($($name,)* &Stable(value))
        }
    )*};
}

macro_rules! collections {
    ($($method:ident($($name:ident: $type:ty),*) -> $open:ident)*) => {$(
        type $open = Sorting<S::$open>;

        fn $method(self, $($name: $type),*) -> Result<Self::$open, S::Error> {
            self.0.$method($($name),*).map(Sorting)
        }
    )*};
}

type Name = &'static str;

impl<S: Serializer> Serializer for Sorting<S> {
    type Ok = S::Ok;
    type Error = S::Error;

    scalars! {
        serialize_i8(it: i8) serialize_i16(it: i16) serialize_i32(it: i32) serialize_i64(it: i64)
        serialize_u8(it: u8) serialize_u16(it: u16) serialize_u32(it: u32) serialize_u64(it: u64)
        serialize_i128(it: i128) serialize_u128(it: u128) serialize_f32(it: f32) serialize_f64(it: f64)
        serialize_bool(it: bool) serialize_char(it: char) serialize_str(it: &str) serialize_bytes(it: &[u8])
        serialize_none() serialize_unit() serialize_unit_struct(name: Name)
        serialize_unit_variant(name: Name, index: u32, variant: Name)
    }

    wrappers! {
        serialize_some()
        serialize_newtype_struct(name: Name)
        serialize_newtype_variant(name: Name, index: u32, variant: Name)
    }

    collections! {
        serialize_seq(len: Option<usize>) -> SerializeSeq
        serialize_map(len: Option<usize>) -> SerializeMap
        serialize_tuple(len: usize) -> SerializeTuple
        serialize_struct(name: Name, len: usize) -> SerializeStruct
        serialize_tuple_struct(name: Name, len: usize) -> SerializeTupleStruct
        serialize_tuple_variant(name: Name, index: u32, variant: Name, len: usize) -> SerializeTupleVariant
        serialize_struct_variant(name: Name, index: u32, variant: Name, len: usize) -> SerializeStructVariant
    }

    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        self.0.collect_str(value)
    }

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Result<S::Ok, S::Error> {
        let items = items.into_iter().map(Stable);
        if !is_named::<I>("::HashSet") {
            return self.0.collect_seq(items);
        }
        let mut items: Vec<_> = items.collect();
        items.sort_by_cached_key(|item| sort_key(&item.0));
        self.0.collect_seq(items)
    }

    fn collect_map<K: Serialize, V: Serialize, I: IntoIterator<Item = (K, V)>>(
        self,
        entries: I,
    ) -> Result<S::Ok, S::Error> {
        let entries = entries.into_iter().map(|(key, value)| (key, Stable(value)));
        if !is_named::<I>("::HashMap") {
            return self.0.collect_map(entries);
        }
        let mut entries: Vec<_> = entries.collect();
        entries.sort_by_cached_key(|(key, _)| sort_key(key));
        self.0.collect_map(entries)
    }
}

macro_rules! open_collections {
    ($($open:ident { $($method:ident($($name:ident)?))* })*) => {$(
        impl<S: ser::$open> ser::$open for Sorting<S> {
            type Ok = S::Ok;
            type Error = S::Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($name: Name,)? value: &T) -> Result<(), S::Error> {
                self.0.$method($($name,)? &Stable(value))
            })*

            fn end(self) -> Result<S::Ok, S::Error> {
                self.0.end()
            }
        }
    )*};
}

open_collections! {
    SerializeSeq { serialize_element() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeTuple { serialize_element() }
    SerializeStruct { serialize_field(name) }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeStructVariant { serialize_field(name) }
}
