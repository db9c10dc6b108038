mod bad_input;
mod changed_types;
mod golden;
mod nested_options;
mod round_trip;
mod skipped_fields;

use std::fmt::Debug;

use bytes::Bytes;

use super::error::MAX_DEPTH;
use super::*;

const ROOMY: usize = 8 << 20;

/// Checks that `value` comes back under every preference.
#[track_caller]
fn comes_back<T: Serialize + DeserializeOwned + PartialEq + Debug + Send + Sync + 'static>(
    value: &T,
) {
    for &codec in Codec::ALL {
        let payload = encode(value, codec, ROOMY).unwrap();
        assert_eq!(&decode::<T>(&payload).unwrap(), value, "{codec:?}");
    }
}

/// The codec that carries `value` when `preferred` is asked for.
fn carrier<T: Serialize + DeserializeOwned + Send + Sync + 'static>(
    value: &T,
    preferred: Codec,
) -> Result<Codec, EncodeError> {
    encode(value, preferred, ROOMY).map(|payload| payload.codec)
}

/// A struct with the given fields, as one version of a program declares it.
macro_rules! version {
    ($name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty),* }) => {
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        struct $name { $($(#[$attribute])* $field: $type),* }
    };
}
use version;
