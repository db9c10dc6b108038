//! Encrypts what goes to the store, and binds it to its place there.
//!
//! Without the feature `encryption` no [`Keyring`] can exist, so every `Option` of one is `None` at
//! compile time. Such a build still knows encrypted bytes when it meets them.

#[cfg(feature = "encryption")]
mod keyring;
#[cfg(not(feature = "encryption"))]
#[path = "no_keyring.rs"]
mod keyring;
mod place;
#[cfg(all(test, feature = "encryption"))]
mod tests;

pub(crate) use keyring::Keyring;
pub(crate) use place::{Content, Place, Undecryptable};
