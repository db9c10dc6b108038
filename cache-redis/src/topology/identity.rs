//! What a server says of itself. Each field of `INFO` is optional.

use super::probe::name_command;
use crate::connection::Connection;
use crate::error::{Result, malformed, misconfigured, unavailable};

/// The ids that change when a primary may have lost writes.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Identity {
    /// As every release reads it: `0` if there is none. Some servers give a constant one.
    pub(super) replication_id: String,
    /// Without it, nothing is sure to show a restart.
    pub(super) run_id: Option<String>,
}

impl Identity {
    /// Fails if the server belongs to another topology than the URL's. A replica counts as
    /// unavailable and not as misconfigured, since it may yet be promoted.
    pub(super) async fn of_primary(connection: &Connection, expects_cluster: bool) -> Result<Self> {
        let (server, replication) =
            tokio::try_join!(info(connection, "server"), info(connection, "replication"))?;
        let address = connection.address();
        let other = |kind, scheme| {
            misconfigured(format!(
                "Redis at {address} is {kind}: use a {scheme}:// URL"
            ))
        };
        match info_field(&server, "redis_mode").or_else(|| info_field(&server, "server_mode")) {
            Some("sentinel") => return Err(other("a Sentinel", "redis-sentinel")),
            Some("cluster") if !expects_cluster => {
                return Err(other("a Cluster node", "redis-cluster"));
            }
            _ => {}
        }
        if let Some("slave" | "replica") = info_field(&replication, "role") {
            return Err(unavailable(format!(
                "Redis at {address} is a read-only replica"
            )));
        }
        let id = info_field(&replication, "master_replid").unwrap_or_default();
        let id = id
            .split(|it: char| !it.is_ascii_hexdigit())
            .next()
            .filter(|it| !it.is_empty());
        let mut run_id = info_field(&server, "run_id").unwrap_or_default().to_owned();
        run_id.retain(|it| it.is_ascii_alphanumeric());
        Ok(Self {
            replication_id: id.unwrap_or("0").to_owned(),
            run_id: Some(run_id).filter(|id| id.contains(|it| it != '0')),
        })
    }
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
