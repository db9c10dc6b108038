//! Where the server is and how to log in, from a URL.

use std::collections::BTreeMap;
use std::fmt;

use percent_encoding::percent_decode_str;
use tokio::net::TcpStream;
use url::{Host, Url};

use super::socket::Socket;
#[cfg(feature = "tls")]
use super::tls::Tls;
use crate::error::FeedError;

/// What the query of a URL may have.
const PARAMETERS: [&str; 11] = [
    "host",
    "port",
    "user",
    "password",
    "dbname",
    "options",
    "application_name",
    "sslmode",
    "sslrootcert",
    "sslcert",
    "sslkey",
];

pub(crate) struct Server {
    /// A name, an address, or the folder of a Unix socket.
    host: String,
    port: u16,
    database: String,
    pub(super) user: String,
    pub(super) password: Option<String>,
    pub(super) options: String,
    pub(super) application_name: String,
    #[cfg(feature = "tls")]
    tls: Option<Tls>,
}

impl Server {
    /// An error quotes no value of the URL, since a misplaced password could be any of them.
    pub(crate) fn parse(url: &str) -> Result<Self, FeedError> {
        let mut parameters = parameters(url)?;
        let mut take = |name: &str| parameters.remove(name);
        let user = take("user").ok_or_else(|| bad_url("it has no user"))?;
        let port = take("port").map_or(Ok(5432), |it| it.parse());
        let mode = take("sslmode").unwrap_or_else(|| "prefer".to_owned());
        let files = ["sslrootcert", "sslcert", "sslkey"].map(&mut take);
        #[cfg(not(feature = "tls"))]
        if !matches!(&*mode, "disable" | "prefer") || files.iter().any(Option::is_some) {
            return Err(bad_url("TLS needs the `tls` feature of cache-postgres"));
        }
        Ok(Self {
            host: take("host").ok_or_else(|| bad_url("it has no host"))?,
            port: port.map_err(|_| bad_url("its port is not a number up to 65535"))?,
            database: take("dbname").unwrap_or_else(|| user.clone()),
            user,
            password: take("password"),
            options: take("options").unwrap_or_default(),
            application_name: take("application_name").unwrap_or_else(|| "cache_feed".to_owned()),
            #[cfg(feature = "tls")]
            tls: Tls::new(&mode, files).map_err(bad_url)?,
        })
    }

    pub(crate) fn database(&self) -> &str {
        &self.database
    }

    pub(crate) fn user(&self) -> &str {
        &self.user
    }

    pub(super) async fn open_socket(&self) -> Result<Box<dyn Socket>, FeedError> {
        let (host, port) = (&*self.host, self.port);
        let unreachable = |error| FeedError::network(format!("{host}:{port}: {error}"));
        #[cfg(unix)]
        if host.starts_with('/') {
            let socket = tokio::net::UnixStream::connect(format!("{host}/.s.PGSQL.{port}")).await;
            return Ok(Box::new(socket.map_err(unreachable)?));
        }
        let socket = TcpStream::connect((host, port))
            .await
            .map_err(unreachable)?;
        socket.set_nodelay(true).map_err(unreachable)?;
        #[cfg(feature = "tls")]
        if let Some(tls) = &self.tls {
            return tls.negotiate(socket, host).await;
        }
        Ok(Box::new(socket))
    }
}

/// The parts of the URL under the names that they have in its query, which overrides them.
fn parameters(url: &str) -> Result<BTreeMap<String, String>, FeedError> {
    let url = Url::parse(url).map_err(bad_url)?;
    if !matches!(url.scheme(), "postgres" | "postgresql") {
        return Err(bad_url("it must start with postgres://"));
    }
    if url.fragment().is_some() || url.path().contains('@') {
        return Err(bad_url("percent-encode any `#`, `/` or `@` in its parts"));
    }
    let host = match url.host() {
        Some(Host::Ipv6(address)) => address.to_string(),
        host => host.map(|it| it.to_string()).unwrap_or_default(),
    };
    let port = url.port().map(|it| it.to_string()).unwrap_or_default();
    let parts = [
        ("host", &*host),
        ("port", &*port),
        ("user", url.username()),
        ("password", url.password().unwrap_or_default()),
        ("dbname", url.path().trim_start_matches('/')),
    ];
    // Not `query_pairs`, which would turn a `+` in a password into a space.
    let query = url.query().unwrap_or_default().split('&');
    let query: Vec<_> = query
        .filter(|pair| !pair.is_empty())
        .map(|pair| pair.split_once('=').unwrap_or((pair, "")))
        .collect();
    check_names(&query)?;
    let mut parameters = BTreeMap::new();
    for (name, value) in parts.into_iter().chain(query) {
        let value = percent_decode_str(value).decode_utf8().ok();
        let value = value.filter(|it| !it.contains('\0'));
        let value = value.ok_or_else(|| bad_url("a part of it is not text"))?;
        if !value.is_empty() {
            parameters.insert(name.to_owned(), value.into_owned());
        }
    }
    Ok(parameters)
}

