//! What went wrong with a command, in words that are safe to log.

use cache_core::store::StoreError;
use fred::error::{Error, ErrorKind};

use crate::error::{misconfigured, out_of_memory, refused, unavailable};
use crate::redis_url::Address;

#[derive(Debug)]
pub(crate) enum CommandError {
    /// MOVED: the hash slot belongs to this node now.
    Moved(Address),
    /// ASK: the hash slot is migrating to this node, which already has the keys.
    Ask(Address),
    /// TRYAGAIN: a migration has split the keys between two nodes for the moment.
    TryAgain,
    NoScript,
    /// The server is a replica.
    ReadOnly,
    /// The ACL forbids the command itself, or else one of its keys or channels.
    Denied {
        command: bool,
    },
    UnknownCommand,
    /// CROSSSLOT: the keys are on several shards.
    CrossSlot,
    /// WRONGTYPE: another program has put something else under the key.
    WrongType(StoreError),
    /// An error reply that names no passing cause. It holds the part that is safe to log.
    Rejected(String),
    /// The connection failed before a reply came. The command may or may not have run.
    Disconnected(StoreError),
    OutOfMemory,
    Other(StoreError),
}

impl CommandError {
    /// Whether the connection is of no more use, while a new one may be.
    pub(crate) fn ends_connection(&self) -> bool {
        matches!(self, Self::Disconnected(_) | Self::ReadOnly)
    }

    pub(super) fn from_fred(error: &Error, server: &Address) -> Self {
        let text = error.details();
        match error.kind() {
            ErrorKind::IO => Self::Disconnected(from_transport(text, server)),
            #[cfg(feature = "tls")]
            ErrorKind::Tls => Self::Disconnected(from_transport(text, server)),
            // The text of these quotes the bytes that were received, so it is not passed on.
            ErrorKind::Protocol | ErrorKind::Parse => Self::Other(unavailable(format!(
                "the server at {server} does not answer as Redis does"
            ))),
            _ if starts_with_code(text) => Self::from_reply(text, server),
            _ => Self::Disconnected(lost_error(server)),
        }
    }

    fn from_reply(text: &str, server: &Address) -> Self {
        // Redis quotes the keys and arguments that it repeats, so only the text before the first
        // quote is safe to log.
        let safe = text.split(['\'', '`', '"']).next().unwrap_or_default();
        // Before version 7, a command's error inside a script comes wrapped in an ERR.
        let has = |code: &str| safe.starts_with(code) || safe.contains(&format!(" -{code}"));
        let message = || format!("Redis at {server} answered: {}", safe.trim_end());
        let redirect = |code| {
            let (_slot, target) = text.strip_prefix(code)?.split_once(' ')?;
            let (host, port) = target.rsplit_once(':')?;
            Some(server.peer(host, port.parse().ok()?))
        };
        if let Some(target) = redirect("MOVED ") {
            Self::Moved(target)
        } else if let Some(target) = redirect("ASK ") {
            Self::Ask(target)
        } else if has("TRYAGAIN") || safe.contains("non local key") {
            Self::TryAgain
        } else if has("NOSCRIPT") {
            Self::NoScript
        } else if has("READONLY") {
            Self::ReadOnly
        } else if has("NOPERM") || ACL_IN_SCRIPT.iter().any(|words| safe.contains(words)) {
            let command = text.contains(" run ");
            Self::Denied { command }
        } else if has("ERR unknown command") {
            Self::UnknownCommand
        } else if safe.contains("CROSSSLOT") {
            Self::CrossSlot
        } else if has("OOM") {
            Self::OutOfMemory
        } else if let Some((_, cause)) = MISCONFIGURATIONS.iter().find(|(code, _)| has(code)) {
            Self::Other(misconfigured(format!("Redis at {server} {cause}")))
        } else if OUTAGES.iter().any(|code| has(code)) {
            Self::Other(unavailable(message()))
        } else if has("WRONGTYPE") {
            Self::WrongType(refused(message()))
        } else if QUOTAS
            .iter()
            .any(|words| safe.to_lowercase().contains(words))
        {
            Self::Other(refused(message()))
        } else {
            Self::Rejected(message())
        }
    }
}

