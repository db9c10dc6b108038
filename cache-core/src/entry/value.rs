//! Values with their type erased, so that the paths are compiled once and not per user type.

use std::any::{Any, TypeId};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::config::Codec;
use crate::entry::codec;
use crate::entry::codec::{DecodeError, Decoder, EncodeError, ListOrder, Payload, Purpose};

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

/// A decoded value.
#[allow(
    missing_debug_implementations,
    reason = "it is public only for generated code"
)]
pub struct AnyValue(codec::Boxed);

impl AnyValue {
    pub(crate) fn new<T: Value>(value: T) -> Self {
        Self(Box::new(value))
    }

    pub(crate) fn downcast<T: 'static>(&self) -> Option<&T> {
        self.as_any().downcast_ref()
    }

    /// Also gives an estimate of the memory that the value takes.
    pub(crate) fn encode(
        &self,
        purpose: Purpose,
        codec: Codec,
        max_bytes: usize,
    ) -> Result<(Payload, usize), EncodeError> {
        codec::encode_for(purpose, &*self.0, codec, max_bytes)
    }

    /// The same for equal values, as serde shows them. The order of a map or a set does not count.
    pub(crate) fn digest(&self, list_order: ListOrder) -> Result<u64, EncodeError> {
        codec::digest(&*self.0, list_order)
    }

    #[inline]
    fn as_any(&self) -> &dyn Any {
        &*self.0
    }
}

/// The type that a reader expects.
#[derive(Clone, Copy)]
pub(crate) struct ValueType {
    /// `None` stands for any type.
    known: Option<(TypeId, Decoder)>,
}

impl ValueType {
    /// For a look at entries whose type no code has stated. Every value decodes, as `()`.
    pub(crate) const UNKNOWN: Self = Self { known: None };

    #[inline]
    pub(crate) fn of<T: Value>() -> Self {
        Self {
            known: Some((TypeId::of::<T>(), const { Decoder::of::<T>() })),
        }
    }

    #[inline]
    pub(super) fn describes(&self, value: &AnyValue) -> bool {
        self.known
            .is_none_or(|(id, _)| id == value.as_any().type_id())
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        self.known.map(|it| it.0) == other.known.map(|it| it.0)
    }

    /// Also gives an estimate of the memory that the value takes.
    pub(crate) fn decode(self, payload: &Payload) -> Result<(AnyValue, usize), DecodeError> {
        let Some((_, decoder)) = self.known else {
            return Ok((AnyValue::new(()), 0));
        };
        let (value, memory) = decoder.decode(payload)?;
        Ok((AnyValue(value), memory))
    }
}
