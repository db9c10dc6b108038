//! Checks that a server is of the topology that the URL names, and that its ACL allows all that the
//! store needs.

use cache_core::store::StoreError;
use futures_util::future::join_all;

use super::context::Context;
use crate::connection::{Command, CommandError, Connection};
use crate::error::{Result, malformed, misconfigured, unavailable};

/// Sends each command that the store and its scripts use, in a form that changes nothing.
pub(super) async fn permissions(connection: &Connection, context: &Context) -> Result<()> {
    let name = &*context.keyspace.probe();
    let mut probes = vec![
        Command::new("MGET", &[name]),
        Command::new("GET", &[name]),
        Command::new("GETRANGE", &[name, "0", "0"]),
        Command::new("SET", &[name, "", "XX", "KEEPTTL"]),
        Command::new("SETRANGE", &[name, "0", ""]),
        Command::new("DEL", &[name]),
        Command::new("PTTL", &[name]),
        Command::new("PEXPIRE", &[name, "1"]),
        Command::new("HGETALL", &[name]),
        // A field without a value: Redis checks the ACL first, and then rejects the command.
        Command::new("HSET", &[name, "", "", ""]),
        Command::new("HDEL", &[name, ""]),
        Command::new("PUBLISH", &[name, ""]),
        Command::new("TIME", &[]),
        Command::new("EVAL", &["return", "0"]),
        // The digest of the script above.
        Command::new(
            "EVALSHA",
            &["63143b6f8007b98c53ca2149822777b3566f9241", "0"],
        ),
    ];
    if context.is_cluster() {
        probes.extend([Command::new("ASKING", &[]), Command::new("PING", &[])]);
    }
    let calls = probes.iter().map(|it| connection.call(it.name, &it.args));
    for (probe, reply) in probes.iter().zip(join_all(calls).await) {
        match reply {
            Err(CommandError::Denied { command: false }) if probe.name == "PUBLISH" => {
                return Err(denied_channels(context));
            }
            Err(CommandError::Denied { command: false }) => {
                return Err(denied(
                    "the namespace's keys",
                    &format!("~{}", context.keyspace.pattern()),
                ));
            }
            Err(error @ (CommandError::Denied { .. } | CommandError::UnknownCommand)) => {
                return Err(name_command(probe.name, error));
            }
            _ => {}
        }
    }
    Ok(())
}

/// Converts the error. If `command` was denied or is unknown, the text names it as an ACL rule
/// does.
pub(super) fn name_command(command: &str, error: CommandError) -> StoreError {
    let command = command.to_lowercase();
    match error {
        CommandError::Denied { .. } => {
            denied(&format!("the command {command}"), &format!("+{command}"))
        }
        CommandError::UnknownCommand => misconfigured(format!("Redis has no command {command}")),
        error => error.into(),
    }
}

pub(super) fn denied_channels(context: &Context) -> StoreError {
    let rule = format!("&{}", context.keyspace.pattern());
    denied("the namespace's channels", &rule)
}

fn denied(what: &str, rule: &str) -> StoreError {
    misconfigured(format!("the Redis user's ACL denies {what}: add {rule}"))
}

/// Fails if the server belongs to another topology than the URL's.
pub(super) async fn topology(connection: &Connection, context: &Context) -> Result<()> {
    let info = info(connection, "server").await?;
    let mode = info_field(&info, "redis_mode").or_else(|| info_field(&info, "server_mode"));
    let (kind, scheme) = match mode {
        Some("sentinel") => ("a Sentinel", "redis-sentinel"),
        Some("cluster") if !context.is_cluster() => ("a Cluster node", "redis-cluster"),
        _ => return Ok(()),
    };
    let address = connection.address();
    Err(misconfigured(format!(
        "Redis at {address} is {kind}: use a {scheme}:// URL"
    )))
}

/// The replication id of a primary. A replica counts as unavailable and not as misconfigured, since
/// it may yet be promoted.
pub(super) async fn replication_id(connection: &Connection) -> Result<String> {
    let info = info(connection, "replication").await?;
    if info_field(&info, "role") != Some("master") {
        let address = connection.address();
        return Err(unavailable(format!(
            "Redis at {address} is a read-only replica"
        )));
    }
    Ok(info_field(&info, "master_replid").unwrap_or("0").to_owned())
}

async fn info(connection: &Connection, section: &'static str) -> Result<String> {
    let reply = connection.call("INFO", &[section.into()]).await;
    let bytes = reply.map_err(|it| name_command("INFO", it))?.into_bytes();
    Ok(String::from_utf8_lossy(&bytes.ok_or_else(malformed)?).into())
}

/// The value of a `name:value` line in a reply to `INFO`.
pub(crate) fn info_field<'a>(info: &'a str, name: &str) -> Option<&'a str> {
    info.lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
}
