//! An entry and its parts: keys, values, codecs, the stored format, and who may be served it when.

mod answer;
pub(crate) mod codec;
mod decoded;
mod format;
mod idle;
pub(crate) mod key;
mod lifetime;
mod stamp;
mod value;

pub(crate) use answer::{Answer, Failure};
pub(crate) use decoded::{Entry, MAX_TAGS, Meaning, Owner, Reader};
pub(crate) use format::{Envelope, RecordedStamp};
pub(crate) use idle::IdleTimer;
pub use key::Secret;
pub(crate) use lifetime::{Freshness, Lifetime, Times, stale_window};
pub(crate) use stamp::{Known, Stamp, StampTable, Stamps, any_superseded};
pub use value::Value;
pub(crate) use value::{AnyValue, ValueType};