pub(super) fn lost_error(server: &Address) -> StoreError {
    unavailable(format!("lost the connection to Redis at {server}"))
}

/// Whether this is an error reply of the server, which starts with a code in capitals. fred gives
/// its own errors the same `ErrorKind` as most of those.
fn starts_with_code(text: &str) -> bool {
    let word = text.split(' ').next().unwrap_or_default();
    let is_code = !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_uppercase());
    // Redis 6.2 puts this before an error that a script has caught.
    is_code || word == "@user_script:"
}

/// How Redis words an ACL denial of a command inside a script.
const ACL_IN_SCRIPT: [&str; 2] = ["user executing the script", "ACL failure in script"];

/// Error replies that waiting will not mend, each with the cause to report.
const MISCONFIGURATIONS: [(&str, &str); 6] = [
    ("WRONGPASS", "refused the user name or password"),
    ("NOAUTH", "needs a password"),
    ("DENIED", "is in protected mode"),
    ("ERR DB index", "has no database of that number"),
    (
        "ERR SELECT is not allowed",
        "is a Cluster node: use a redis-cluster:// URL",
    ),
    (
        "ERR This instance has cluster support disabled",
        "is no Cluster node: use a redis:// URL",
    ),
];

/// Error replies of a server that cannot serve for now.
const OUTAGES: [&str; 7] = [
    "LOADING",
    "BUSY",
    "MASTERDOWN",
    "CLUSTERDOWN",
    "MISCONF",
    "NOREPLICAS",
    "ERR max number of clients",
];

/// Words by which a rented service says that a quota is used up, or that it is busy.
const QUOTAS: [&str; 5] = ["limit", "quota", "throttl", "timeout", "try again"];

/// Classifies an I/O or TLS error by its text, since fred keeps only its `Debug` output.
fn from_transport(text: &str, server: &Address) -> StoreError {
    let after = |start: &str| text.split_once(start).map(|(_, rest)| rest);
    let word =
        |rest: &str| -> String { rest.chars().take_while(char::is_ascii_alphabetic).collect() };
    if let Some(cause) = after("InvalidCertificate(").map(word) {
        misconfigured(format!(
            "the TLS certificate of Redis at {server} is not trusted: {cause}; check the store's \
             `ca_certificates`, `server_name` or `pinned_certificate`"
        ))
    } else if let Some(alert) = after("AlertReceived(").map(word)
        && (alert.contains("Certificate") || alert == "UnknownCA")
    {
        misconfigured(format!(
            "Redis at {server} needs a TLS client certificate that it trusts: {alert}"
        ))
    } else {
        let cause = text.split('"').nth(1).unwrap_or(text);
        unavailable(format!("cannot reach Redis at {server}: {cause}"))
    }
}

impl From<StoreError> for CommandError {
    fn from(error: StoreError) -> Self {
        Self::Other(error)
    }
}

impl From<CommandError> for StoreError {
    fn from(error: CommandError) -> Self {
        match error {
            CommandError::Moved(_) | CommandError::Ask(_) | CommandError::TryAgain => {
                refused("the key's Cluster slot is on the move")
            }
            CommandError::CrossSlot => refused("Redis has turned out to have several shards"),
            CommandError::Rejected(message) => refused(message),
            CommandError::OutOfMemory => out_of_memory(),
            CommandError::NoScript => refused("Redis does not keep scripts"),
            CommandError::ReadOnly => unavailable("Redis is a read-only replica"),
            CommandError::Denied { command: true } => {
                misconfigured("the Redis user's ACL denies a command that the cache needs")
            }
            CommandError::Denied { command: false } => {
                misconfigured("the Redis user's ACL denies a key or channel of the namespace")
            }
            CommandError::UnknownCommand => {
                misconfigured("Redis lacks a command that the cache needs")
            }
            CommandError::Disconnected(error)
            | CommandError::WrongType(error)
            | CommandError::Other(error) => error,
        }
    }
}
