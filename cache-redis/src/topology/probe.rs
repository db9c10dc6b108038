//! Asks a server what it can do, and checks that it serves all that the store needs.

use std::sync::atomic::Ordering::Relaxed;

use cache_core::store::StoreError;
use futures_util::future::join_all;

use super::context::Context;
use super::refusal::{denied, name_command};
use crate::connection::{Command, CommandError, Connection, hash_slot};
use crate::error::Result;

/// Runs the command in its arguments.
const RUN_ARGUMENTS: &str = "return redis.call(unpack(ARGV))";

/// Sends each command that the store and its scripts use, in a form that changes nothing.
pub(super) async fn commands(connection: &Connection, context: &Context) -> Result<()> {
    let name = &*context.keyspace.probe();
    let in_scripts: [(_, &[&str]); 11] = [
        ("GET", &[name]),
        ("GETRANGE", &[name, "0", "0"]),
        ("SET", &[name, "", "XX", "KEEPTTL"]),
        ("SETRANGE", &[name, "0", ""]),
        ("DEL", &[name]),
        ("PTTL", &[name]),
        ("PEXPIRE", &[name, "1"]),
        ("HGETALL", &[name]),
        // A field without a value: Redis checks the ACL first, and then rejects the command.
        ("HSET", &[name, "", "", ""]),
        ("HDEL", &[name, ""]),
        ("PUBLISH", &[name, ""]),
    ];
    let direct = [
        Command::new("MGET", &[name]),
        Command::new("TIME", &[]),
        Command::new("EVAL", &["return", "1", name]),
        // The digest of the script above.
        Command::new(
            "EVALSHA",
            &["63143b6f8007b98c53ca2149822777b3566f9241", "1", name],
        ),
    ];
    // Each comes with its name for an error. Outside a script, a denial says more of its cause.
    let direct = direct
        .into_iter()
        .chain(in_scripts.map(|(command, args)| Command::new(command, args)));
    let scripted = in_scripts.map(|(command, args)| {
        let args = [&[RUN_ARGUMENTS, "1", name, command], args].concat();
        (
            format!("{command} in a script"),
            Command::new("EVAL", &args),
        )
    });
    let probes: Vec<_> = direct
        .map(|it| (it.name.to_owned(), it))
        .chain(scripted)
        .collect();

    let calls = probes
        .iter()
        .map(|(_, it)| connection.call(it.name, &it.args));
    let is_only_in_scripts = |name| {
        in_scripts
            .iter()
            .any(|it| it.0 == name && name != "PUBLISH")
    };
    let mut has_peers = false;
    for ((name, _), reply) in probes.iter().zip(join_all(calls).await) {
        match reply {
            Err(CommandError::Denied { command: false }) if name == "PUBLISH" => {
                return Err(denied_channels(context));
            }
            Err(CommandError::Denied { command: false }) => {
                return Err(denied(
                    "the namespace's keys",
                    &format!("~{}", context.keyspace.pattern()),
                ));
            }
            Err(CommandError::Rejected(text)) if text.to_lowercase().contains("wrong number") => {}
            Err(CommandError::UnknownCommand | CommandError::Rejected(_))
                if is_only_in_scripts(name) => {}
            Err(
                error @ (CommandError::Denied { .. }
                | CommandError::UnknownCommand
                | CommandError::Rejected(_)),
            ) => {
                return Err(name_command(name, error));
            }
            Err(CommandError::Moved(_)) => has_peers = true,
            _ => {}
        }
    }
    // A server that lacks ASKING never sends the redirect that needs it, but an ACL may forget it.
    if has_peers && let Err(error @ CommandError::Denied { .. }) = asking(connection).await {
        return Err(name_command("ASKING", error));
    }
    Ok(())
}

/// The PING uses up the permission that ASKING gives.
async fn asking(connection: &Connection) -> Result<(), CommandError> {
    connection.call("ASKING", &[]).await?;
    connection.call("PING", &[]).await.map(drop)
}

/// Whether a script can read the clock. One form is for a server that wants a key in each script,
/// and the other for a Cluster node that does not have that key.
pub(super) async fn has_time_in_scripts(connection: &Connection, context: &Context) -> bool {
    let keyed = Command::new(
        "EVAL",
        &[RUN_ARGUMENTS, "1", &context.keyspace.probe(), "TIME"],
    );
    let keyless = Command::new("EVAL", &[RUN_ARGUMENTS, "0", "TIME"]);
    connection.call("EVAL", &keyed.args).await.is_ok()
        || connection.call("EVAL", &keyless.args).await.is_ok()
}

/// Notes which commands must keep to one hash slot, on a server that has shards behind one address.
pub(super) async fn shards(connection: &Connection, context: &Context) {
    let first = context.keyspace.probe();
    let others = (0..8).map(|number| format!("{first}:{number}"));
    // Several, since a proxy may object only to keys that are on different shards.
    let others: Vec<_> = others
        .filter(|it| hash_slot(it.as_bytes()) != hash_slot(first.as_bytes()))
        .collect();
    let keys: Vec<&str> = others.iter().chain([&first]).map(String::as_str).collect();
    let count = keys.len().to_string();
    let script = Command::new("EVAL", &[&["return", &count], &keys[..]].concat());
    let read = Command::new("MGET", &keys);
    for (probe, limit) in [
        (script, &context.scripts_keep_to_a_slot),
        (read, &context.reads_keep_to_a_slot),
    ] {
        if let Err(CommandError::CrossSlot | CommandError::Rejected(_)) =
            connection.call(probe.name, &probe.args).await
        {
            limit.store(true, Relaxed);
        }
    }
}

pub(super) fn denied_channels(context: &Context) -> StoreError {
    let rule = format!("&{}", context.keyspace.pattern());
    denied("the namespace's channels", &rule)
}
