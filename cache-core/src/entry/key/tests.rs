use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::net::Ipv6Addr;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::{Serialize, Serializer};
use serde_json::json;

use super::*;

fn key(parts: impl Serialize) -> String {
    encode("", &parts).unwrap().as_str().to_owned()
}

#[derive(Serialize)]
struct Id(u32);

#[derive(Serialize)]
struct Marker;

#[derive(Serialize)]
enum Order {
    Newest,
    Near(u32),
    Between(u32, u32),
    Price { from: u32 },
}

#[derive(Serialize)]
struct Filter {
    #[serde(skip_serializing_if = "Option::is_none")]
    min: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max: Option<u32>,
}

fn filter(min: Option<u32>, max: Option<u32>) -> Filter {
    Filter { min, max }
}

const UUID: &str = "67e55044-10b1-426f-9247-bb680e5fe0c8";

#[test]
fn the_format_is_pinned() {
    let prefixed = encode("products:", &("acme", 7)).unwrap();
    assert_eq!(prefixed.as_str(), "products:acme:7");
    assert_eq!(key(()), "()");
    let integers = (-7, u128::MAX);
    assert_eq!(key(integers), "-7:340282366920938463463374607431768211455");
    assert_eq!(key(("7", "-7", "", "7a")), "~7:~-7:~:7a");
    assert_eq!(key("a:b {c}*é~%"), "a%3Ab%20%7Bc%7D%2A%C3%A9%7E%25");
    assert_eq!(key((true, false)), "!true:!false");
    let floats = (1.5, 1.0, -0.0, f64::NAN, f64::INFINITY);
    assert_eq!(key(floats), "!1.5:!1:!0:!NaN:!inf");
    let options = (None::<u8>, Some(None::<u8>), Some(1));
    assert_eq!(key(options), "!none:!some(!none):1");
    let lists = (vec![1, 2], vec![1], Vec::<u8>::new());
    assert_eq!(key(lists), "(1,2):(1):(,)");
    assert_eq!(key(vec![1, 2]), "1:2");
    assert_eq!(key(vec![1]), "1:");
    assert_eq!(key(filter(Some(1), Some(9))), "(min=1,max=9)");
    assert_eq!(key(filter(None, None)), "(=)");
    assert_eq!(key(BTreeMap::from([("b", 2), ("a", 1)])), "(a=1,b=2)");
    let variants = (Marker, Order::Newest, Order::Near(3));
    assert_eq!(key(variants), "#Marker:#Newest:#Near(3)");
    let with_fields = (Order::Between(1, 2), Order::Price { from: 5 });
    assert_eq!(key(with_fields), "#Between(1,2):#Price(from=5)");
    assert_eq!(key(Ipv6Addr::LOCALHOST), "%3A%3A1");
}

#[test]
fn ordinary_text_stays_as_it_is() {
    for text in [
        UUID,
        "ann.lee+news@example.com",
        "en-US",
        "2024-05-01",
        "a/b_c",
        "true",
    ] {
        assert_eq!(key(text), text);
    }
}

#[test]
fn an_ordinary_key_stays_on_the_stack() {
    let encoded = encode("memberships:", &(UUID, UUID, UUID)).unwrap();
    assert!(matches!(encoded.0.text, super::buffer::Text::Inline(_)));
}

#[test]
fn equal_values_give_equal_keys() {
    macro_rules! assert_same_key {
        ($first:expr, $($other:expr),+) => { $(assert_eq!(key($first), key($other));)+ };
    }
    assert_same_key!("a", String::from("a"), 'a', Box::new("a"));
    assert_same_key!("a", format_args!("{}", 'a'));
    assert_same_key!(7_u8, 7_i128, 7_usize, Id(7), (7,), Some(Arc::new(7)));
    assert_same_key!(1.5_f32, 1.5_f64);
    assert_same_key!((1, 2), ((1, 2),), [1, 2], vec![1, 2], (vec![1, 2],));
    assert_same_key!((0, [1, 2]), (0, vec![1, 2]), (0, &[1, 2][..]));
    assert_same_key!((0, [1, 2]), (0, RawBytes(&[1, 2])));
    assert_same_key!(([1],), (vec![1],), vec![1]);
    assert_same_key!((0, [0_u8; 0]), (0, Vec::<u8>::new()));
}

