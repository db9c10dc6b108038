//! Values with a `Some` around something that MessagePack and JSON write as null.

#![allow(clippy::option_option, reason = "such values are the subject")]

use std::collections::{BTreeMap, HashMap};
use std::marker::PhantomData;

use serde::Deserialize;
use serde_json::{Value, json};

use super::*;

#[track_caller]
fn needs_the_last_codec<
    T: Serialize + DeserializeOwned + PartialEq + Debug + Send + Sync + 'static,
>(
    value: &T,
) {
    assert_eq!(
        carrier(value, Codec::default()),
        Ok(Codec::MessagePackWithSomes)
    );
    comes_back(value);
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Wrapper(Option<Value>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
enum Change {
    #[default]
    Keep,
    Set(Option<()>),
    Move {
        to: Option<Option<u8>>,
    },
}

version!(Patch {
    marker: PhantomData<u8>,
    absent: Option<Value>,
    null: Option<Value>,
    wrapped: Option<Wrapper>,
    changes: Vec<Change>,
    #[serde(default, skip_serializing_if = "Option::is_none")] left_out: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")] kept: Option<Value>,
    document: Option<Value>
});

fn patch() -> Patch {
    Patch {
        null: Some(Value::Null),
        wrapped: Some(Wrapper(Some(Value::Null))),
        changes: vec![
            Change::Keep,
            Change::Set(None),
            Change::Set(Some(())),
            Change::Move { to: Some(None) },
        ],
        kept: Some(Value::Null),
        document: Some(json!({"a": [null, 1.5, -1]})),
        ..Patch::default()
    }
}

#[test]
fn some_none_stays_with_bincode_where_that_carries_it() {
    for &codec in &[Codec::default(), Codec::MessagePack, Codec::Json] {
        let carrier = carrier(&Some(None::<u8>), codec);
        #[cfg(feature = "bincode")]
        assert_eq!(carrier, Ok(Codec::Bincode));
        #[cfg(not(feature = "bincode"))]
        assert_eq!(carrier, Ok(Codec::MessagePackWithSomes));
    }
}

#[test]
fn each_null_keeps_its_somes() {
    needs_the_last_codec(&Some(Value::Null));
    needs_the_last_codec(&vec![None, Some(None), Some(Some(Value::Null))]);
    needs_the_last_codec(&patch());
    let by_id = (0..99).map(|id| (id, (id % 3 == 0).then_some(Value::Null)));
    needs_the_last_codec(&by_id.collect::<HashMap<u8, _>>());
}

#[test]
fn what_json_cannot_carry_may_stand_beside_it() {
    let keys = BTreeMap::from([((1, None), 1), ((1, Some(())), 2)]);
    needs_the_last_codec(&(keys, u128::MAX, c"ab".to_owned(), Some(Value::Null)));
    let payload = encode(&(f64::NAN, Some(Value::Null)), Codec::Json, ROOMY).unwrap();
    let (number, null) = decode::<(f64, Option<Value>)>(&payload).unwrap();
    assert!(number.is_nan() && null == Some(Value::Null));
}

#[test]
fn it_survives_the_buffering_of_flattened_structs_and_tagged_enums() {
    version!(Flat { #[serde(flatten)] patch: Patch, own: Option<()> });
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "type")]
    enum Internal {
        Patch(Patch),
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "type", content = "data")]
    enum Adjacent {
        Patch { patch: Patch },
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Untagged {
        Number(u8),
        Cleared { to: Option<Option<u8>> },
    }
    needs_the_last_codec(&Flat {
        patch: patch(),
        own: Some(()),
    });
    needs_the_last_codec(&Internal::Patch(patch()));
    needs_the_last_codec(&Adjacent::Patch { patch: patch() });
    needs_the_last_codec(&[Untagged::Number(1), Untagged::Cleared { to: Some(None) }]);
}

#[test]
fn it_need_not_fit_as_json() {
    let value = (vec![true; 100], Some(Value::Null));
    let payload = encode(&value, Codec::default(), 200).unwrap();
    assert_eq!(
        encode(&value, Codec::default(), payload.bytes.len() - 1),
        Err(EncodeError::TooLarge)
    );
}
