//! The servers that a URL names, and opening a socket to one.

use std::net::IpAddr;
use std::path::PathBuf;
use std::{fmt, io};

use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;
use tokio_postgres::{Config, config};

use super::socket::Socket;
use super::url::bad_url;
use crate::error::FeedError;

#[derive(Clone)]
pub(super) struct Host {
    place: Place,
    pub(super) port: u16,
}

#[derive(Clone)]
enum Place {
    /// With the address that `hostaddr` gives, if any. The name is then only for TLS and passwords.
    Network(String, Option<IpAddr>),
    /// The folder of a Unix socket.
    #[cfg(unix)]
    Folder(PathBuf),
}

impl Host {
    pub(super) fn all(config: &Config) -> Result<Vec<Self>, FeedError> {
        let (names, addresses) = (config.get_hosts(), config.get_hostaddrs());
        let (ports, count) = (config.get_ports(), names.len().max(addresses.len()).max(1));
        let fits = |length: usize| length == 0 || length == count;
        if !(fits(names.len()) && fits(addresses.len()) && (fits(ports.len()) || ports.len() == 1))
        {
            return Err(bad_url(
                "its lists of hosts, addresses and ports differ in length",
            ));
        }
        let host = |index: usize| Self {
            place: Place::new(names.get(index), addresses.get(index).copied()),
            port: ports.get(index).or(ports.first()).map_or(5432, |it| *it),
        };
        Ok((0..count).map(host).collect())
    }

    /// `None` for a Unix socket.
    pub(super) fn name(&self) -> Option<&str> {
        match &self.place {
            Place::Network(name, _) => Some(name),
            #[cfg(unix)]
            Place::Folder(_) => None,
        }
    }

    pub(super) async fn open(&self, config: &Config) -> Result<Box<dyn Socket>, FeedError> {
        let socket = self.connect(config).await;
        socket.map_err(|error| FeedError::network(format!("{self}: {error}")))
    }

    async fn connect(&self, config: &Config) -> io::Result<Box<dyn Socket>> {
        let socket = match &self.place {
            Place::Network(_, Some(address)) => TcpStream::connect((*address, self.port)).await?,
            Place::Network(name, None) => TcpStream::connect((&**name, self.port)).await?,
            #[cfg(unix)]
            Place::Folder(folder) => {
                let path = folder.join(format!(".s.PGSQL.{}", self.port));
                return Ok(Box::new(tokio::net::UnixStream::connect(path).await?));
            }
        };
        socket.set_nodelay(true)?;
        #[cfg(target_os = "linux")]
        SockRef::from(&socket).set_tcp_user_timeout(config.get_tcp_user_timeout().copied())?;
        if config.get_keepalives() {
            SockRef::from(&socket).set_tcp_keepalive(&keepalive(config))?;
        }
        Ok(Box::new(socket))
    }
}

impl Place {
    fn new(name: Option<&config::Host>, address: Option<IpAddr>) -> Self {
        match (name, address) {
            (Some(config::Host::Tcp(name)), _) if !name.is_empty() => {
                Self::Network(name.clone(), address)
            }
            (_, Some(address)) => Self::Network(address.to_string(), Some(address)),
            #[cfg(unix)]
            (Some(config::Host::Unix(folder)), None) => Self::Folder(folder.clone()),
            // Linux distributions build libpq with the first folder, and others with the second.
            #[cfg(unix)]
            _ => {
                let usual = Some(PathBuf::from("/var/run/postgresql")).filter(|it| it.is_dir());
                Self::Folder(usual.unwrap_or_else(|| "/tmp".into()))
            }
            #[cfg(not(unix))]
            _ => Self::Network("localhost".to_owned(), None),
        }
    }
}

fn keepalive(config: &Config) -> TcpKeepalive {
    let mut keepalive = TcpKeepalive::new().with_time(config.get_keepalives_idle());
    if let Some(interval) = config.get_keepalives_interval() {
        keepalive = keepalive.with_interval(interval);
    }
    if let Some(count) = config.get_keepalives_retries().filter(|&it| it > 0) {
        keepalive = keepalive.with_retries(count);
    }
    keepalive
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Place::Network(name, _) => write!(f, "{name}:{}", self.port),
            #[cfg(unix)]
            Place::Folder(folder) => write!(f, "{}:{}", folder.display(), self.port),
        }
    }
}
