use std::collections::{BTreeMap, HashMap};
use std::ffi::CString;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::*;

fn read<T: Serialize + DeserializeOwned + Send + Sync + 'static>(
    codec: Codec,
    bytes: &[u8],
) -> Option<DecodeError> {
    let bytes = Bytes::copy_from_slice(bytes);
    decode::<T>(&Payload {
        codec,
        shape: 0,
        bytes,
    })
    .err()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Tree {
    Leaf,
    Wrap(Box<Tree>),
    List(Vec<Tree>),
    Named { entries: BTreeMap<String, Tree> },
    Pair(i64, Option<String>),
}

/// Its `Deserialize` descends without reading any input.
#[derive(Serialize, Deserialize)]
struct Chain(Option<Box<Chain>>);

#[derive(Serialize, Deserialize)]
#[serde(tag = "t")]
enum Tagged {
    A { next: Option<Box<Tagged>> },
}

/// Declares types of which one level takes much stack in a debug build.
macro_rules! wide {
    ($($field:ident)*) => {
        #[derive(Serialize, Deserialize)]
        struct Wide {
            next: Vec<Wide>,
            $($field: Option<String>,)*
        }

        #[derive(Serialize, Deserialize)]
        #[serde(tag = "t")]
        enum WideTagged {
            A { next: Option<Box<WideTagged>>, $($field: Option<String>,)* },
        }
    };
}

wide! {
    a0 a1 a2 a3 a4 a5 a6 a7 a8 a9 b0 b1 b2 b3 b4 b5 b6 b7 b8 b9 c0 c1 c2 c3 c4 c5 c6 c7 c8 c9
    d0 d1 d2 d3 d4 d5 d6 d7 d8 d9 e0 e1 e2 e3 e4 e5 e6 e7 e8 e9 f0 f1 f2 f3 f4 f5 f6 f7 f8 f9
    g0 g1 g2 g3 g4 g5 g6 g7 g8 g9 h0 h1 h2 h3 h4 h5 h6 h7 h8 h9 i0 i1 i2 i3 i4 i5 i6 i7 i8 i9
}

/// Reads `bytes` past the guard against panics, which would hide one.
fn try_every_type(bytes: &[u8]) {
    let check = FieldCheck::default();
    let with_somes = [b"\0\0\0\x03\xff\x01\x02", bytes].concat();
    let inputs = Codec::ALL.iter().map(|&codec| (codec, bytes));
    for (codec, bytes) in inputs.chain([(Codec::MessagePackWithSomes, &*with_somes)]) {
        wire::read::<Tree>(codec, bytes, &check);
        wire::read::<Chain>(codec, bytes, &check);
        wire::read::<Tagged>(codec, bytes, &check);
        wire::read::<Wide>(codec, bytes, &check);
        wire::read::<WideTagged>(codec, bytes, &check);
        wire::read::<Value>(codec, bytes, &check);
        wire::read::<(char, u128, String, CString)>(codec, bytes, &check);
        wire::read::<HashMap<(), Vec<()>>>(codec, bytes, &check);
    }
}

fn on_a_default_stack(test: fn()) {
    let thread = std::thread::Builder::new().stack_size(2 << 20);
    thread.spawn(test).unwrap().join().unwrap();
}

#[test]
fn endless_nesting_does_not_overflow_the_stack() {
    on_a_default_stack(|| {
        let levels: [&[u8]; 7] = [
            b"\x01",
            b"\x02\x01",
            b"\x91",
            b"\x81\xa4Wrap",
            b"\x81\xa4next\x91",
            b"[",
            br#"{"next":["#,
        ];
        for level in levels {
            let bytes = level.repeat(100_000);
            try_every_type(&bytes);
            for &codec in Codec::ALL {
                assert_eq!(
                    read::<Tree>(codec, &bytes),
                    Some(DecodeError::Malformed(codec))
                );
            }
        }
    });
}

// Serde buffers a tagged enum, and then descends through the buffer where no guard can watch.
#[test]
fn buffered_nesting_does_not_overflow_the_stack() {
    on_a_default_stack(|| {
        for depth in 1..=usize::from(MAX_DEPTH) {
            let bytes = [b"\x82\xa1t\xa1A\xa4next".repeat(depth), vec![0xc0]].concat();
            assert!(read::<WideTagged>(Codec::MessagePack, &bytes).is_some());
        }
    });
}

#[test]
#[expect(
    clippy::zero_sized_map_values,
    reason = "such entries take no input to read"
)]
fn a_claimed_length_is_not_believed() {
    let claims: &[(Codec, &[u8])] = &[
        #[cfg(feature = "bincode")]
        (Codec::Bincode, b"\xfd\xff\xff\xff\xff\xff\xff\xff\x0f"),
        (Codec::MessagePack, b"\xdd\xff\xff\xff\xff"),
        (Codec::MessagePack, b"\xdf\xff\xff\xff\xff"),
        (Codec::MessagePack, b"\xdb\xff\xff\xff\xff"),
        (Codec::MessagePack, b"\xc6\xff\xff\xff\xff"),
        (Codec::MessagePackWithSomes, b"\xff\xff\xff\xff\xc0"),
    ];
    for &(codec, bytes) in claims {
        let malformed = Some(DecodeError::Malformed(codec));
        assert_eq!(read::<Vec<()>>(codec, bytes), malformed);
        assert_eq!(read::<HashMap<(), ()>>(codec, bytes), malformed);
        assert_eq!(read::<Vec<u64>>(codec, bytes), malformed);
        assert_eq!(read::<String>(codec, bytes), malformed);
        assert_eq!(read::<CString>(codec, bytes), malformed);
    }
}

