//! The keys of an instance, and the encrypted form of some bytes.
//!
//! | Bytes | Field |
//! |---|---|
//! | 4 | The id of the key |
//! | 24 | A random nonce |
//! | n + 16 | The bytes under XAES-256-GCM, and its tag |
//!
//! The 12-byte nonces of plain AES-GCM are safe for 2^32 values to a key, which a busy fleet writes
//! in days.

use smallvec::SmallVec;
use xaes_256_gcm::Xaes256Gcm;
use xaes_256_gcm::aead::{AeadInOut, KeyInit};

use super::place::{Content, Place, Undecryptable};

type KeyId = [u8; 4];
type Nonce = [u8; 24];

const TAG_LEN: usize = 16;

/// Not empty. It has no `Debug`, so that no key can be printed.
pub(crate) struct Keyring(Box<[(KeyId, Xaes256Gcm)]>);

impl Keyring {
    /// `None` if there are no keys.
    pub(crate) fn new(newest_first: impl IntoIterator<Item = [u8; 32]>) -> Option<Self> {
        let cipher = |key: [u8; 32]| {
            let [a, b, c, d, ..] = blake3::derive_key("cache-core encryption key id 1", &key);
            ([a, b, c, d], Xaes256Gcm::new(&key.into()))
        };
        let keys: Box<[_]> = newest_first.into_iter().map(cipher).collect();
        (!keys.is_empty()).then_some(Self(keys))
    }

    /// Encrypts with the newest key. `None` if the system gives no random bytes.
    pub(crate) fn encrypt(&self, place: Place<'_>, clear: &[u8]) -> Option<Vec<u8>> {
        let mut nonce = Nonce::default();
        getrandom::fill(&mut nonce).ok()?;
        self.encrypt_with_nonce(place, clear, nonce)
    }

    pub(super) fn encrypt_with_nonce(
        &self,
        place: Place<'_>,
        clear: &[u8],
        nonce: Nonce,
    ) -> Option<Vec<u8>> {
        let (id, cipher) = self.0.first()?;
        let start = id.len() + nonce.len();
        let mut out = Vec::with_capacity(start + clear.len() + TAG_LEN);
        for part in [id, &nonce[..], clear] {
            out.extend_from_slice(part);
        }
        let text = (&mut out[start..]).into();
        let tag = cipher.encrypt_inout_detached(&nonce.into(), &associated_data(place), text);
        out.extend_from_slice(&tag.ok()?);
        Some(out)
    }

    /// `encrypted` may be anything at all.
    pub(crate) fn decrypt(
        &self,
        place: Place<'_>,
        encrypted: &[u8],
    ) -> Result<Vec<u8>, Undecryptable> {
        let (id, rest): (&KeyId, _) = encrypted
            .split_first_chunk()
            .ok_or(Undecryptable::Altered)?;
        let (&nonce, rest): (&Nonce, _) = rest.split_first_chunk().ok_or(Undecryptable::Altered)?;
        let (text, &tag) = rest
            .split_last_chunk::<TAG_LEN>()
            .ok_or(Undecryptable::Altered)?;
        let mut failure = Undecryptable::UnknownKey;
        // Two keys can have one id.
        for (_, cipher) in self.0.iter().filter(|it| it.0 == *id) {
            let (mut clear, data) = (text.to_vec(), associated_data(place));
            let text = clear.as_mut_slice().into();
            match cipher.decrypt_inout_detached(&nonce.into(), &data, text, &tag.into()) {
                Ok(()) => return Ok(clear),
                Err(_) => failure = Undecryptable::Altered,
            }
        }
        Err(failure)
    }
}

/// The kind of content, the namespace and the key, each of those two after its length, and the header.
fn associated_data(place: Place<'_>) -> SmallVec<[u8; 256]> {
    let (kind, header): (u8, &[u8]) = match place.content {
        Content::Entry(header) => (1, header),
        #[cfg(feature = "write-behind")]
        Content::PendingWrite => (2, &[]),
        #[cfg(feature = "write-behind")]
        Content::Cause => (3, &[]),
    };
    let mut data = SmallVec::from_slice(&[kind]);
    for name in [place.namespace, place.key.as_str()] {
        data.extend_from_slice(&(name.len() as u64).to_be_bytes());
        data.extend_from_slice(name.as_bytes());
    }
    data.extend_from_slice(header);
    data
}
