//! A primary, its replica and three Sentinels.

use crate::server::{Server, wait_until};

/// The name under which the Sentinels know the primary.
pub const SERVICE: &str = "cache";

/// Real servers under Sentinel. Dropping it kills them all.
#[derive(Debug)]
pub struct Sentinels {
    servers: [Server; 2],
    sentinels: [Server; 3],
}

impl Sentinels {
    /// Starts the servers, and waits until a failover is possible.
    #[must_use]
    pub fn start() -> Self {
        Self::with_config("", "")
    }

    /// Starts them with these lines added to the data servers' and the Sentinels' configuration.
    #[must_use]
    pub fn with_config(server_lines: &str, sentinel_lines: &str) -> Self {
        let primary = Server::with_config(server_lines);
        let port = primary.port();
        let replica = Server::with_config(&format!("replicaof 127.0.0.1 {port}\n{server_lines}"));
        wait_until("the replica is in step", || replica.follows(&primary));
        // Only the first Sentinel may fail over: elections among several can tie, again and again.
        let sentinels = [1, 9, 9].map(|quorum| {
            Server::sentinel(&format!(
                "sentinel monitor {SERVICE} 127.0.0.1 {port} {quorum}\n\
                 sentinel down-after-milliseconds {SERVICE} 2000\n\
                 sentinel failover-timeout {SERVICE} 5000\n\
                 {sentinel_lines}"
            ))
        });
        Self {
            servers: [primary, replica],
            sentinels,
        }
    }

    /// The URL of the service, with every Sentinel in it.
    #[must_use]
    pub fn url(&self) -> String {
        let [first, second, third] = self.sentinels.each_ref().map(Server::address);
        format!("redis-sentinel://{first}/{SERVICE}?node={second}&node={third}")
    }

    /// The Sentinels. The first one leads every failover.
    #[must_use]
    pub fn sentinels(&self) -> &[Server] {
        &self.sentinels
    }

    /// The two data servers.
    #[must_use]
    pub fn servers(&self) -> &[Server] {
        &self.servers
    }

    /// The server that the first Sentinel takes for the primary.
    #[must_use]
    pub fn primary(&self) -> &Server {
        let is_second = primary_port(&self.sentinels[0]) == self.servers[1].port();
        &self.servers[usize::from(is_second)]
    }

    /// The other server.
    #[must_use]
    pub fn replica(&self) -> &Server {
        &self.servers[usize::from(self.primary().port() == self.servers[0].port())]
    }

    /// Waits until the Sentinels know each other and the replica.
    pub fn wait_for_quorum(&self) {
        wait_until("the Sentinels have met", || {
            self.sentinels.iter().all(|sentinel| {
                let status = sentinel.info("master0").unwrap_or_default();
                status.ends_with("slaves=1,sentinels=3")
            })
        });
    }

    /// Promotes the replica while the primary lives. That goes on taking writes for some seconds.
    pub fn switch_over(&self) {
        self.wait_for_quorum();
        let successor = self.replica();
        wait_until("the Sentinel begins a failover", || {
            let order = ["SENTINEL", "FAILOVER", SERVICE];
            self.sentinels[0].try_command::<()>(&order).is_ok()
        });
        self.wait_for_primary(successor);
    }

    /// Waits until every Sentinel names `server` as the primary.
    pub fn wait_for_primary(&self, server: &Server) {
        wait_until("the Sentinels name the new primary", || {
            (self.sentinels.iter()).all(|sentinel| primary_port(sentinel) == server.port())
        });
    }
}

fn primary_port(sentinel: &Server) -> u16 {
    let question = ["SENTINEL", "GET-MASTER-ADDR-BY-NAME", SERVICE];
    sentinel.command::<(String, u16)>(&question).1
}
