//! A changed row as a closure gets it: the Rust types that its columns decode to.

mod array;
mod change;
mod column;
#[cfg(any(feature = "chrono", feature = "time"))]
mod dates;
mod spelling;
mod tuple;

pub use change::Change;
pub use column::Column;
pub(crate) use column::{Cell, ColumnType};
pub(crate) use spelling::{Spelling, Spellings};
pub use tuple::Row;