/// Serializes as bytes, where a slice would serialize as a list.
struct RawBytes(&'static [u8]);

impl Serialize for RawBytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

#[test]
fn different_values_never_collide() {
    let keys = [
        key(("a:b", "c")),
        key(("a", "b:c")),
        key(("a", "b", "c")),
        key((("a", "b"), "c")),
        key(("a", ("b", "c"))),
        key(("a%3Ab", "c")),
        key(7),
        key("7"),
        key("~7"),
        key(7.0),
        key(vec![7]),
        key(vec![vec![7]]),
        key((7, "")),
        key((7, ())),
        key(0.0),
        key(true),
        key("true"),
        key(""),
        key(()),
        key(json!([])),
        key(json!([[]])),
        key(json!([null])),
        key(json!({})),
        key(None::<u8>),
        key(Some(None::<u8>)),
        key(Some(Some((None::<u8>,)))),
        key(Order::Newest),
        key("Newest"),
        key(Order::Near(7)),
        key((Order::Newest, 7)),
        key(filter(Some(7), None)),
        key(filter(None, Some(7))),
    ];
    let mut seen = HashSet::new();
    for key in &keys {
        assert!(seen.insert(key), "{key}");
    }
}

#[test]
fn maps_and_sets_give_one_key_in_any_order() {
    let pairs = || (0..20).map(|n| (n, n * 2));
    let sorted: (BTreeMap<_, _>, BTreeSet<_>) = (pairs().collect(), pairs().collect());
    for _ in 0..10 {
        let hashed: (HashMap<_, _>, HashSet<_>) = (pairs().collect(), pairs().collect());
        assert_eq!(key(hashed), key(&sorted));
    }
}

#[test]
fn a_list_of_sets_keeps_its_order() {
    let (one, two) = (HashSet::from([1]), HashSet::from([2]));
    assert_ne!(key(vec![&one, &two]), key(vec![&two, &one]));
}

#[test]
fn a_long_key_keeps_its_head_and_is_hashed() {
    let longest = "a".repeat(MAX_LEN);
    assert_eq!(
        encode("p:", &longest).unwrap().as_str(),
        format!("p:{longest}")
    );

    let long = format!("{longest}b");
    let short = format!("{}|{}", &long[..64], blake3::hash(long.as_bytes()));
    assert_eq!(encode("p:", &long).unwrap().as_str(), format!("p:{short}"));
    assert_ne!(key(format!("{longest}c")), short);
    assert_ne!(key(&short), short);
}

#[test]
fn a_secret_gives_only_its_hash() {
    let expected = format!("acme:!secret({})", blake3::hash(b"hunter2"));
    assert_eq!(key(("acme", Secret("hunter2"))), expected);
    assert_eq!(key(("acme", &Secret(String::from("hunter2")))), expected);
    assert_ne!(key(Secret(7)), key(Secret("7")));
    let json = serde_json::to_string(&Secret("hunter2")).unwrap();
    assert!(!json.contains("hunter2"));
}

#[test]
fn endless_nesting_is_an_error() {
    #[derive(Clone, Copy)]
    enum Endless {
        Some,
        Newtype,
        List,
        Variant,
        Map,
        Secret,
    }
    impl Serialize for Endless {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            match self {
                Self::Some => serializer.serialize_some(self),
                Self::Newtype => serializer.serialize_newtype_struct("", self),
                Self::List => serializer.collect_seq([self]),
                Self::Variant => serializer.serialize_newtype_variant("", 0, "", self),
                Self::Map => serializer.collect_map([(self, self)]),
                Self::Secret => Secret(self).serialize(serializer),
            }
        }
    }
    for endless in [
        Endless::Some,
        Endless::Newtype,
        Endless::List,
        Endless::Variant,
        Endless::Map,
    ] {
        assert_eq!(encode("", &endless).unwrap_err(), KeyError::TooDeep);
    }
    assert!(encode("", &Endless::Secret).is_err());
    assert!(encode("", &Secret(Secret(1))).is_ok());
}

