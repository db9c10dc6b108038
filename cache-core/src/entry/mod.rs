//! An entry and its parts: keys, values, codecs, the stored format, and who may be served it when.

mod answer;
mod argument_names;
mod checked;
pub(crate) mod codec;
mod debug_text;
mod declared;
mod decoded;
mod dependencies;
mod dependents;
mod format;
mod idle;
mod input_policy;
mod judge;
pub(crate) mod key;
mod lifetime;
mod owner;
mod rules;
mod stamp;
pub(crate) mod summary;
mod value;
mod weighers;

pub(crate) use answer::{Answer, Failure};
pub(crate) use checked::CheckedEntries;
pub(crate) use codec::ListOrder;
pub use declared::DeclaredRules;
pub(crate) use decoded::Entry;
pub(crate) use dependencies::{
    AtomicPlacement, Dependencies, DependencyList, FillId, MAX_DEPENDENCIES, Placement,
};
pub(crate) use dependents::{Dependents, VoidFlag};
pub(crate) use format::{Envelope, FormatError, Header, LONGEST_HEADER, MAX_TAGS, RecordedStamp};
pub(crate) use idle::IdleTimer;
pub(crate) use input_policy::{InputPolicy, Readers, UnconfirmedLimit};
pub(crate) use judge::{Criteria, EarlyRefresh, Reader, Source, Verdict, judge};
pub use key::Secret;
pub(crate) use lifetime::{Lifetime, Times, stale_window};
pub(crate) use owner::Owner;
pub(crate) use rules::{Inspected, PassedRules, Required, Rules, RulesId};
pub(crate) use stamp::{FetchedStamp, Stamp, StampTable, Stamps, any_superseded, groups};
pub use value::Value;
pub(crate) use value::{AnyValue, ValueType};
pub(crate) use weighers::Weighers;
