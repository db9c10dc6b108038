use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn envelope(tags: &[String], value: Option<Vec<u8>>) -> Envelope {
    let stamp = |id| RecordedStamp { id, revision: 7 };
    Envelope {
        times: Times {
            written: StoreTime::from_nanos(1),
            fresh_until: StoreTime::from_nanos(2),
            usable_until: StoreTime::from_nanos(3),
            load_micros: 4,
            negative: value.is_none(),
            has_own_ttl: false,
            has_unlisted_reads: false,
        },

        owner: Owner::function("product"),
        version: 5,

        cache_stamp: stamp(6),
        tags: tags
            .iter()
            .map(|it| (it.as_str().into(), stamp(8)))
            .collect(),
        dependencies: None,
        payload: value.map(|bytes| Payload {
            codec: Codec::Json,
            shape: 9,
            bytes: bytes.into(),
        }),
    }
}

fn seal(envelope: &Envelope) -> Bytes {
    envelope
        .encode("shop", &Key::new("products:7"), None)
        .unwrap()
}

fn open(bytes: impl Into<Bytes>) -> Result<Envelope, FormatError> {
    Envelope::decode(&bytes.into(), "shop", &Key::new("products:7"), None)
}

fn from_hex(parts: &[&str]) -> Vec<u8> {
    let text = parts.concat();
    let byte = |at| u8::from_str_radix(&text[at..at + 2], 16).unwrap();
    (0..text.len()).step_by(2).map(byte).collect()
}

#[test]
fn format_1_still_opens() {
    let positive = envelope(&["shelf:3".into()], Some(b"250".into()));
    for (envelope, golden) in [(positive, POSITIVE), (envelope(&[], None), NEGATIVE_ENTRY)] {
        assert_eq!(open(from_hex(golden)), Ok(envelope));
    }
}

#[test]
fn so_do_its_flags_in_the_load_time_and_its_order_in_the_owner() {
    let order = NonZeroU32::new(0x0102_0304);
    let function = Owner::function("product");
    for (load_time, owner, expected) in [
        ("000003fd", "0000000000000000", (true, false, Owner::ANY)),
        (
            "000003fe",
            "0102030400000000",
            (false, true, Owner::ANY.with_order(order)),
        ),
        (
            "000001ff",
            "010203044514b882",
            (false, false, function.with_order(order)),
        ),
    ] {
        let mut bytes = from_hex(POSITIVE);
        bytes[43..55].copy_from_slice(&from_hex(&[load_time, owner]));
        mend_checksum(&mut bytes);
        let Envelope { times, owner, .. } = open(bytes).unwrap();
        assert_eq!(
            (times.has_own_ttl, times.has_unlisted_reads, owner),
            expected
        );
    }
}

fn mend_checksum(bytes: &mut [u8]) {
    let checksum = xxh3_64(&bytes[11..]);
    bytes[3..11].copy_from_slice(&checksum.to_be_bytes());
}

/// The key's hash, three times, the load time, the owner, the version and the cache's stamp.
const HEADER: &str = "f51ab536aa4325e2\
    000000000000000100000000000000020000000000000003\
    00000004d2863ff7a28a5c4100000005000000000000000600000007";
const TAGS: &str = "000100000000000000080000000700077368656c663a33";
const POSITIVE: &[&str] = &[
    "324c01d351b55246b81a4f",
    HEADER,
    TAGS,
    "030000000000000009323530",
];
const NEGATIVE_ENTRY: &[&str] = &["324c01972ea54b1364b010", HEADER, "0000", "00"];

fn with_dependencies(mut envelope: Envelope) -> Envelope {
    envelope.dependencies = Some(DependencyList {
        entries: vec![(Key::new("roles:7"), Some(FillId(10)))],
        tags: vec!["team:1".into()],
        is_strict: true,
    });
    envelope
}

#[test]
fn format_2_still_opens() {
    let envelope = with_dependencies(envelope(&["shelf:3".into()], Some(b"250".into())));
    let (entries, tags) = (
        "0001000000000000000a0007726f6c65733a37",
        "000100067465616d3a31",
    );
    let golden = [
        "324c02b7ba8c92148901af",
        HEADER,
        TAGS,
        "01",
        entries,
        tags,
        "030000000000000009323530",
    ];
    assert_eq!(open(from_hex(&golden)), Ok(envelope));
}

