//! Why a `Db` cannot be connected.

use cache_postgres::FeedError;

/// Why a [`Db`](crate::Db) could not be connected. It never holds the password.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectError {
    /// The pool could not connect.
    #[error(transparent)]
    Database(#[from] sqlx::Error),
    /// The change feed could not start.
    #[error(transparent)]
    Feed(#[from] FeedError),
    /// The role may not create the temporary functions through which the server parses statements.
    #[error(
        "the role may not create temporary functions, which the analysis of statements needs. Run:\n{sql}"
    )]
    NoTemporaryObjects {
        /// The statement that grants the right.
        sql: String,
    },
    /// The pool reaches a standby, or another database than the URL does.
    #[error(
        "the pool must reach the primary and the database that the URL names, whose changes the feed follows"
    )]
    OtherDatabase,
}
