//! Where the server is and how to log in, with the meaning that libpq gives to a URL.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::{LoadBalanceHosts, SslMode, SslNegotiation};

use super::host::Host;
use super::password_file;
use super::socket::Link;
#[cfg(feature = "tls")]
use super::tls::Tls;
use super::url::{Parameters, bad_url};
use crate::error::FeedError;

pub(crate) struct Server {
    /// It has a user and a database.
    config: Config,
    hosts: Vec<Host>,
    password_file: Option<PathBuf>,
    /// What `sslmode` has the feed try, in order.
    encryptions: &'static [Encryption],
    #[cfg(feature = "tls")]
    tls: Option<Tls>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Encryption {
    Off,
    #[cfg(feature = "tls")]
    IfOffered,
    #[cfg(feature = "tls")]
    Required,
}

impl Server {
    pub(crate) fn parse(url: &str) -> Result<Self, FeedError> {
        Self::new(&Parameters::new(url, |name| std::env::var(name).ok())?)
    }

    fn new(parameters: &Parameters) -> Result<Self, FeedError> {
        if parameters.get("gssencmode") == Some("require") {
            return Err(bad_url(
                "the feed cannot encrypt with GSSAPI; use `sslmode`",
            ));
        }
        let mut config = parameters.config()?;
        if config.get_user().is_none() {
            config.user(whoami::username().map_err(|_| bad_url("it has no user"))?);
        }
        if config.get_dbname().is_none() {
            config.dbname(config.get_user().unwrap_or_default().to_owned());
        }
        if config.get_application_name().is_none() {
            let fallback = parameters.get("fallback_application_name");
            config.application_name(fallback.unwrap_or("cache_feed"));
        }
        // `tokio-postgres` then sends nothing before the login, and leaves TLS to `Link`.
        config.ssl_mode(SslMode::Require);
        config.ssl_negotiation(SslNegotiation::Direct);

        let mode = ssl_mode(parameters);
        let encryptions = encryptions(mode)?;
        let password_file = parameters.get("passfile").map(PathBuf::from);
        Ok(Self {
            hosts: Host::all(&config)?,
            config,
            password_file: password_file.or_else(|| Some(std::env::home_dir()?.join(".pgpass"))),
            encryptions,
            #[cfg(feature = "tls")]
            tls: Tls::new(mode, parameters).map_err(bad_url)?,
        })
    }

    pub(crate) fn database(&self) -> &str {
        self.config.get_dbname().unwrap_or_default()
    }

    pub(crate) fn user(&self) -> &str {
        self.config.get_user().unwrap_or_default()
    }

    pub(super) fn connect_timeout(&self) -> Option<Duration> {
        self.config.get_connect_timeout().copied()
    }

    /// In the order in which to try them.
    pub(super) fn hosts(&self) -> Vec<Host> {
        let mut hosts = self.hosts.clone();
        if self.config.get_load_balance_hosts() == LoadBalanceHosts::Random {
            fastrand::shuffle(&mut hosts);
        }
        hosts
    }

    /// In the order in which to try them. A Unix socket is never encrypted.
    pub(super) fn encryptions(&self, host: &Host) -> &'static [Encryption] {
        host.name().map_or(&[Encryption::Off], |_| self.encryptions)
    }

    /// The password file is read each time, since its passwords may be replaced.
    pub(super) fn login(&self, host: &Host) -> Config {
        let mut config = self.config.clone();
        let (name, port) = (host.name().unwrap_or("localhost"), host.port.to_string());
        if let (None, Some(file)) = (config.get_password(), &self.password_file)
            && let Some(found) =
                password_file::find(file, [name, &port, self.database(), self.user()])
        {
            config.password(found);
        }
        config
    }

    pub(super) async fn open(
        &self,
        host: &Host,
        encryption: Encryption,
    ) -> Result<Link, FeedError> {
        let socket = host.open(&self.config).await?;
        match encryption {
            Encryption::Off => Ok(Link::plain(socket)),
            #[cfg(feature = "tls")]
            _ => match self.tls.as_ref().zip(host.name()) {
                Some((tls, name)) => {
                    let is_required = encryption == Encryption::Required;
                    tls.negotiate(socket, name, is_required).await
                }
                None => Err(FeedError::setup("TLS is off")),
            },
        }
    }
}

fn ssl_mode(parameters: &Parameters) -> &str {
    let implied = if parameters.get("sslrootcert") == Some("system") {
        "verify-full"
    } else {
        "prefer"
    };
    match (parameters.get("sslmode"), parameters.get("ssl")) {
        (None | Some("disable" | "allow" | "prefer"), Some("true")) => "require",
        (mode, _) => mode.unwrap_or(implied),
    }
}

#[cfg(feature = "tls")]
fn encryptions(mode: &str) -> Result<&'static [Encryption], FeedError> {
    Ok(match mode {
        "disable" => &[Encryption::Off],
        "allow" => &[Encryption::Off, Encryption::IfOffered],
        "prefer" => &[Encryption::IfOffered, Encryption::Off],
        "require" | "verify-ca" | "verify-full" => &[Encryption::Required],
        _ => {
            let modes = "disable, allow, prefer, require, verify-ca or verify-full";
            return Err(bad_url(format!(
                "the TLS setting `sslmode` must be {modes}"
            )));
        }
    })
}

