//! The luck of a call.

use std::time::Duration;

use super::op::Writer;
use super::options::Options;

/// How a body ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ending {
    /// It returns `Ok`.
    #[default]
    Succeeds,
    /// It returns `Err` without having reached the origin.
    FailsEarly,
    /// It returns `Err` after it has read or committed.
    FailsLate,
    /// It panics after it has read or committed.
    Panics,
}

/// How a transaction around a write is to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transaction {
    /// It tries to commit, with the script's [`Ending`].
    Commits,
    /// It rolls back.
    RollsBack,
}

/// The luck of one call. The default is a call that succeeds at once.
#[derive(Clone, Copy, Debug, Default)]
pub struct Script {
    /// How long the body takes to reach the origin.
    pub before: Duration,
    /// How long the answer takes to come back.
    pub after: Duration,
    /// How the body ends.
    pub ending: Ending,
    /// Whether a commit deletes its rows.
    pub deletes: bool,
    /// When the caller drops the call.
    pub cancel_after: Option<Duration>,
    /// If a writer gives up before its commit, how much later the commit lands all the same.
    pub late_commit: Option<Duration>,
    /// Whether a write is made inside a transaction.
    pub transaction: Option<Transaction>,
}

impl Script {
    /// Takes out what `writer` cannot do.
    pub(super) fn fit(mut self, writer: Writer, options: &Options) -> Self {
        self.deletes &= writer.may_delete();
        // The judge could not tell which load a negative answer came from.
        self.deletes &= !options.lagging_replica;
        // A draft has no version yet.
        self.transaction.take_if(|_| options.row_versions);
        if !writer.has_body() {
            (self.ending, self.transaction) = (Ending::Succeeds, None);
        }
        self
    }

    pub(super) fn rolls_back(&self) -> bool {
        self.transaction == Some(Transaction::RollsBack)
    }

    /// How long the body may take. A nested read, or a transaction, runs the pauses twice.
    pub(super) fn own_time(&self) -> Duration {
        (self.before + self.after) * 2
    }
}
