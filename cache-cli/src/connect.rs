//! The options that say where Redis is, and the store that they describe.

use std::path::PathBuf;

use cache_redis::RedisStore;

use crate::error::{Error, Result};

type Address = (String, u16);

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub(crate) struct ConnectArgs {
    #[arg(
        long,
        global = true,
        value_name = "URL",
        env = "REDIS_URL",
        hide_env_values = true
    )]
    #[arg(help = "The URL that the service uses, such as redis://user:password@host:6379/0")]
    redis: Option<String>,
    /// The password or token, in place of the URL's
    #[arg(long, global = true, env = "CACHECTL_PASSWORD", hide_env_values = true)]
    password: Option<String>,
    /// The ACL user on the Sentinels
    #[arg(long, global = true, value_name = "USER")]
    sentinel_user: Option<String>,
    /// The password on the Sentinels
    #[arg(long, global = true, value_name = "PASSWORD")]
    #[arg(env = "CACHECTL_SENTINEL_PASSWORD", hide_env_values = true)]
    sentinel_password: Option<String>,
    /// Where to reach a HOST:PORT that Sentinel or Cluster announces. May be repeated
    #[arg(long, global = true, value_name = "FROM=TO", value_parser = parse_mapping)]
    map_address: Vec<(Address, Address)>,
    /// The CAs to trust, in place of the system's
    #[arg(long, global = true, value_name = "PEM_FILE")]
    ca_certificates: Option<PathBuf>,
    /// The only certificates to accept, such as a self-signed one
    #[arg(long, global = true, value_name = "PEM_FILE")]
    pinned_certificate: Option<PathBuf>,
    /// The certificate chain for a server that asks for one
    #[arg(long, global = true, value_name = "PEM_FILE")]
    client_certificate: Option<PathBuf>,
    /// The key of that certificate
    #[arg(long, global = true, value_name = "PEM_FILE")]
    client_key: Option<PathBuf>,
    /// The name to expect in the servers' certificates
    #[arg(long, global = true, value_name = "NAME")]
    server_name: Option<String>,
    /// Accept any certificate, so that whoever is on the path can read the password
    #[arg(long, global = true)]
    danger_skip_certificate_check: bool,
}

impl ConnectArgs {
    pub(crate) fn store(&self) -> Result<RedisStore> {
        let url = self.redis.as_ref().filter(|it| !it.is_empty());
        let url = url.ok_or(Error::usage(
            "say where Redis is, with --redis or REDIS_URL",
        ))?;
        let mappings = self.map_address.clone();
        let mut store = RedisStore::builder(url).map_address(move |host, port| {
            let announced = (host.to_owned(), port);
            let mapping = mappings.iter().find(|(from, _)| *from == announced);
            mapping.map_or(announced, |(_, to)| to.clone())
        });
        if let Some(password) = &self.password {
            store = store.password(password);
        }
        if let Some(user) = &self.sentinel_user {
            store = store.sentinel_user(user);
        }
        if let Some(password) = &self.sentinel_password {
            store = store.sentinel_password(password);
        }
        if let Some(path) = &self.ca_certificates {
            store = store.ca_certificates(read("--ca-certificates", path)?);
        }
        if let Some(path) = &self.pinned_certificate {
            store = store.pinned_certificate(read("--pinned-certificate", path)?);
        }
        match (&self.client_certificate, &self.client_key) {
            (Some(chain), Some(key)) => {
                let chain = read("--client-certificate", chain)?;
                store = store.client_certificate(chain, read("--client-key", key)?);
            }
            (None, None) => {}
            _ => {
                return Err(Error::usage(
                    "--client-certificate and --client-key go together",
                ));
            }
        }
        if let Some(name) = &self.server_name {
            store = store.server_name(name);
        }
        if self.danger_skip_certificate_check {
            store = store.danger_skip_certificate_check();
        }
        store.build().map_err(Error::usage)
    }
}

fn read(option: &str, path: &PathBuf) -> Result<Vec<u8>> {
    let failed = |cause| Error::usage(format!("cannot read the file of {option}: {cause}"));
    std::fs::read(path).map_err(failed)
}

fn parse_mapping(text: &str) -> Result<(Address, Address), &'static str> {
    let address = |text: &str| {
        let (host, port) = text.rsplit_once(':')?;
        Some((host.trim_matches(['[', ']']).to_owned(), port.parse().ok()?))
    };
    let mapping = text
        .split_once('=')
        .and_then(|(from, to)| address(from).zip(address(to)));
    mapping.ok_or("the form is HOST:PORT=HOST:PORT")
}
