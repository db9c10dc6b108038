//! Stands in for the keyring in a build without the feature `encryption`.

use super::place::{Place, Undecryptable};

pub(crate) enum Keyring {}

impl Keyring {
    pub(crate) fn encrypt(&self, _: Place<'_>, _: &[u8]) -> Option<Vec<u8>> {
        match *self {}
    }

    pub(crate) fn decrypt(&self, _: Place<'_>, _: &[u8]) -> Result<Vec<u8>, Undecryptable> {
        match *self {}
    }
}
