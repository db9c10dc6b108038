//! Why a feed cannot start, or cannot follow.

use std::fmt;

/// Why a feed could not start. Where SQL would mend it, the text ends with that SQL. It never
/// holds the password.
#[derive(Clone, Debug)]
pub struct FeedError {
    message: String,
    sql: Option<String>,
    cause: Cause,
}

#[derive(Clone, Debug)]
enum Cause {
    /// The feed's own settings, or the database's set-up.
    Setup,
    Network,
    /// An error from the server, with its SQLSTATE.
    Server(String),
}

/// The SQLSTATE codes that the feed acts on.
pub(crate) mod code {
    pub(crate) const INVALID_AUTHORIZATION: &str = "28000";
    pub(crate) const INSUFFICIENT_PRIVILEGE: &str = "42501";
    pub(crate) const UNDEFINED_OBJECT: &str = "42704";
    pub(crate) const TOO_MANY_CONNECTIONS: &str = "53300";
    pub(crate) const CONFIGURATION_LIMIT_EXCEEDED: &str = "53400";
    pub(crate) const NOT_IN_PREREQUISITE_STATE: &str = "55000";
    pub(crate) const OBJECT_IN_USE: &str = "55006";
    pub(crate) const LOCK_NOT_AVAILABLE: &str = "55P03";
}

impl FeedError {
    /// The statements that an administrator can run to mend it.
    #[must_use]
    pub fn sql(&self) -> Option<&str> {
        self.sql.as_deref()
    }

    /// Whether a later start may succeed with nothing changed: the server is out of reach, starting,
    /// stopping or busy.
    #[must_use]
    pub fn is_transient(&self) -> bool {
        match &self.cause {
            Cause::Setup => false,
            Cause::Network => true,
            // Class 57 is a server that starts or stops, or a cancelled query.
            Cause::Server(code) => {
                code.starts_with("57")
                    || [code::TOO_MANY_CONNECTIONS, code::LOCK_NOT_AVAILABLE].contains(&&**code)
            }
        }
    }

    pub(crate) fn setup(message: impl Into<String>) -> Self {
        Self::new(message.into(), Cause::Setup)
    }

    pub(crate) fn network(cause: impl fmt::Display) -> Self {
        let message = format!("the connection to PostgreSQL failed: {cause}");
        Self::new(message, Cause::Network)
    }

    pub(crate) fn malformed(what: &str) -> Self {
        Self::setup(format!("PostgreSQL sent {what} that the feed cannot read"))
    }

    pub(crate) fn undelivered() -> Self {
        Self::setup("the cache store does not take the feed's invalidations")
    }

    pub(crate) fn server(code: String, message: &str) -> Self {
        Self::new(format!("PostgreSQL says: {message}"), Cause::Server(code))
    }

    fn new(message: String, cause: Cause) -> Self {
        Self {
            message,
            sql: None,
            cause,
        }
    }

    pub(crate) fn with_sql(mut self, sql: impl Into<String>) -> Self {
        self.sql = Some(sql.into());
        self
    }

    /// Puts what the feed was doing before the cause.
    pub(crate) fn context(mut self, context: &str) -> Self {
        self.message = format!("{context}: {}", self.message);
        self
    }

    pub(crate) fn is_connection_lost(&self) -> bool {
        matches!(self.cause, Cause::Network)
    }

    /// For work that is tried again later: fails only if the connection is lost.
    pub(crate) fn if_connection_lost(self) -> Result<(), Self> {
        if self.is_connection_lost() {
            Err(self)
        } else {
            Ok(())
        }
    }

    pub(crate) fn has_code(&self, code: &str) -> bool {
        matches!(&self.cause, Cause::Server(it) if it == code)
    }

    /// Fails with all of `errors` as one, so that a user can mend them in one go.
    pub(crate) fn all(errors: impl IntoIterator<Item = Self>) -> Result<(), Self> {
        errors.into_iter().reduce(Self::and).map_or(Ok(()), Err)
    }

    /// The errors of several attempts at one thing. The first gives the whole its kind.
    pub(crate) fn joined(errors: Vec<Self>) -> Self {
        let joined = errors.into_iter().reduce(Self::and);
        joined.unwrap_or_else(|| Self::setup("there is no server to try"))
    }

    fn and(mut self, next: Self) -> Self {
        self.message = format!("{}; {}", self.message, next.message);
        self.sql = match (self.sql, next.sql) {
            (Some(first), Some(second)) => Some(format!("{first}\n{second}")),
            (first, second) => first.or(second),
        };
        self
    }
}

impl fmt::Display for FeedError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        match &self.sql {
            Some(sql) => write!(f, ". Run:\n{sql}"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for FeedError {}
