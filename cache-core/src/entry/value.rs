//! Values with their type erased, so that the paths are compiled once and not per user type.

use std::any::{Any, TypeId};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::codec;
use super::codec::{DecodeError, EncodeError, Payload};
use crate::config::Codec;

/// A type that can be cached. Every type with these bounds is one.
///
/// The cache drops values under its own locks, so a value's `Drop` must not call the cache.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be cached",
    label = "this is the cached value",
    note = "a cached value is owned, `Send` and `Sync`, and derives `Clone`, `Serialize` and `Deserialize`",
    note = "`Arc<T>` makes a value `Clone`, and its hits cheap"
)]
pub trait Value: Serialize + DeserializeOwned + Clone + Send + Sync + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + Clone + Send + Sync + 'static> Value for T {}

trait Erased: Any + Send + Sync {
    fn encode(&self, codec: Codec, max_bytes: usize) -> Result<Payload, EncodeError>;
    fn duplicate(&self) -> AnyValue;
}

impl<T: Value> Erased for T {
    fn encode(&self, codec: Codec, max_bytes: usize) -> Result<Payload, EncodeError> {
        codec::encode(self, codec, max_bytes)
    }

    fn duplicate(&self) -> AnyValue {
        AnyValue::new(self.clone())
    }
}

/// A decoded value.
pub(crate) struct AnyValue(Box<dyn Erased>);

impl AnyValue {
    pub(crate) fn new<T: Value>(value: T) -> Self {
        Self(Box::new(value))
    }

    pub(crate) fn downcast<T: 'static>(&self) -> Option<&T> {
        self.as_any().downcast_ref()
    }

    pub(crate) fn is(&self, value_type: ValueType) -> bool {
        self.as_any().type_id() == value_type.id
    }

    pub(crate) fn encode(&self, codec: Codec, max_bytes: usize) -> Result<Payload, EncodeError> {
        self.0.encode(codec, max_bytes)
    }

    fn as_any(&self) -> &dyn Any {
        &*self.0
    }
}

impl Clone for AnyValue {
    fn clone(&self) -> Self {
        self.0.duplicate()
    }
}

/// The type that a reader expects.
#[derive(Clone, Copy)]
pub(crate) struct ValueType {
    id: TypeId,
    decode: fn(&Payload) -> Result<AnyValue, DecodeError>,
}

impl ValueType {
    pub(crate) fn of<T: Value>() -> Self {
        Self {
            id: TypeId::of::<T>(),
            decode: |payload| codec::decode::<T>(payload).map(AnyValue::new),
        }
    }

    pub(crate) fn decode(self, payload: &Payload) -> Result<AnyValue, DecodeError> {
        (self.decode)(payload)
    }
}
