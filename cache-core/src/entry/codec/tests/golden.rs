//! What is stored must stay readable by the next release.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::*;

version!(Item {
    id: u64,
    name: String
});

#[test]
fn the_stored_bytes_are_pinned() {
    let item = Item {
        id: 300,
        name: "Tea".into(),
    };
    let stored: &[(Codec, u8, &[u8])] = &[
        #[cfg(feature = "bincode")]
        (Codec::Bincode, 1, b"\xfb\x2c\x01\x03Tea"),
        (
            Codec::MessagePack,
            2,
            b"\x82\xa2id\xcd\x01\x2c\xa4name\xa3Tea",
        ),
        (Codec::Json, 3, br#"{"id":300,"name":"Tea"}"#),
        (
            Codec::MessagePackWithSomes,
            4,
            b"\0\0\0\0\x82\xa2id\xcd\x01\x2c\xa4name\xa3Tea",
        ),
    ];
    for &(codec, id, bytes) in stored {
        assert_eq!(encode(&item, codec, ROOMY).unwrap().bytes, bytes);
        assert_eq!((codec.id(), Codec::from_id(id)), (id, Some(codec)));
    }
    assert_eq!(Codec::from_id(0), None);
    assert_eq!(Codec::from_id(1).is_some(), cfg!(feature = "bincode"));
}

#[test]
fn the_count_of_somes_is_pinned() {
    let value = (Some(Some(())), Some(7_u8), None::<u8>, Some(None::<u8>));
    let payload = encode(&value, Codec::MessagePackWithSomes, ROOMY).unwrap();
    assert_eq!(
        payload.bytes,
        &b"\0\0\0\x03\x02\0\x01\x94\xc0\x07\xc0\xc0"[..]
    );
}

#[test]
fn the_shape_hash_is_pinned() {
    #[derive(Serialize, Deserialize)]
    enum Event {
        Unit,
        Newtype(u8),
        Tuple(u8, u8),
        Struct {
            #[serde(skip_serializing_if = "Option::is_none")]
            a: Option<u8>,
        },
    }
    fn hash(value: &impl Serialize) -> String {
        format!(
            "{:016x}",
            shape::hash(value, ROOMY, ListOrder::Ignored).unwrap().hash
        )
    }
    let hashes = [
        hash(&Item {
            id: 300,
            name: "Tea".into(),
        }),
        hash(&(
            1_u8, 1_u16, 1_u32, 1_u64, 1_u128, -1_i8, -1_i16, -1_i32, -1_i64, -1_i128,
        )),
        hash(&(
            true,
            'é',
            1.5_f32,
            1.5_f64,
            (),
            None::<u8>,
            Some(1_usize),
            c"ab",
        )),
        hash(&(vec![1_u8, 2], BTreeMap::from([("a", 1_u8)]))),
        hash(&[
            Event::Unit,
            Event::Newtype(1),
            Event::Tuple(1, 2),
            Event::Struct { a: None },
        ]),
    ];
    assert_eq!(
        hashes,
        [
            "26a5afe099cc2a42",
            "baf2679154d7131e",
            "45c9a56315857795",
            "d51d5c99b5cc6681",
            "f975fdbae1dd908f"
        ]
    );
}
