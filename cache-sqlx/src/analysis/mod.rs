//! Works out, once for each statement, which rows its result depends on.
//!
//! | Step | In |
//! |---|---|
//! | The server parses the statement, and the views and functions that it uses | `catalog`, `tree` |
//! | Whatever depends on more than the rows of followed tables is refused | `refusal` |
//! | Each scan of a table is found, with its columns and the equalities that restrict it | `scans`, `terms` |
//! | The scans are put in an order, in which each is narrowed by earlier ones | `narrowing`, `page` |
//! | That gives the *key query*, which fetches the values that narrow them in one run | `plan` |

mod catalog;
mod narrowing;
mod outcome;
mod page;
mod plan;
mod refusal;
mod scans;
mod session;
mod terms;
mod tree;

pub(crate) use outcome::{Analysis, Followed, statement_name};
pub(crate) use refusal::Refusal;
pub(crate) use scans::Tables;
pub(crate) use session::Session;
