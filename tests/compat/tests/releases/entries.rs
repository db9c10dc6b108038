//! What a release stores, the working tree reads. A read's last word is the row that a load would find.

use crate::fleet::from_each_release;

/// Where an entry of format 1 without tags names its codec.
const CODEC_OFFSET: usize = 73;
const BINCODE: u8 = 1;
const MESSAGEPACK: u8 = 2;
const JSON: u8 = 3;

#[test]
fn values_are_shared_in_each_codec_and_each_fallback() {
    let config = "
        [caches]
        bincode.codec = 'bincode'
        messagepack.codec = 'messagepack'
        json.codec = 'json'";
    from_each_release(config, |writer, reader, server| {
        for (cache, value, codec) in [
            ("bincode", "plain", BINCODE),
            ("messagepack", "plain", MESSAGEPACK),
            ("json", "plain", JSON),
            ("bincode", "tagged", MESSAGEPACK),
            ("bincode", "blob", JSON),
            ("json", "nan", MESSAGEPACK),
        ] {
            let loaded = writer.ask(&format!("read value {cache} {value} 1"));
            let loaded = loaded.strip_suffix(" from origin").unwrap();
            let entry: Vec<u8> = server.command(&["GET", &format!("shop:{cache}:{value}")]);
            assert_eq!(entry[CODEC_OFFSET], codec, "{value} in {cache}");
            reader.expect(
                &format!("read value {cache} {value} 2"),
                &format!("{loaded} from l2"),
            );
        }
    });
}

#[test]
fn keys_are_written_alike() {
    from_each_release("", |writer, reader, _| {
        for key in ["escaped", "nested", "long", "secret"] {
            writer.expect(&format!("read key {key} 1"), "1 from origin");
            reader.expect(&format!("read key {key} 2"), "1 from l2");
        }
    });
}

#[test]
fn a_negative_entry_is_shared() {
    from_each_release("", |writer, reader, _| {
        writer.expect("read price 7 none", "none from origin");
        reader.expect("read price 7 2", "none from l2");
    });
}

#[test]
fn an_entry_with_an_implicit_key_is_shared() {
    from_each_release("", |writer, reader, _| {
        writer.expect("read greeting ann 3", "ann*3 from origin");
        reader.expect("read greeting ann 3", "ann*3 from l2");
    });
}

#[test]
fn an_entry_of_a_declared_cache_is_shared_with_its_version_and_tags() {
    from_each_release("", |writer, reader, _| {
        writer.expect("read product acme 7 1", "1 from origin");
        reader.expect("read product acme 7 2", "1 from l2");
    });
}

#[test]
fn batches_share_entries_with_batches_and_single_reads() {
    from_each_release("", |writer, reader, _| {
        writer.expect("read prices 1,2,3,4 1", "{2: 1, 4: 1} from origin");
        writer.expect("read price 5 1", "1 from origin");
        reader.expect("read prices 1,2,5 2", "{2: 1, 5: 1} from l2");
        reader.expect("read price 3 2", "none from l2");
        reader.expect("read prices 4,6 2", "{4: 1, 6: 2} from l2 and origin");
    });
}

#[test]
fn an_entry_of_the_working_tree_is_a_miss_to_a_release() {
    from_each_release("", |old, new, _| {
        new.expect("read price 7 1", "1 from origin");
        old.expect("read price 7 2", "2 from origin");
    });
}