/// Refuses an unknown parameter, and names it unless it could be part of a password.
fn check_names(query: &[(&str, &str)]) -> Result<(), FeedError> {
    let Some(unknown) = query
        .iter()
        .position(|(name, _)| !PARAMETERS.contains(name))
    else {
        return Ok(());
    };
    let (before, rest) = query.split_at(unknown);
    // As in `?password=a&b=c`, and in `app:a@b?c=d@host`.
    let follows_password = before.iter().any(|(name, _)| *name == "password");
    let precedes_host = rest
        .iter()
        .any(|(name, value)| name.contains('@') || value.contains('@'));
    if follows_password || precedes_host {
        return Err(bad_url(
            "it has an unknown parameter; percent-encode any `?`, `&` or `@` in its password",
        ));
    }
    let (name, _) = query[unknown];
    Err(bad_url(format!("the feed has no parameter {name:?}")))
}

fn bad_url(cause: impl fmt::Display) -> FeedError {
    FeedError::setup(format!("the PostgreSQL URL is wrong: {cause}"))
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (host, port, database) = (&self.host, self.port, &self.database);
        write!(f, "{}@{host}:{port}/{database}", self.user)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_a_url_is_read() {
        for (url, expected) in [
            ("postgres://app@db/shop", "app@db:5432/shop"),
            ("postgresql://a%40b@[::1]:6000", "a@b@::1:6000/a@b"),
            ("postgres://db/shop?user=a@b&&port=1", "a@b@db:1/shop"),
            ("postgres://app@%2Frun/shop", "app@/run:5432/shop"),
            ("postgres:///shop?host=/run&user=app", "app@/run:5432/shop"),
        ] {
            assert_eq!(format!("{:?}", Server::parse(url).unwrap()), expected);
        }
        let server = Server::parse("postgres://app@db?password=a+b%26").unwrap();
        assert_eq!(server.password.as_deref(), Some("a+b&"));
    }

    #[test]
    fn a_wrong_url_is_refused_without_its_password() {
        for (url, cause) in [
            ("mysql://app:secret@db", "postgres://"),
            ("host=db password=secret", "relative URL"),
            ("postgres://app:secret@db:x", "port"),
            ("postgres://app:1/secret@db", "percent-encode"),
            ("postgres://app:secret%00@db", "not text"),
            ("postgres://:secret@db", "no user"),
            ("postgres://app@db?pasword=secret", "\"pasword\""),
            ("postgres://app@db?pasword=a&a_secret=1", "\"pasword\""),
            ("postgres://app:secret@db?sslmod=require", "\"sslmod\""),
            ("postgres://app:p?secret=1@db/shop", "port"),
            ("postgres://app:p@ss?secret=1@db/shop", "percent-encode"),
            ("postgres://app:p@secret?word@db/shop", "percent-encode"),
            ("postgres://app@db?password=a&secret=1", "percent-encode"),
            ("postgres://app:secret@db?sslmode=yes", "TLS"),
            ("postgres://app:secret@db?sslmode=verify-ca", "TLS"),
            ("postgres://app:secret@db?sslrootcert=/no/such", "TLS"),
        ] {
            let error = Server::parse(url).unwrap_err().to_string();
            assert!(error.contains(cause), "{url}: {error}");
            assert!(!error.contains("secret"), "{error}");
        }
    }
}
