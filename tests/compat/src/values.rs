//! Values and keys that between them use all of serde's data model.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, Serializer};

/// Every codec carries it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Plain {
    id: Id,
    unsigned: (u8, u16, u32, u64, u128),
    signed: (i8, i16, i32, i64, i128),
    floats: (f32, f64),
    text: (char, String),
    options: [Option<bool>; 2],
    units: ((), Marker),
    pair: Pair,
    variants: Vec<Variant>,
    map: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Id(u64);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Marker;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Pair(u8, String);

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Variant {
    Unit,
    Newtype(u8),
    Tuple(u8, u8),
    Struct { field: u8 },
}

impl Plain {
    pub(crate) fn new(id: u64) -> Self {
        Self {
            id: Id(id),
            unsigned: (1, 300, 70_000, u64::MAX, u128::MAX),
            signed: (-1, -300, -70_000, i64::MIN, i128::MIN),
            floats: (1.5, 0.1),
            text: ('é', "a:b c%".into()),
            options: [None, Some(true)],
            units: ((), Marker),
            pair: Pair(7, "7".into()),
            variants: vec![
                Variant::Unit,
                Variant::Newtype(1),
                Variant::Tuple(2, 3),
                Variant::Struct { field: 4 },
            ],
            map: [("a".into(), 1), ("b".into(), 2)].into(),
        }
    }
}

/// bincode cannot carry an enum with its tag inside.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind")]
pub(crate) enum Tagged<T> {
    Item { content: T },
}

/// Written as bytes and read as a list. Inside [`Tagged`], only JSON takes the one for the other.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Blob(#[serde(serialize_with = "as_bytes")] pub(crate) Vec<u8>);

fn as_bytes<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}
