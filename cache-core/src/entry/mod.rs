//! An entry and its parts: keys, values, codecs, the stored format, and who may be served it when.

mod answer;
mod argument_names;
mod checked;
pub(crate) mod codec;
mod debug_text;
mod declared;
mod decoded;
mod dependencies;
pub(crate) mod encryption;
mod format;
mod idle;
mod judge;
pub(crate) mod key;
mod lifetime;
mod owner;
mod rules;
mod stamp;
mod storing;
#[cfg(feature = "cli")]
pub(crate) mod summary;
mod times;
mod unconfirmed;
mod value;
mod void_flag;
mod weighers;

pub(crate) use answer::{Answer, Failure};
pub(crate) use checked::CheckedEntries;
pub(crate) use codec::ListOrder;
pub use declared::DeclaredRules;
pub(crate) use decoded::{Entry, EntryFeatures, NewEntry, SharedEntry};
pub(crate) use dependencies::{Dependencies, DependencyList, FillId, MAX_DEPENDENCIES, Placement};
pub(crate) use format::{
    Envelope, FormatError, Header, LONGEST_HEADER, MAX_TAGS, RecordedStamp, Standing,
};
pub(crate) use idle::IdleTimer;
pub(crate) use judge::{Criteria, EarlyRefresh, Floor, Reader, Source, Verdict, judge};
pub use key::Secret;
pub(crate) use lifetime::Lifetime;
pub(crate) use owner::Owner;
pub(crate) use rules::{Inspected, Required, Rules, RulesId};
pub(crate) use stamp::{FetchedStamp, Stamp, StampTable, Stamps, any_superseded, groups};
pub(crate) use storing::{Refusal, StoreFacts};
pub(crate) use times::{Times, stale_window};
pub(crate) use unconfirmed::UnconfirmedLimit;
pub use value::Value;
pub(crate) use value::{AnyValue, ValueType};
pub(crate) use void_flag::{VoidFlag, WeakFlag};
pub(crate) use weighers::Weighers;
