use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use serde::{Deserialize, Serializer};
use serde_json::json;

use super::*;

version!(Product { id: u64, name: String, price: f64, tags: Vec<String>, note: Option<String> });

fn product() -> Product {
    Product {
        id: 7,
        name: "Tea".into(),
        price: 0.1 + 0.2,
        tags: vec!["hot".into()],
        note: None,
    }
}

#[test]
fn a_plain_value_is_carried_by_the_preferred_codec() {
    for &codec in Codec::ALL {
        assert_eq!(carrier(&product(), codec), Ok(codec));
    }
    comes_back(&product());
    comes_back(&Arc::new(product()));
    comes_back(&(u128::MAX, i128::MIN, 'é', 0.1_f32, [1_u8, 2], Duration::MAX));
    comes_back(&vec![Ok(1), Err("no".to_owned())]);
    comes_back(&());
}

// A fault in reading one kind would otherwise go unseen, because another codec takes the value.
#[test]
fn every_codec_carries_every_kind_of_data_itself() {
    #[derive(Serialize, Deserialize)]
    struct Unit;
    #[derive(Serialize, Deserialize)]
    struct Newtype(u8);
    #[derive(Serialize, Deserialize)]
    struct Pair(u8, u8);
    #[derive(Serialize, Deserialize)]
    enum Event {
        Unit,
        Newtype(u8),
        Tuple(u8, u8),
        Struct { a: u8 },
    }
    let value = (
        (u8::MAX, u16::MAX, u32::MAX, u64::MAX, u128::MAX),
        (i8::MIN, i16::MIN, i32::MIN, i64::MIN, i128::MIN),
        (true, 'é', 0.1_f32, 0.1_f64, (), None::<u8>, Some(1_u8)),
        ("a\n".to_owned(), c"ab".to_owned()),
        (Unit, Newtype(1), Pair(1, 2), HashMap::from([(-1, 1)])),
        vec![
            Event::Unit,
            Event::Newtype(1),
            Event::Tuple(1, 2),
            Event::Struct { a: 1 },
        ],
    );
    for &codec in Codec::ALL {
        assert_eq!(carrier(&value, codec), Ok(codec));
    }
}

#[test]
fn hashed_collections_come_back_in_any_order() {
    comes_back(&(0..99).collect::<HashSet<u32>>());
    comes_back(
        &(0..99)
            .map(|n| (n, HashSet::from([n, 1, 2])))
            .collect::<HashMap<u32, _>>(),
    );
}

