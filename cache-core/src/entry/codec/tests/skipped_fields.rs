//! A field that is read but never written is refused, and what only looks like one is not.

use std::collections::HashMap;
use std::ops::Range;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serializer};
use serde_json::Value;

use super::*;

/// Checks that `value` is not written, and that an entry which an older release wrote is not read.
#[track_caller]
fn is_refused<T: Serialize + DeserializeOwned + Send + Sync + 'static>(value: &T) {
    for &codec in Codec::ALL {
        assert_eq!(carrier(value, codec), Err(EncodeError::UnwrittenField));
        let unverified = encode_for(Purpose::Measure, value, codec, ROOMY).unwrap();
        assert!(decode::<T>(&unverified.0).is_err(), "{codec:?}");
    }
}

/// Tries each codec on a new thread, which remembers no earlier check.
fn is_accepted<T: Serialize + DeserializeOwned + PartialEq + Debug + Send + Sync + 'static>(
    value: &T,
) {
    for codec in [Codec::MessagePack, Codec::Json] {
        std::thread::scope(|scope| {
            scope.spawn(|| {
                assert_eq!(carrier(value, codec), Ok(codec), "{value:?}");
                comes_back(value);
            });
        });
    }
}

version!(Login { name: String, #[serde(skip_serializing)] token: Option<u8> });

#[test]
fn a_struct_with_the_same_fields_does_not_vouch_for_another() {
    version!(Lossy { id: u8, #[serde(skip_serializing)] name: Option<u8> });
    version!(Sparse { id: u8, #[serde(skip_serializing_if = "Option::is_none")] name: Option<u8> });
    let lossy = || Lossy {
        id: 1,
        name: Some(2),
    };
    is_refused(&(Sparse { id: 1, name: None }, lossy()));
    is_refused(&lossy());
}

#[test]
fn an_unwritten_field_is_refused_whatever_its_type_and_neighbours() {
    version!(First {
        #[serde(skip_serializing, default)]
        a: u8,
        b: u8
    });
    version!(Only {
        #[serde(skip_serializing, default)]
        a: Value
    });
    version!(Aliased { #[serde(alias = "x")] a: u8, #[serde(skip_serializing)] b: Option<u8> });
    version!(Sparse {
        #[serde(skip_serializing_if = "Option::is_none")] a: Option<u8>,
        #[serde(skip_serializing)] b: Option<u8>
    });
    #[derive(Default, Serialize, Deserialize)]
    #[serde(deny_unknown_fields, default, rename(serialize = "Other"))]
    struct Strict {
        a: u8,
        #[serde(skip_serializing)]
        _b: u8,
    }
    #[derive(Default, Serialize, Deserialize)]
    #[serde(tag = "type")]
    struct Tagged {
        #[serde(skip_serializing)]
        _a: Option<u8>,
    }
    is_refused(&Login::default());
    is_refused(&First::default());
    is_refused(&Only::default());
    is_refused(&Aliased::default());
    is_refused(&Sparse::default());
    is_refused(&Strict::default());
    is_refused(&Tagged::default());
}

#[test]
fn an_unwritten_field_is_refused_wherever_it_is() {
    version!(Whole { name: String, token: Option<u8> });
    version!(BesideFlat {
        login: Login,
        #[serde(flatten)]
        rest: Whole
    });
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Event {
        Open {
            id: u8,
        },
        Close {
            id: u8,
            #[serde(skip_serializing)]
            by: Option<u8>,
        },
    }
    is_refused(&vec![None, Some(Login::default())]);
    is_refused(&HashMap::from([(1, Login::default())]));
    is_refused(&(Whole::default(), Login::default()));
    is_refused(&BesideFlat::default());
    assert_eq!(
        carrier(&(Some(Value::Null), Login::default()), Codec::default()),
        Err(EncodeError::UnwrittenField)
    );

    // A value that passes does not vouch for the parts that it lacks.
    comes_back(&None::<Login>);
    is_refused(&Some(Login::default()));
    comes_back(&Event::Open { id: 1 });
    is_refused(&Event::Close { id: 1, by: Some(2) });
}

#[test]
fn aliases_defaults_and_conditional_fields_are_accepted() {
    version!(Loose {
        #[serde(alias = "x", alias = "y")] a: u8,
        #[serde(alias = "z", skip_serializing_if = "Option::is_none")] b: Option<u8>,
        #[serde(default, rename(serialize = "C", deserialize = "see"), alias = "C")] c: u8,
        #[serde(skip_deserializing)] d: u8
    });
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(deny_unknown_fields, rename_all_fields = "UPPERCASE")]
    enum Strict {
        Empty {},
        Sparse {
            #[serde(alias = "x", skip_serializing_if = "Option::is_none")]
            a: Option<u8>,
        },
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "type", content = "data")]
    enum Adjacent {
        Unit,
        Newtype(Loose),
    }
    is_accepted(&Loose::default());
    is_accepted(&[
        Loose {
            b: Some(1),
            ..Loose::default()
        },
        Loose::default(),
    ]);
    is_accepted(&[Strict::Empty {}, Strict::Sparse { a: None }]);
    is_accepted(&[Adjacent::Unit, Adjacent::Newtype(Loose::default())]);
}

#[test]
fn hand_written_impls_are_accepted() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct AsMap {
        #[serde(alias = "x")]
        a: u8,
    }
    impl Serialize for AsMap {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_map([("a", self.a)])
        }
    }
    is_accepted(&(
        Duration::MAX,
        SystemTime::UNIX_EPOCH,
        Range { start: 1, end: 2 },
    ));
    is_accepted(&AsMap { a: 1 });
}

#[test]
fn a_checked_struct_is_decoded_only_once() {
    version!(Sparse { #[serde(skip_serializing_if = "Option::is_none")] a: Option<u8> });
    let payload = encode(&Sparse::default(), Codec::MessagePack, ROOMY).unwrap();
    let check = FieldCheck::default();
    assert!(wire::read::<Sparse>(payload.codec, &payload.bytes, &check).is_some());
    assert!(!check.is_needed.get());
}

// The manual lists these.
#[test]
fn where_serde_shows_no_trace_the_field_comes_back_as_its_default() {
    #[track_caller]
    fn is_lost<T: Serialize + DeserializeOwned + PartialEq + Debug + Send + Sync + 'static>(
        value: &T,
    ) {
        let payload = encode(value, Codec::default(), ROOMY).unwrap();
        assert_ne!(&decode::<T>(&payload).unwrap(), value);
    }
    version!(Skipped {
        #[serde(skip)]
        a: u8
    });
    version!(Flat {
        #[serde(flatten)]
        login: Login
    });
    version!(BesideFlat { #[serde(skip_serializing)] a: Option<u8>, #[serde(flatten)] rest: Skipped });
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "type")]
    enum Tagged {
        Login(Login),
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Pair(u8, #[serde(skip_serializing, default)] u8);

    let login = Login {
        name: "Ann".into(),
        token: Some(1),
    };
    is_lost(&Skipped { a: 1 });
    is_lost(&Flat {
        login: login.clone(),
    });
    is_lost(&BesideFlat {
        a: Some(1),
        ..BesideFlat::default()
    });
    is_lost(&Tagged::Login(login));
    is_lost(&Pair(1, 2));
    #[cfg(feature = "bincode")]
    {
        version!(Swapped {
            #[serde(skip_deserializing)]
            a: u8,
            #[serde(skip_serializing, default)]
            b: u8
        });
        is_lost(&Swapped { a: 0, b: 1 });
    }
}

#[cfg(feature = "write-behind")]
#[test]
fn a_pending_write_with_an_unwritten_field_still_opens() {
    let (name, token) = ("ann".to_owned(), Some(7));
    let stored = encode_for(
        Purpose::Measure,
        &Login { name, token },
        Codec::MessagePack,
        ROOMY,
    );
    let login: Login = crate::entry::codec::decode_pending(&stored.unwrap().0).unwrap();
    assert_eq!((&*login.name, login.token), ("ann", None));
}