#[test]
fn format_3_is_pinned() {
    let header = HEADER.replace("d2863ff7a28a5c41", "000000004514b882");
    let mut full = with_dependencies(envelope(&["shelf:3".into()], Some(b"250".into())));
    full.times.has_own_ttl = true;
    let mut negative = envelope(&[], None);
    negative.times.has_unlisted_reads = true;
    let dependencies = "010001000000000000000a0007726f6c65733a37000100067465616d3a31";
    for (envelope, golden) in [
        (
            full,
            [
                "324c03e27006ce4fecd705",
                &header,
                "0a",
                TAGS,
                dependencies,
                "030000000000000009323530",
            ]
            .concat(),
        ),
        (
            negative,
            ["324c036288410a4db509b0", &header, "05", "0000"].concat(),
        ),
    ] {
        assert_eq!(format!("{:x}", seal(&envelope)), golden);
        assert_eq!(open(seal(&envelope)), Ok(envelope));
    }
}

#[test]
fn a_header_opens_without_the_rest_in_each_format() {
    let envelope = with_dependencies(envelope(&["shelf:3".into()], Some(vec![0; 1000])));
    for whole in [seal(&envelope), from_hex(POSITIVE).into()] {
        let header = |len| Header::decode(&mut whole.slice(..len), "shop", &Key::new("products:7"));
        assert_eq!(header(94).err(), Some(FormatError::CutShort));
        let header = header(95).unwrap();
        assert_eq!(Some(header.fill), Envelope::fill_id(&whole));
        assert_eq!(
            (header.times, header.version, &header.tags),
            (envelope.times, 5, &envelope.tags)
        );
    }
}

