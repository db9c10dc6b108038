//! What a URL says about where Redis is.
//!
//! No error quotes the URL: a password that was not percent-encoded can end up in any part of it.

use std::fmt;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use url::Url;

use crate::credentials::Credentials;
use crate::error::{Result, misconfigured};

const REDIS_PORT: u16 = 6379;
const SENTINEL_PORT: u16 = 26379;

/// Where one server listens.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Address {
    Tcp { host: String, port: u16 },
    Unix(PathBuf),
}

impl Address {
    pub(crate) fn tcp(host: &str, port: u16) -> Self {
        let host = host.trim_matches(['[', ']']).to_owned();
        Self::Tcp { host, port }
    }

    /// The address of a node that the server at `self` has reported. An empty host means the same
    /// host.
    pub(crate) fn peer(&self, host: &str, port: u16) -> Self {
        match self {
            Self::Tcp { host: own, .. } if host.is_empty() => Self::tcp(own, port),
            _ => Self::tcp(host, port),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { host, port } if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp { host, port } => write!(f, "{host}:{port}"),
            Self::Unix(path) => path.display().fmt(f),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Topology {
    Standalone(Address),
    Sentinel {
        sentinels: Vec<Address>,
        service: String,
    },
    Cluster(Vec<Address>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RedisUrl {
    pub(crate) topology: Topology,
    pub(crate) credentials: Credentials,
    pub(crate) database: u8,
    pub(crate) tls: bool,
}

impl RedisUrl {
    pub(crate) fn parse(url: &str) -> Result<Self> {
        Self::from_text(url).map_err(|cause| misconfigured(format!("bad Redis URL: {cause}")))
    }

    fn from_text(url: &str) -> Parsed<Self> {
        let url = Url::parse(url).map_err(|error| format!("{error}; {FORM}"))?;
        if url.fragment().is_some() {
            return Err("it holds a '#', which a password must spell as %23".into());
        }
        let path = url.path().trim_matches('/');
        let scheme = url.scheme().replacen("valkey", "redis", 1);
        let (topology, database) = match &*scheme {
            "unix" | "redis+unix" => return Self::from_socket(&url),
            "redis" | "rediss" => {
                if !parameters(&url)?.is_empty() {
                    return Err("redis:// takes no parameters after '?'".into());
                }
                (Topology::Standalone(address(&url, REDIS_PORT)?), path)
            }
            "redis-sentinel" | "rediss-sentinel" => {
                let (service, database) = path.split_once('/').unwrap_or((path, ""));
                if service.is_empty() {
                    return Err("it names no service, as in redis-sentinel://host/mymaster".into());
                }
                let (sentinels, service) = (nodes(&url, SENTINEL_PORT)?, decode(service)?);
                (Topology::Sentinel { sentinels, service }, database)
            }
            "redis-cluster" | "rediss-cluster" => {
                if database(path)? != 0 {
                    return Err("a Cluster has only database 0".into());
                }
                (Topology::Cluster(nodes(&url, REDIS_PORT)?), path)
            }
            _ => return Err(format!("unknown scheme; {SCHEMES}")),
        };
        let user = Some(url.username()).filter(|user| !user.is_empty());
        Ok(Self {
            topology,
            credentials: Credentials::fixed(
                user.map(decode).transpose()?,
                url.password().map(decode).transpose()?,
            ),
            database: self::database(database)?,
            tls: scheme.starts_with("rediss"),
        })
    }

    fn from_socket(url: &Url) -> Parsed<Self> {
        if url.has_host() || url.path().len() < 2 {
            return Err("a socket's path is absolute, as in unix:///run/redis.sock".into());
        }
        let mut parsed = Self {
            topology: Topology::Standalone(Address::Unix(decode(url.path())?.into())),
            credentials: Credentials::NONE,
            database: 0,
            tls: false,
        };
        for (name, value) in parameters(url)? {
            match &*name {
                "db" => parsed.database = database(&value)?,
                "user" => parsed.credentials.user = Some(value),
                "password" => parsed.credentials.password = Some(value),
                _ => return Err("unix:// takes only the parameters db, user and password".into()),
            }
        }
        Ok(parsed)
    }
}

/// The error is the cause, without any text from the URL.
type Parsed<T> = Result<T, String>;

const FORM: &str = "the form is redis://user:password@host:port/database, percent-encoded";
const SCHEMES: &str =
    "use redis, redis-sentinel or redis-cluster (rediss for TLS), the same with valkey, or unix";

fn decode(text: &str) -> Parsed<String> {
    let decoded = percent_decode_str(text).decode_utf8();
    Ok(decoded.map_err(|_| "a part of it is not UTF-8")?.into())
}

/// The names and values after `?`. `Url::query_pairs` would read them as an HTML form, in which a
/// `+` is a space, and so change a password.
fn parameters(url: &Url) -> Parsed<Vec<(String, String)>> {
    let pairs = url.query().unwrap_or_default().split('&');
    pairs
        .filter(|pair| !pair.is_empty())
        .map(|pair| pair.split_once('=').unwrap_or((pair, "")))
        .map(|(name, value)| Ok((decode(name)?, decode(value)?)))
        .collect()
}

fn database(text: &str) -> Parsed<u8> {
    if text.is_empty() {
        return Ok(0);
    }
    text.parse()
        .map_err(|_| "the database must be a number from 0 to 255".into())
}

fn address(url: &Url, default_port: u16) -> Parsed<Address> {
    match url.host_str() {
        None | Some("") => Err(format!("it names no host; {FORM}")),
        Some(host) if host.contains(',') => Err("give further hosts as ?node=host:port".into()),
        Some(host) => Ok(Address::tcp(host, url.port().unwrap_or(default_port))),
    }
}

fn nodes(url: &Url, default_port: u16) -> Parsed<Vec<Address>> {
    let mut nodes = vec![address(url, default_port)?];
    for (name, value) in parameters(url)? {
        let node = Url::parse(&format!("redis://{value}")).ok();
        let node = node.filter(|_| name == "node");
        let node = node.ok_or("the only parameter is node=host:port")?;
        nodes.push(address(&node, default_port)?);
    }
    Ok(nodes)
}

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use proptest::prelude::*;

    use super::*;
    use crate::proptest_config::seeded;

    fn parse(url: &str) -> (Topology, u8, bool) {
        let parsed = RedisUrl::parse(url).unwrap();
        (parsed.topology, parsed.database, parsed.tls)
    }

    #[test]
    fn each_scheme_gives_its_topology() {
        let alone = |host, port| Topology::Standalone(Address::tcp(host, port));
        assert_eq!(
            parse(" redis://cache/\r\n"),
            (alone("cache", 6379), 0, false)
        );
        assert_eq!(parse("REDISS://[::1]:7/3"), (alone("::1", 7), 3, true));

        let nodes = vec![Address::tcp("a", 1), Address::tcp("b", 6379)];
        let cluster = (Topology::Cluster(nodes), 0, true);
        assert_eq!(parse("rediss-cluster://a:1?node=b"), cluster);

        let sentinels = vec![Address::tcp("a", 26379), Address::tcp("b", 2)];
        let service = "main".to_owned();
        let sentinel = (Topology::Sentinel { sentinels, service }, 4, false);
        assert_eq!(parse("redis-sentinel://a/main/4?node=b:2"), sentinel);

        let socket = Topology::Standalone(Address::Unix("/run/my redis.sock".into()));
        assert_eq!(
            parse("unix:///run/my%20redis.sock?db=2"),
            (socket, 2, false)
        );
    }

    #[test]
    fn each_scheme_has_a_valkey_spelling() {
        for rest in [
            "://user:valkey@valkey/3",
            "s://a",
            "-cluster://a?node=b",
            "s-cluster://a",
            "-sentinel://a/valkey",
            "s-sentinel://a/main",
            "+unix:///run/valkey.sock",
        ] {
            let [redis, valkey] =
                ["redis", "valkey"].map(|name| RedisUrl::parse(&format!("{name}{rest}")).unwrap());
            assert_eq!(valkey, redis);
        }
    }

    #[test]
    fn a_plus_in_credentials_is_a_plus() {
        for url in [
            "redis://a+b:c+d%20e=@host",
            "unix:///redis.sock?user=a+b&password=c+d%20e=",
        ] {
            let Credentials { user, password, .. } = RedisUrl::parse(url).unwrap().credentials;
            assert_eq!([user.unwrap(), password.unwrap()], ["a+b", "c+d e="]);
        }
    }

    #[test]
    fn a_bad_url_is_refused_with_its_cause() {
        for (url, cause) in [
            ("localhost:6379", "unknown scheme"),
            ("127.0.0.1:6379", "the form is"),
            ("http://localhost", "unknown scheme"),
            ("redis://", "no host"),
            ("redis://a:99999", "port"),
            ("redis://a/256", "database"),
            ("redis://a?ssl=true", "no parameters"),
            ("redis://u:1#x@a", "%23"),
            ("redis-cluster://a,b", "?node="),
            ("redis-cluster://a/1", "only database 0"),
            ("redis-cluster://a?nodes=b", "node=host:port"),
            ("redis-sentinel://a", "no service"),
            ("unix://run/redis.sock", "absolute"),
            ("unix:///redis.sock?password=%FF", "not UTF-8"),
        ] {
            let error = RedisUrl::parse(url).unwrap_err().to_string();
            assert!(error.contains(cause), "{url}: {error}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn an_encoded_password_arrives_whole(password in ".{1,20}") {
            let encoded = utf8_percent_encode(&password, NON_ALPHANUMERIC);
            let parsed = RedisUrl::parse(&format!("redis://:{encoded}@host")).unwrap();
            prop_assert_eq!(parsed.credentials.password, Some(password));
        }

        #[test]
        fn no_error_shows_a_password_that_was_not_encoded(
            scheme in "redis|redis-cluster|redis-sentinel|unix|other",
            password in "[0-9]{0,3}[/?#:@%&=, \\[]{0,3}hunter2[/?#:@%&=]{0,3}",
        ) {
            if let Err(error) = RedisUrl::parse(&format!("{scheme}://user:{password}@host/0")) {
                prop_assert!(!error.to_string().contains("hunter2"), "{error}");
            }
        }
    }
}