#[test]
fn neither_an_error_nor_debug_shows_the_key() {
    let error = <KeyError as serde::ser::Error>::custom("hunter2");
    let shown = format!("{error} {error:?} {:?}", encode("", "hunter2"));
    assert!(!shown.contains("hunter2"));
}

/// Any key, in a form where equal trees are exactly those that should share a key.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
enum Tree {
    Unit,
    Int(i8),
    Float(f32),
    Bool(bool),
    Text(String),
    #[expect(clippy::option_option, reason = "the levels must not collide")]
    Absent(Option<Option<Option<Never>>>),
    List(Vec<Tree>),
    Map(BTreeMap<String, Tree>),
    Variant(Box<Variant>),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
enum Never {}

#[derive(Clone, Debug, PartialEq, Serialize)]
enum Variant {
    A,
    B(Tree),
    C(Tree, Tree),
    D { a: Tree },
}

/// Few choices, and text made of the format's own punctuation, so that near misses are common.
fn trees() -> impl Strategy<Value = Tree> {
    let text = "[a1:,=()~!#%|-]{0,2}|!?true|!none|#A|%3A|1:1|\\(1,1\\)";
    let leaf = prop_oneof![
        Just(Tree::Unit),
        (-1..2_i8).prop_map(Tree::Int),
        prop::sample::select(vec![1.0, -1.0, 1.5]).prop_map(Tree::Float),
        any::<bool>().prop_map(Tree::Bool),
        text.prop_map(Tree::Text),
        prop::sample::select(vec![None, Some(None), Some(Some(None))]).prop_map(Tree::Absent),
        Just(Tree::Variant(Box::new(Variant::A))),
    ];
    leaf.prop_recursive(3, 8, 2, |inner| {
        let variant = prop_oneof![
            inner.clone().prop_map(Variant::B),
            (inner.clone(), inner.clone()).prop_map(|(a, b)| Variant::C(a, b)),
            inner.clone().prop_map(|a| Variant::D { a }),
        ];
        prop_oneof![
            3 => prop::collection::vec(inner.clone(), 0..3).prop_map(Tree::List),
            1 => prop::collection::btree_map("[a1=,]?", inner, 0..3).prop_map(Tree::Map),
            1 => variant.prop_map(|variant| Tree::Variant(Box::new(variant))),
        ]
    })
}

fn is_plain(text: &str) -> bool {
    text.chars()
        .all(|c| c.is_ascii_graphic() && !"{}*?[]\\\"'".contains(c))
}

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

#[test]
fn no_two_of_many_random_keys_collide() {
    let seen = std::cell::RefCell::new(HashMap::new());
    proptest!(seeded(8_000), |(tree in trees())| {
        let text = key(&tree);
        prop_assert!(is_plain(&text));
        let first = seen.borrow_mut().entry(text).or_insert_with(|| tree.clone()).clone();
        prop_assert_eq!(first, tree);
    });
    assert!(seen.borrow().len() > 2_000);
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn any_text_gives_a_plain_key_of_bounded_length(text in prop::collection::vec(any::<char>(), 0..99)) {
        let written = key(String::from_iter(text));
        prop_assert!(is_plain(&written) && !written.is_empty() && written.len() <= MAX_LEN);
    }

    #[test]
    fn an_escaped_name_has_no_colon_and_can_be_read_back(name in "(?s)(.|[:%3A{} ]){0,20}") {
        let escaped = escape(&name);
        prop_assert!(is_plain(&escaped) && !escaped.contains(':'));
        prop_assert_eq!(percent_encoding::percent_decode_str(&escaped).decode_utf8()?, name);
    }
}
