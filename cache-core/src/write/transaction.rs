//! Holds the effects of puts and evicts back until a database transaction has committed.

use std::fmt;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;

use futures_util::future::join_all;

use super::changes::ChangeSet;
use super::path::commit_changes;
use super::uncommitted::Transaction;
use crate::context::Context;
use crate::l1::Author;
use crate::runtime::PollWatchdog;
use crate::runtime::blocking::{plain_body, poll_path, wait};

/// Runs `work` with the effects of its puts and evicts, on any manager, held back until it calls
/// [`Effects::commit`]. If it ends in any other way, all that it wrote is evicted, so `work` may also
/// ignore its argument and just commit.
///
/// Reads inside see its own writes. What they load is shared with nobody and stored nowhere. A task
/// that `work` spawns is outside.
///
/// An evict with `before` makes its first evict at once. A put and an evict of its cache or of one of
/// its tags, in either order, leave a miss.
///
/// ```
/// # async fn commit() -> Result<(), std::io::Error> { Ok(()) }
/// # async fn save() -> Result<(), std::io::Error> { Ok(()) }
/// # async fn run() -> Result<(), std::io::Error> {
/// cache_core::transaction(|effects| async move {
///     save().await?; // a function with `#[cache_put]`
///     effects.commit(commit()).await
/// })
/// .await
/// # }
/// ```
pub async fn transaction<F: Future>(work: impl FnOnce(Effects) -> F) -> F::Output {
    let transaction = Transaction::begin();
    let undecided = Undecided(Effects(Arc::clone(&transaction)));
    let work = work(Effects(Arc::clone(&transaction)));
    let mut context = Context::current();
    context.transaction = Some(transaction);
    let output = context.scope(work).await;
    apply(undecided.end()).await;
    output
}

/// [`transaction`] for code that is not async. Commit with [`Effects::commit_blocking`].
///
/// ```
/// # fn commit() -> Result<(), std::io::Error> { Ok(()) }
/// # fn save() -> Result<(), std::io::Error> { Ok(()) }
/// cache_core::transaction_blocking(|effects| {
///     save()?; // a function with `#[cache_put]`
///     effects.commit_blocking(commit)
/// })?;
/// # Ok::<_, std::io::Error>(())
/// ```
pub fn transaction_blocking<T>(work: impl FnOnce(Effects) -> T) -> T {
    wait(transaction(|effects| plain_body(|| work(effects))))
}

async fn apply(held: Vec<ChangeSet>) {
    if held.is_empty() {
        return;
    }
    let watchdog = Arc::<PollWatchdog>::default();
    let apply = async |mut changes: ChangeSet| {
        let author = Author::Write(changes.instance.clock.event_time());
        let budget = changes.instance.budget();
        commit_changes(&mut changes, author, &watchdog, &budget).await
    };
    let mut commits = pin!(join_all(held.into_iter().map(apply)));
    poll_fn(|task| watchdog.note_poll(task, |task| poll_path(commits.as_mut(), task))).await;
}

/// The cache effects of a [`transaction`].
pub struct Effects(Arc<Transaction>);

impl Effects {
    /// Awaits the database's `commit`, and then applies the effects. Inside another transaction it
    /// passes them on to that one, as befits a savepoint.
    ///
    /// # Errors
    ///
    /// The errors of `commit`. The outcome counts as unknown then, so all that was written is evicted.
    pub async fn commit<T, E>(self, commit: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        let result = commit.await;
        let mut held = self.0.end();
        if result.is_err() {
            held.iter_mut().for_each(ChangeSet::mark_uncertain);
        }
        apply(self.pass_on(held)).await;
        result
    }

    /// [`commit`](Self::commit) for code that is not async.
    ///
    /// # Errors
    ///
    /// The errors of `commit`, after which all that was written is evicted.
    pub fn commit_blocking<T, E>(self, commit: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        wait(self.commit(plain_body(commit)))
    }

    /// Stores nothing, and evicts all that was written, since a write may have gone to the pool and
    /// past the transaction. Call it when the database has rolled back.
    pub fn rollback(self) {
        let mut held = self.0.end();
        held.iter_mut().for_each(ChangeSet::roll_back);
        drop(self.pass_on(held));
    }

    /// Gives back what no transaction around this one takes.
    fn pass_on(&self, held: Vec<ChangeSet>) -> Vec<ChangeSet> {
        let pass_on = |changes| Transaction::hold(self.0.outer.as_ref(), changes);
        held.into_iter().filter_map(pass_on).collect()
    }
}

/// Ends a transaction that was neither committed nor rolled back.
struct Undecided(Effects);

impl Undecided {
    /// Gives the evicts that are left to apply.
    fn end(&self) -> Vec<ChangeSet> {
        let mut held = self.0.0.end();
        held.iter_mut().for_each(ChangeSet::mark_uncertain);
        self.0.pass_on(held)
    }
}

impl Drop for Undecided {
    fn drop(&mut self) {
        drop(self.end());
    }
}

impl fmt::Debug for Effects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Effects").finish_non_exhaustive()
    }
}
