//! The tags through which a changed row reaches the entries that read it.
//!
//! A *key* is a set of indexed columns. Readers and the feed's leader both take the keys of a table
//! from the catalog, so they agree without talking.
//!
//! | Tag | Evicted when |
//! |---|---|
//! | `sql:TABLE:KEY:HASH:@rows` | A row with those values in the key comes or goes |
//! | `sql:TABLE:KEY:HASH:COLUMN` | That column of such a row changes |
//! | `sql:TABLE:KEY:HASH:@any` | Either happens |
//! | `sql:TABLE:KEY:@unknown` | A row changes, and the log does not tell its values in the key |
//!
//! The key without columns stands for the whole table, and has `@all` in the place of `KEY:HASH`.

mod changes;
mod kind;
mod reads;
mod table;

pub(crate) use changes::RowRule;
pub(crate) use kind::Kind;
pub(crate) use reads::{Advice, Bound, Read, tags_of};
pub(crate) use table::{Table, label, tag};
