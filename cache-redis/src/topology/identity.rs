//! What a server says of itself. Each field of `INFO` is optional.

use super::refusal::name_command;
use crate::connection::Connection;
use crate::error::{Result, malformed, misconfigured, unavailable};
use crate::redis_url::Address;

/// The ids that change when a primary may have lost writes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct ServerId {
    /// `0` if the server gives none. Some servers give a constant one.
    pub(super) replication: String,
    pub(super) run: Option<String>,
}

impl ServerId {
    pub(super) fn has_replication_id(&self) -> bool {
        !is_zeros(&self.replication)
    }
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Identity {
    pub(super) id: ServerId,
    /// It has no former replication id, so it did not get this one by being promoted.
    pub(super) was_never_promoted: bool,
}

impl Identity {
    /// Fails if the server belongs to another topology than the URL's. A replica counts as
    /// unavailable and not as misconfigured, since it may yet be promoted.
    pub(super) fn of_primary(info: &str, address: &Address, expects_cluster: bool) -> Result<Self> {
        let other = |kind, scheme| {
            misconfigured(format!(
                "Redis at {address} is {kind}: use a {scheme}:// URL"
            ))
        };
        match info_field(info, "redis_mode").or_else(|| info_field(info, "server_mode")) {
            Some("sentinel") => return Err(other("a Sentinel", "redis-sentinel")),
            Some("cluster") if !expects_cluster => {
                return Err(other("a Cluster node", "redis-cluster"));
            }
            _ => {}
        }
        if let Some("slave" | "replica") = info_field(info, "role") {
            return Err(unavailable(format!(
                "Redis at {address} is a read-only replica"
            )));
        }
        Ok(Self::parse(info))
    }

    pub(crate) fn parse(info: &str) -> Self {
        let id = info_field(info, "master_replid").unwrap_or_default();
        let id = id
            .split(|it: char| !it.is_ascii_hexdigit())
            .next()
            .filter(|it| !it.is_empty());
        let mut run_id = info_field(info, "run_id").unwrap_or_default().to_owned();
        run_id.retain(|it| it.is_ascii_alphanumeric());
        Self {
            id: ServerId {
                replication: id.unwrap_or("0").to_owned(),
                run: Some(run_id).filter(|id| !is_zeros(id)),
            },
            was_never_promoted: info_field(info, "master_replid2").is_some_and(is_zeros),
        }
    }

    /// Whether nothing in it would change in a restart.
    pub(super) fn is_blank(&self) -> bool {
        self.id.run.is_none() && !self.id.has_replication_id()
    }
}

fn is_zeros(id: &str) -> bool {
    id.bytes().all(|it| it == b'0')
}

/// The default sections of `INFO`.
pub(super) async fn info(connection: &Connection) -> Result<String> {
    let reply = connection.call("INFO", &[]).await;
    let bytes = reply.map_err(|it| name_command("INFO", it))?.into_bytes();
    Ok(String::from_utf8_lossy(&bytes.ok_or_else(malformed)?).into())
}

/// The value of a `name:value` line in a reply to `INFO`.
pub(super) fn info_field<'a>(info: &'a str, name: &str) -> Option<&'a str> {
    info.lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
}