#[cfg(not(feature = "tls"))]
fn encryptions(mode: &str) -> Result<&'static [Encryption], FeedError> {
    match mode {
        "disable" | "allow" | "prefer" => Ok(&[Encryption::Off]),
        _ => Err(bad_url("TLS needs the `tls` feature of cache-postgres")),
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts: Vec<_> = self.hosts.iter().map(Host::to_string).collect();
        write!(f, "{}@{}/{}", self.user(), hosts.join(","), self.database())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str) -> Result<Server, FeedError> {
        Server::new(&Parameters::new(url, |_| None)?)
    }

    #[test]
    fn each_form_of_a_url_is_read() {
        for (url, expected) in [
            ("postgres://app@db/shop", "app@db:5432/shop"),
            ("postgresql://a%40b@[::1]:6000", "a@b@::1:6000/a@b"),
            ("postgres://db/shop?user=a@b&&port=1", "a@b@db:1/shop"),
            ("postgres://app@%2Frun/shop", "app@/run:5432/shop"),
            ("postgres:///shop?host=/run&user=app", "app@/run:5432/shop"),
            (
                "postgresql://u:p@/shop?host=/sql/a:b",
                "u@/sql/a:b:5432/shop",
            ),
            ("postgres://app@a:1,b/shop", "app@a:1,b:5432/shop"),
            ("postgres://app@a:1/shop?host=b,c", "app@b:1,c:1/shop"),
        ] {
            assert_eq!(format!("{:?}", parse(url).unwrap()), expected);
        }
        for (url, password) in [
            ("postgres://app@db?password=a+b%26'%5C", r"a+b&'\"),
            ("postgres://app:a?b#c@db", "a?b#c"),
        ] {
            let config = parse(url).unwrap().config;
            assert_eq!(config.get_password(), Some(password.as_bytes()));
        }
    }

    #[test]
    fn the_environment_gives_what_the_url_leaves_out() {
        let variables = [("PGPORT", "7"), ("PGUSER", "env"), ("PGHOST", "env")];
        let environment = |name: &str| Some(variables.iter().find(|it| it.0 == name)?.1.to_owned());
        for (url, expected) in [
            ("postgres://", "env@env:7/env"),
            ("postgres://app@db/shop", "app@db:7/shop"),
            ("postgres://db:5432", "env@db:5432/env"),
        ] {
            let server = Server::new(&Parameters::new(url, environment).unwrap());
            assert_eq!(format!("{:?}", server.unwrap()), expected);
        }
    }

    #[test]
    fn a_variable_that_cannot_be_honoured_is_refused_by_name() {
        for variable in ["PGSERVICE", "PGREQUIREAUTH", "PGSSLCRL", "PGSSLCRLDIR"] {
            let with = |value: &str| {
                let environment = |name: &str| (name == variable).then(|| value.to_owned());
                Parameters::new("postgres://app@db", environment).err()
            };
            let error = with("secret").unwrap().to_string();
            assert!(error.contains(variable) && !error.contains("secret"));
            assert!(with("").is_none());
        }
    }

    #[test]
    fn a_wrong_url_is_refused_without_its_password() {
        for (url, cause) in [
            ("mysql://app:secret@db", "postgres://"),
            ("host=db password=secret", "postgres://"),
            ("postgres://app:secret@db:x", "port"),
            ("postgres://app:secret@a,b,c?port=1,2", "differ in length"),
            ("postgres://app:1/secret@db", "percent-encode"),
            ("postgres://app:p@secret@db", "percent-encode"),
            ("postgres://app:secret%00@db", "not text"),
            ("postgres://app@db?pasword=secret", "\"pasword\""),
            ("postgres://app@db?pasword=a&a_secret=1", "\"pasword\""),
            ("postgres://app:secret@db?sslmod=require", "\"sslmod\""),
            ("postgres://app:p@ss?secret=1@db/shop", "percent-encode"),
            ("postgres://app:p@secret?word@db/shop", "percent-encode"),
            ("postgres://app@db?password=a&secret=1", "percent-encode"),
            (
                "postgres://app@db?channel_binding=secret",
                "channel_binding",
            ),
            ("postgres://app:secret@db?gssencmode=require", "GSSAPI"),
            ("postgres://app:secret@db?sslmode=yes", "TLS"),
            ("postgres://app:secret@db?sslmode=verify-ca", "TLS"),
            (
                "postgres://app@db?sslmode=require&sslrootcert=system",
                "TLS",
            ),
            (
                "postgres://app@db?sslmode=require&sslrootcert=/no/such",
                "TLS",
            ),
        ] {
            let error = parse(url).unwrap_err().to_string();
            assert!(error.contains(cause), "{url}: {error}");
            assert!(!error.contains("secret"), "{error}");
        }
    }
}