#[test]
fn what_bincode_cannot_carry_goes_as_messagepack() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "type", rename_all = "snake_case")]
    enum Internal {
        Login { from: IpAddr },
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "type", content = "data")]
    enum Adjacent {
        Paid(u32),
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Untagged {
        Number(u32),
        Text(String),
    }
    version!(Flat { #[serde(flatten)] product: Product, #[serde(flatten)] rest: HashMap<String, IpAddr> });
    version!(Sparse {
        #[serde(default, skip_serializing_if = "Option::is_none")] a: Option<u8>,
        #[serde(rename = "B")] b: u8
    });

    #[track_caller]
    fn check<T: Serialize + DeserializeOwned + PartialEq + Debug + Send + Sync + 'static>(
        value: &T,
    ) {
        assert_eq!(carrier(value, Codec::default()), Ok(Codec::MessagePack));
        comes_back(value);
    }
    let from = IpAddr::from([10, 0, 0, 1]);
    check(&Internal::Login { from });
    check(&Adjacent::Paid(5));
    check(&vec![Untagged::Number(1), Untagged::Text("1".into())]);
    check(&Flat {
        product: product(),
        rest: HashMap::from([("from".into(), from)]),
    });
    check(&Sparse { a: None, b: 0 });
    check(&json!({"a": [1, -1, 1.5, null, true, "x", {}], "b": u64::MAX}));
    check(&vec![(); 1000]);
}

#[test]
fn what_json_cannot_carry_goes_as_messagepack() {
    assert_eq!(carrier(&f64::NAN, Codec::Json), Ok(Codec::MessagePack));
    assert_eq!(
        carrier(&Some(f64::INFINITY), Codec::Json),
        Ok(Codec::MessagePack)
    );
    assert_eq!(
        carrier(&HashMap::from([((1, 2), 3)]), Codec::Json),
        Ok(Codec::MessagePack)
    );
}

#[test]
fn measuring_gives_the_stored_size_and_reads_nothing_back() {
    version!(Lossy {
        #[serde(skip_deserializing)]
        total: u32
    });
    for &codec in Codec::ALL {
        let stored = encode(&product(), codec, ROOMY).unwrap();
        let measure = |max_bytes| encode_for(Purpose::Measure, &product(), codec, max_bytes);
        assert_eq!(measure(stored.bytes.len() - 1), Err(EncodeError::TooLarge));
        assert_eq!(measure(ROOMY).unwrap().0, stored);
        assert!(encode_for(Purpose::Measure, &Lossy { total: 9 }, codec, ROOMY).is_ok());
    }
}

#[test]
fn a_value_that_would_come_back_changed_is_refused() {
    #[derive(Serialize, Deserialize)]
    #[serde(untagged)]
    enum Ambiguous {
        Wide(u64),
        Narrow(u8),
    }
    version!(Lossy {
        #[serde(skip_deserializing)]
        total: u32
    });
    for &codec in Codec::ALL {
        assert_eq!(
            carrier(&Ambiguous::Narrow(1), codec),
            Err(EncodeError::Unfaithful)
        );
        assert_eq!(
            carrier(&Lossy { total: 9 }, codec),
            Err(EncodeError::Unfaithful)
        );
    }
}

#[test]
fn a_value_of_exactly_the_limit_fits() {
    for &codec in Codec::ALL {
        let len = encode(&product(), codec, ROOMY).unwrap().bytes.len();
        assert_eq!(encode(&product(), codec, len).unwrap().codec, codec);
        assert_eq!(
            encode(&product(), codec, len - 1),
            Err(EncodeError::TooLarge)
        );
    }
}

#[test]
fn encoding_stops_soon_after_the_limit() {
    #[derive(Deserialize)]
    struct Endless(AtomicU32);
    impl Serialize for Endless {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_seq((1..u32::MAX).map(|n| self.0.store(n, Relaxed)))
        }
    }
    let value = Endless(AtomicU32::new(0));
    assert_eq!(
        encode(&value, Codec::default(), 100),
        Err(EncodeError::TooLarge)
    );
    assert_eq!(value.0.into_inner(), 101);
}

#[test]
fn nesting_is_carried_up_to_the_limit() {
    let nested =
        |depth| (0..depth).fold(json!(1), |inner, _| serde_json::Value::Array(vec![inner]));
    comes_back(&nested(MAX_DEPTH));
    assert_eq!(
        carrier(&nested(MAX_DEPTH + 1), Codec::Json),
        Err(EncodeError::TooDeep)
    );
}

#[test]
fn a_tree_of_tagged_enums_is_carried_25_nodes_deep() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "type")]
    enum Node {
        Text,
        Block { children: Vec<Node> },
    }
    comes_back(&(1..25).fold(Node::Text, |child, _| Node::Block {
        children: vec![child],
    }));
}

#[test]
fn errors_and_debug_do_not_quote_the_value() {
    #[derive(Deserialize)]
    struct Failing;
    impl Serialize for Failing {
        fn serialize<S: Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
            Err(serde::ser::Error::custom("hunter2"))
        }
    }
    for &codec in Codec::ALL {
        let payload = encode(&"hunter2".to_owned(), codec, ROOMY).unwrap();
        let read = decode::<u32>(&payload).unwrap_err();
        let write = carrier(&Failing, codec).unwrap_err();
        let shown = format!("{payload:?} {read} {read:?} {write} {write:?}");
        assert!(!shown.contains("hunter2"), "{shown}");
    }
}
