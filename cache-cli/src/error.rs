//! How a command fails.
//!
//! No error quotes the command line, since any part of it may be a misplaced password.

use std::fmt::Display;
use std::io;

use cache_core::BuildError;
use cache_core::store::StoreError;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    Unconfirmed(String),
    #[error("there is no such namespace in this Redis database. {}", listing(.0))]
    UnknownNamespace(Known),
    #[error("Redis has no trace of that cache. {}{hint}", listing(.known))]
    UnknownCache { known: Known, hint: &'static str },
    #[error("that key has no dead letter")]
    UnknownDeadLetter,
    #[error(transparent)]
    Redis(#[from] StoreError),
    #[error(transparent)]
    Join(#[from] BuildError),
    #[error("the write was not applied, or only in part: {0}. Run the command again")]
    NotApplied(String),
    #[error(
        "dead letters may have been discarded while instances still serve their values: {0}. \
         Evict the key, or clear the cache"
    )]
    DiscardUnfinished(String),
    /// Whoever reads the output has had enough, as `head` has.
    #[error("the output is closed")]
    OutputClosed,
    #[error("cannot write the output: {0}")]
    Output(io::Error),
    #[error("cannot start: {0}")]
    Runtime(io::Error),
}

/// The names that do exist, or why Redis would not list them.
pub(crate) type Known = Result<Vec<String>, StoreError>;

fn listing(known: &Known) -> String {
    match known {
        Ok(names) if names.is_empty() => "It has none".into(),
        Ok(names) => format!("It has: {}", names.join(", ")),
        Err(cause) => format!("Those that it has cannot be listed: {cause}"),
    }
}

impl Error {
    pub(crate) fn usage(message: impl Display) -> Self {
        Self::Usage(message.to_string())
    }

    pub(crate) fn exit_code(&self) -> u8 {
        match self {
            Self::Usage(_) | Self::Unconfirmed(_) => 2,
            Self::UnknownNamespace(_) | Self::UnknownCache { .. } | Self::UnknownDeadLetter => 3,
            _ => 1,
        }
    }

    /// A word for scripts to go by.
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Usage(_) => "usage",
            Self::Unconfirmed(_) => "unconfirmed",
            Self::UnknownNamespace(_) => "unknown_namespace",
            Self::UnknownCache { .. } => "unknown_cache",
            Self::UnknownDeadLetter => "unknown_dead_letter",
            Self::Redis(_) | Self::Join(_) => "redis",
            Self::NotApplied(_) | Self::DiscardUnfinished(_) => "not_applied",
            Self::OutputClosed | Self::Output(_) | Self::Runtime(_) => "system",
        }
    }

    pub(crate) fn known(&self) -> Option<&[String]> {
        match self {
            Self::UnknownNamespace(known) | Self::UnknownCache { known, .. } => {
                known.as_deref().ok()
            }
            _ => None,
        }
    }
}
