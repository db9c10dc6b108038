//! What the process is told from outside.

use std::env::{self, VarError};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use anyhow::Context;

/// The environment variables. None is required.
#[expect(missing_debug_implementations, reason = "the URL may hold a password")]
pub struct Environment {
    /// Where customers are served: loopback, at `PORT`.
    pub address: SocketAddr,
    /// Where `/metrics` and `/cache` are served: `INTERNAL_IP`, or else loopback, at `INTERNAL_PORT`.
    /// They ask for no credentials, so only operators may be able to reach this address.
    pub internal_address: SocketAddr,
    pub(crate) redis_url: Option<String>,
    pub(crate) config: PathBuf,
    pub(crate) database: PathBuf,
}

impl Environment {
    /// Reads `PORT`, `INTERNAL_PORT`, `INTERNAL_IP`, `REDIS_URL`, `CACHE_CONFIG` and `DATABASE`.
    ///
    /// # Errors
    ///
    /// If one has a value that it cannot take.
    pub fn read(default_port: u16, default_internal_port: u16) -> anyhow::Result<Self> {
        let loopback = IpAddr::from(Ipv4Addr::LOCALHOST);
        let internal_ip = text("INTERNAL_IP")?.map_or(Ok(loopback), |ip| ip.parse());
        let internal_ip = internal_ip.context("INTERNAL_IP must be an IP address")?;
        let path = |name, default| {
            let default = || Path::new(env!("CARGO_MANIFEST_DIR")).join(default);
            env::var_os(name).map_or_else(default, PathBuf::from)
        };
        Ok(Self {
            address: (loopback, port("PORT", default_port)?).into(),
            internal_address: (internal_ip, port("INTERNAL_PORT", default_internal_port)?).into(),
            redis_url: text("REDIS_URL")?,
            config: path("CACHE_CONFIG", "cache.toml"),
            database: path("DATABASE", "shop.db"),
        })
    }
}

fn port(name: &str, default: u16) -> anyhow::Result<u16> {
    let port = text(name)?.map_or(Ok(default), |port| port.parse());
    port.with_context(|| format!("{name} must be a number up to 65535"))
}

fn text(name: &str) -> anyhow::Result<Option<String>> {
    match env::var(name) {
        Ok(text) => Ok(Some(text).filter(|it| !it.is_empty())),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => anyhow::bail!("{name} is not UTF-8"),
    }
}

/// A future that ends at Ctrl-C or `SIGTERM`.
///
/// # Errors
///
/// If the signals cannot be caught.
pub fn stop_requested() -> std::io::Result<impl Future<Output = ()> + Send> {
    #[cfg(unix)]
    let (mut interrupt, mut terminate) = {
        use tokio::signal::unix::{SignalKind, signal};
        (
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        )
    };
    #[cfg(windows)]
    let (mut interrupt, mut terminate) = {
        use tokio::signal::windows::{ctrl_c, ctrl_close};
        (ctrl_c()?, ctrl_close()?)
    };
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Tells the user where to begin.
pub fn announce(address: SocketAddr, internal_address: SocketAddr) {
    println!("A product:  http://{address}/shops/acme/products/1");
    println!("The caches: http://{internal_address}/cache");
}
