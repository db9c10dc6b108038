use super::*;
use crate::store::Key;

const NEW: [u8; 32] = [2; 32];
const OLD: [u8; 32] = [1; 32];

fn keyring<const N: usize>(keys: [[u8; 32]; N]) -> Keyring {
    Keyring::new(keys).unwrap()
}

fn place<'a>(namespace: &'a str, key: &'a Key, header: &'a [u8]) -> Place<'a> {
    Place {
        content: Content::Entry(header),
        namespace,
        key,
    }
}

#[test]
fn the_encrypted_form_is_pinned() {
    let key = Key::new("users:7");
    let encrypted =
        keyring([OLD]).encrypt_with_nonce(place("shop", &key, b"head"), b"secret", [9; 24]);
    let text = encrypted
        .unwrap()
        .into_iter()
        .fold(String::new(), |text, it| text + &format!("{it:02x}"));
    assert_eq!(
        text,
        "aabc678709090909090909090909090909090909090909090909090922bf25492ce5094a54f6b88d189d6887738a87c65517"
    );
}

#[test]
fn the_first_key_encrypts_and_any_decrypts() {
    let key = Key::new("users:7");
    let place = place("shop", &key, b"head");
    let encrypted = keyring([OLD, NEW]).encrypt(place, b"secret").unwrap();
    assert_eq!(
        keyring([NEW, OLD]).decrypt(place, &encrypted).unwrap(),
        b"secret"
    );
    assert_eq!(
        keyring([NEW]).decrypt(place, &encrypted),
        Err(Undecryptable::UnknownKey)
    );
    assert_ne!(
        keyring([OLD]).encrypt(place, b"secret").unwrap(),
        encrypted,
        "a nonce is used twice"
    );
}

#[test]
fn it_opens_in_no_other_place() {
    let (keys, key, other) = (keyring([OLD]), Key::new("users:7"), Key::new("users:8"));
    let encrypted = keys
        .encrypt(place("shop", &key, b"head"), b"secret")
        .unwrap();
    let (shifted, longer) = (Key::new("pusers:7"), Key::new("users:7h"));
    let elsewhere = [
        place("blog", &key, b"head"),
        place("shop", &other, b"head"),
        place("shop", &key, b"tail"),
        place("sho", &shifted, b"head"),
        place("shop", &longer, b"ead"),
    ];
    for place in elsewhere {
        assert_eq!(keys.decrypt(place, &encrypted), Err(Undecryptable::Altered));
    }
}
