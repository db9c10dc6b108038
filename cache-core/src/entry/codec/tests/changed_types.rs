use std::collections::HashMap;

use serde::Deserialize;

use super::*;

/// Checks that no codec lets a reader of `New` take `old` for one.
#[track_caller]
fn misses<New: Serialize + DeserializeOwned + Debug + Send + Sync + 'static>(
    old: &(impl Serialize + DeserializeOwned + Send + Sync + 'static),
) {
    for &codec in Codec::ALL {
        let read = decode::<New>(&encode(old, codec, ROOMY).unwrap());
        assert!(read.is_err(), "{codec:?} gave {read:?}");
    }
}

#[track_caller]
fn reads_as<New>(old: &(impl Serialize + DeserializeOwned + Send + Sync + 'static), new: &New)
where
    New: Serialize + DeserializeOwned + PartialEq + Debug + Send + Sync + 'static,
{
    for &codec in Codec::ALL {
        assert_eq!(
            &decode::<New>(&encode(old, codec, ROOMY).unwrap()).unwrap(),
            new
        );
    }
}

version!(Item {
    price: u64,
    stock: u64
});
version!(Reordered {
    stock: u64,
    price: u64
});

const ITEM: Item = Item { price: 4, stock: 2 };

#[test]
fn reordered_fields_miss_wherever_they_are() {
    misses::<Reordered>(&ITEM);
    misses::<Vec<Reordered>>(&vec![ITEM, Item { price: 2, stock: 4 }]);
    misses::<Option<Reordered>>(&Some(ITEM));
    misses::<Vec<Option<Reordered>>>(&vec![None, Some(ITEM)]);
    misses::<HashMap<u8, Reordered>>(&HashMap::from([(1_u8, ITEM)]));
}

#[test]
fn reordered_variants_miss() {
    #[derive(Serialize, Deserialize)]
    enum Old {
        Guest,
        Admin,
    }
    #[derive(Debug, Serialize, Deserialize)]
    enum New {
        Admin,
        Guest,
    }
    misses::<New>(&Old::Guest);
    misses::<Vec<New>>(&vec![Old::Guest, Old::Admin]);
}

#[test]
fn a_changed_primitive_misses() {
    misses::<i64>(&4_u64);
    misses::<u32>(&4_u64);
    misses::<f64>(&4_u64);
    misses::<bool>(&1_u8);
    misses::<Vec<u8>>(&"ab".to_owned());
    misses::<Option<u8>>(&0_u8);
}

#[test]
fn added_removed_and_renamed_fields_miss() {
    version!(Added {
        price: u64,
        stock: u64,
        #[serde(default)]
        sold: u64
    });
    version!(AddedSparse {
        price: u64,
        stock: u64,
        #[serde(default, skip_serializing_if = "Vec::is_empty")] tags: Vec<u8>
    });
    version!(Removed { price: u64 });
    version!(Renamed {
        cost: u64,
        stock: u64
    });
    misses::<Added>(&ITEM);
    misses::<AddedSparse>(&ITEM);
    misses::<Removed>(&ITEM);
    misses::<Renamed>(&ITEM);
}

#[test]
fn a_renamed_optional_field_misses_even_when_empty_or_flattened() {
    version!(Old { note: Option<u8> });
    version!(New { remark: Option<u8> });
    version!(FlatOld {
        #[serde(flatten)]
        inner: Old
    });
    version!(FlatNew {
        #[serde(flatten)]
        inner: New
    });
    for note in [None, Some(1)] {
        misses::<New>(&Old { note });
        misses::<FlatNew>(&FlatOld {
            inner: Old { note },
        });
    }
}

// The manual lists these, and says to raise `version`.
#[test]
fn an_added_field_that_leaves_no_trace_while_empty_still_hits() {
    version!(Sparse { #[serde(skip_serializing_if = "Option::is_none")] note: Option<u8> });
    version!(Old {
        #[serde(flatten)]
        item: Item
    });
    version!(Inside {
        #[serde(flatten)]
        item: Item,
        #[serde(flatten)]
        more: Sparse
    });
    version!(Optional { #[serde(flatten)] item: Item, #[serde(flatten)] more: Option<Old> });
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Longer(
        u8,
        u8,
        #[serde(default, skip_serializing_if = "Option::is_none")] Option<u8>,
    );

    reads_as(&Old::default(), &Inside::default());
    reads_as(&Old::default(), &Optional::default());
    let pair = encode(&(1_u8, 2_u8), Codec::MessagePack, ROOMY).unwrap();
    assert_eq!(decode(&pair), Ok(Longer(1, 2, None)));
}

#[test]
fn swapped_empty_collections_miss() {
    version!(Old { allowed: Vec<u8>, denied: Vec<u8> });
    version!(New { denied: Vec<u8>, allowed: Vec<u8> });
    misses::<New>(&Old::default());
    misses::<HashMap<u8, u8>>(&Vec::<u8>::new());
}

#[test]
fn an_unknown_tag_is_not_taken_for_the_catch_all() {
    #[derive(Serialize, Deserialize)]
    #[serde(tag = "type")]
    enum New {
        Refunded,
    }
    #[derive(Debug, Serialize, Deserialize)]
    #[serde(tag = "type")]
    enum Old {
        #[serde(other)]
        Other,
    }
    misses::<Old>(&New::Refunded);
}

#[test]
fn a_change_that_the_value_does_not_show_still_hits() {
    version!(Article {
        price: u64,
        stock: u64
    });
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Id(u64);
    reads_as(&ITEM, &Article { price: 4, stock: 2 });
    reads_as(&7_u64, &Id(7));
    reads_as(&Vec::<Item>::new(), &Vec::<Reordered>::new());
    reads_as(&None::<Item>, &None::<Reordered>);
}
