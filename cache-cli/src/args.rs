//! The command line.

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Parser, Subcommand};

use crate::connect::ConnectArgs;

const EXIT_CODES: &str = "\
Exit codes:
  0  Done. A write was applied
  1  Redis failed or refused, or a write was not applied
  2  The command line is wrong, or a question was not answered with yes
  3  There is no such namespace, cache or dead letter";

/// Inspects and invalidates the caches of a fleet, through its Redis.
#[derive(Parser)]
#[command(name = "cachectl", version, after_help = EXIT_CODES)]
pub(crate) struct Args {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// The `namespace` in the service's config
    #[arg(long, global = true, env = "CACHE_NAMESPACE", hide_env_values = true)]
    pub(crate) namespace: Option<String>,
    /// Print JSON, one object to a line
    #[arg(long, global = true)]
    pub(crate) json: bool,
    /// Do not ask before clearing or discarding
    #[arg(long, short, global = true)]
    pub(crate) yes: bool,
    #[command(flatten)]
    pub(crate) connect: ConnectArgs,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List the caches, with their entries and bytes in Redis
    Caches,
    /// Show what Redis has for a key, without its value
    Explain(KeyArgs),
    /// Evict a key from Redis and from every instance
    Evict {
        #[command(flatten)]
        key: KeyArgs,
        /// Go ahead although Redis has no trace of the cache, as when it is only in L1
        #[arg(long)]
        force: bool,
    },
    /// Evict every entry that has a tag, in any cache
    EvictTag {
        /// The tag, such as shelf:3: as plain text, or as Redis shows it
        #[arg(allow_negative_numbers = true)]
        tag: String,
    },
    /// Evict every entry of a cache
    Clear {
        /// The name of the cache
        cache: String,
        /// Go ahead although Redis has no trace of the cache, as when it is only in L1
        #[arg(long)]
        force: bool,
    },
    /// Print invalidations as they pass, until interrupted
    Watch,
    /// List, replay or discard the write-behind writes that a sink has given up on
    #[command(subcommand)]
    DeadLetters(DeadLetters),
}

#[derive(clap::Args)]
pub(crate) struct KeyArgs {
    /// The name of the cache. Without KEY, a whole key such as shop:products:acme:7
    pub(crate) cache: String,
    /// The key, such as acme:7: as plain text, or as Redis shows it, with or without its prefix
    #[arg(allow_negative_numbers = true)]
    pub(crate) key: Option<String>,
}

#[derive(Subcommand)]
pub(crate) enum DeadLetters {
    /// List the oldest dead letters of a cache
    List {
        /// The name of the cache
        cache: String,
        /// The most to list
        #[arg(long, default_value_t = 100)]
        limit: u32,
    },
    /// Return every dead letter of a cache to its backlog
    Replay {
        /// The name of the cache
        cache: String,
    },
    /// Drop a dead letter for good
    Discard {
        #[command(flatten)]
        key: KeyArgs,
        /// Drop every dead letter of the cache
        #[arg(long, conflicts_with = "key")]
        all: bool,
    },
}

impl Args {
    /// Exits if the command line is wrong or asks for help.
    pub(crate) fn from_command_line() -> Self {
        Self::try_parse().unwrap_or_else(|error| without_input(error).exit())
    }
}

/// clap quotes what it cannot parse, which may be a URL or a password in the wrong place.
fn without_input(mut error: clap::Error) -> clap::Error {
    let quoted = match error.kind() {
        ErrorKind::UnknownArgument => ContextKind::InvalidArg,
        ErrorKind::InvalidSubcommand => ContextKind::InvalidSubcommand,
        _ => ContextKind::InvalidValue,
    };
    let is_option = |text: &str| {
        text.starts_with("--") && text.bytes().all(|it| it == b'-' || it.is_ascii_lowercase())
    };
    if let Some(ContextValue::String(text)) = error.get(quoted)
        && !(text.is_empty() || is_option(text))
    {
        error.insert(quoted, ContextValue::String("...".into()));
        // These tips quote it again.
        error.remove(ContextKind::Suggested);
    }
    error
}