#[test]
fn a_later_format_or_another_key_or_namespace_is_refused() {
    let bytes = seal(&envelope(&[], None));
    let later = [b"2L\x04", &bytes[3..]].concat();
    assert_eq!(open(later), Err(FormatError::Version(4)));
    let mut flagged = bytes.to_vec();
    flagged[71] |= 0x20;
    mend_checksum(&mut flagged);
    assert_eq!(open(flagged), Err(FormatError::Flag));
    for (namespace, key) in [("shop", "products:8"), ("blog", "products:7")] {
        let opened = Envelope::decode(&bytes, namespace, &Key::new(key), None);
        assert_eq!(opened, Err(FormatError::Misplaced));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 2000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn an_entry_opens_whole_or_not_at_all(
        tags in vec("[!-z]{0,9}", 0..4), value: Option<Vec<u8>>, at: prop::sample::Index, flip in 1..=255_u8,
    ) {
        let envelope = envelope(&tags, value);
        let mut bytes = seal(&envelope).to_vec();
        prop_assert_eq!(open(bytes.clone()), Ok(envelope));
        let at = at.index(bytes.len());
        prop_assert!(open(bytes[..at].to_vec()).is_err());
        bytes[at] ^= flip;
        prop_assert!(open(bytes).is_err());
    }

    /// The checksum is mended, so that the noise reaches the parser behind it.
    #[test]
    fn noise_under_a_good_checksum_is_refused_or_means_what_it_says(
        edits in vec((any::<prop::sample::Index>(), prop_oneof![0..4_u8, any::<u8>()]), 0..6), cut in 0..40_usize,
    ) {
        let mut bytes = seal(&with_dependencies(envelope(&["a".into(), "bc".into()], Some(vec![1])))).to_vec();
        for (at, byte) in edits {
            let at = 19 + at.index(bytes.len() - 19);
            bytes[at] = byte;
        }
        bytes.truncate(bytes.len() - cut);
        mend_checksum(&mut bytes);
        if let Ok(opened) = open(bytes.clone()) {
            prop_assert!(bytes[11..].starts_with(&seal(&opened)[11..]));
        }
    }
}

#[cfg(feature = "encryption")]
mod encrypted {
    use super::*;

    /// The value `250` with the tag `shelf:3`, under the key of 32 ones.
    const GOLDEN: &[&str] = &[
        "324c0330f2105f6a3d31db",
        "f51ab536aa4325e2000000000000000100000000000000020000000000000003",
        "00000004000000004514b88200000005000000000000000600000007",
        "10",
        TAGS,
        "aabc6787090909090909090909090909090909090909090909090909",
        "52da463b499170f4e2562b8d658cdd8dd23caef64b1cfeaabc87a688",
    ];

    fn keyring() -> Keyring {
        Keyring::new([[1; 32]]).unwrap()
    }

    fn encrypt(envelope: &Envelope) -> Bytes {
        envelope
            .encode("shop", &Key::new("products:7"), Some(&keyring()))
            .unwrap()
    }

    /// With the checksum that a forger would give it.
    fn decrypt(mut bytes: Vec<u8>, key: &str) -> Result<Envelope, FormatError> {
        let checksum = xxh3_64(&bytes[CHECKED_FROM..]).to_be_bytes();
        bytes[MAGIC.len() + 1..CHECKED_FROM].copy_from_slice(&checksum);
        Envelope::decode(&bytes.into(), "shop", &Key::new(key), Some(&keyring()))
    }

    #[test]
    fn the_format_is_pinned() {
        let envelope = envelope(&["shelf:3".into()], Some(b"250".into()));
        let (golden, new) = (from_hex(GOLDEN), encrypt(&envelope));
        // The nonce, the codec, the shape, the value and the tag end it, and differ each time.
        let fixed = CHECKED_FROM..new.len() - (24 + 1 + 8 + 3 + 16);
        assert_eq!(
            (new.len(), &new[fixed.clone()]),
            (golden.len(), &golden[fixed])
        );
        let opened = Envelope::decode(
            &golden.into(),
            "shop",
            &Key::new("products:7"),
            Some(&keyring()),
        );
        assert_eq!(opened, Ok(envelope));
    }

    #[test]
    fn no_bit_can_be_changed_and_no_end_cut_off() {
        for value in [Some(b"250".to_vec()), None] {
            let envelope = envelope(&["shelf:3".into()], value);
            let whole = encrypt(&envelope).to_vec();
            assert_eq!(decrypt(whole.clone(), "products:7"), Ok(envelope));
            for at in (0..=MAGIC.len()).chain(CHECKED_FROM..whole.len()) {
                for bit in 0..8 {
                    let mut bytes = whole.clone();
                    bytes[at] ^= 1 << bit;
                    assert!(
                        decrypt(bytes, "products:7").is_err(),
                        "bit {bit} of byte {at}"
                    );
                }
                assert!(decrypt(whole[..at.max(CHECKED_FROM)].to_vec(), "products:7").is_err());
            }
        }
    }

    #[test]
    fn it_cannot_be_moved_even_with_the_hash_of_its_new_key() {
        let mut bytes = encrypt(&envelope(&[], Some(b"250".into()))).to_vec();
        let hash = key_hash("shop", &Key::new("products:8")).to_be_bytes();
        bytes[CHECKED_FROM..][..hash.len()].copy_from_slice(&hash);
        assert_eq!(
            decrypt(bytes, "products:8"),
            Err(Undecryptable::Altered.into())
        );
    }

    #[test]
    fn clear_and_encrypted_entries_do_not_pass_for_each_other() {
        for value in [Some(b"250".to_vec()), None] {
            let envelope = envelope(&[], value);
            assert_eq!(
                decrypt(seal(&envelope).to_vec(), "products:7"),
                Err(FormatError::ClearText)
            );
            assert_eq!(open(encrypt(&envelope)), Err(Undecryptable::NoKeys.into()));
        }
    }

    #[test]
    fn neither_the_value_nor_its_shape_hash_is_stored() {
        let mut envelope = envelope(&[], Some(b"password".into()));
        envelope.payload.as_mut().unwrap().shape = u64::from_be_bytes(*b"theshape");
        let has = |bytes: Bytes| {
            [b"password", b"theshape"].map(|part| bytes.windows(8).any(|it| it == part))
        };
        assert_eq!(
            (has(seal(&envelope)), has(encrypt(&envelope))),
            ([true; 2], [false; 2])
        );
    }
}