#[test]
fn a_claimed_number_of_somes_is_held_to_the_depth_limit() {
    let codec = Codec::MessagePackWithSomes;
    assert_eq!(
        read::<Chain>(codec, b"\0\0\0\x01\xff\xc0"),
        Some(DecodeError::Malformed(codec))
    );
}

#[test]
fn a_deserialize_that_panics_is_an_error() {
    #[derive(Serialize)]
    struct Brittle;
    impl<'de> Deserialize<'de> for Brittle {
        fn deserialize<D: Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
            panic!("unexpected input")
        }
    }
    assert_eq!(
        read::<Brittle>(Codec::Json, b"1"),
        Some(DecodeError::Malformed(Codec::Json))
    );
}

fn trees() -> impl Strategy<Value = Tree> {
    let pair = any::<(i64, Option<String>)>().prop_map(|(a, b)| Tree::Pair(a, b));
    prop_oneof![Just(Tree::Leaf), pair].prop_recursive(4, 16, 3, |inner| {
        prop_oneof![
            inner.clone().prop_map(|tree| Tree::Wrap(Box::new(tree))),
            prop::collection::vec(inner.clone(), 0..3).prop_map(Tree::List),
            prop::collection::btree_map(".?", inner, 0..3)
                .prop_map(|entries| Tree::Named { entries }),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn random_bytes_cause_no_panic(bytes in prop::collection::vec(any::<u8>(), 0..40)) {
        try_every_type(&bytes);
    }

    #[test]
    fn damaged_bytes_never_give_another_value(
        tree in trees(),
        at: prop::sample::Index,
        byte: u8,
    ) {
        for &codec in Codec::ALL {
            let payload = encode(&tree, codec, ROOMY).unwrap();
            prop_assert_eq!(payload.codec, codec);
            let read = |bytes: Vec<u8>| {
                try_every_type(&bytes);
                decode::<Tree>(&Payload { bytes: bytes.into(), ..payload }).ok()
            };
            let bytes = payload.bytes.to_vec();
            let at = at.index(bytes.len());
            prop_assert_eq!(read(bytes.clone()), Some(tree.clone()));
            prop_assert_eq!(read(bytes[..at].to_vec()), None);

            let is_padding = codec == Codec::Json && byte.is_ascii_whitespace();
            prop_assert!(is_padding || read([&bytes[..], &[byte]].concat()).is_none());

            let mut damaged = bytes;
            damaged[at] = byte;
            prop_assert!(read(damaged).is_none_or(|read| read == tree));
        }
    }
}
