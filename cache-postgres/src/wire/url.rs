//! The parameters of a connection, from a URL and from libpq's environment variables.
//!
//! An error quotes no value, since a misplaced password could be any of them.

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::Display;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::Host;

use crate::error::FeedError;

/// What `tokio-postgres` parses, each with the variable that gives its default.
const FOR_CONFIG: &[(&str, &str)] = &[
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("dbname", "PGDATABASE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("keepalives", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("keepalives_count", ""),
    ("tcp_user_timeout", ""),
];

/// What it does not know, or knows only in part.
const OWN: &[(&str, &str)] = &[
    ("passfile", "PGPASSFILE"),
    ("gssencmode", "PGGSSENCMODE"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslsni", "PGSSLSNI"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
    ("ssl", ""),
    ("fallback_application_name", ""),
];

/// The feed always takes the primary and UTF-8, and uses neither compression nor Kerberos.
const WITHOUT_EFFECT: &[&str] = &[
    "target_session_attrs",
    "client_encoding",
    "sslcompression",
    "krbsrvname",
    "gsslib",
    "gssdelegation",
];

/// The variables of libpq's other parameters. To ignore one could mean another server, or fewer checks.
const REFUSED_VARIABLES: &[&str] = &[
    "PGSERVICE",
    "PGREQUIREAUTH",
    "PGREQUIREPEER",
    "PGREQUIRESSL",
    "PGSSLCERTMODE",
    "PGSSLCRL",
    "PGSSLCRLDIR",
    "PGMINPROTOCOLVERSION",
];

pub(super) struct Parameters(BTreeMap<String, String>);

impl Parameters {
    /// The query overrides the rest of the URL, and that overrides the `environment`.
    pub(super) fn new(
        url: &str,
        environment: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, FeedError> {
        let is_set = |name: &&&str| environment(name).is_some_and(|it| !it.is_empty());
        if let Some(name) = REFUSED_VARIABLES.iter().find(is_set) {
            let message = format!("the feed cannot honour the variable {name}; unset it");
            return Err(FeedError::setup(message));
        }
        let variables = FOR_CONFIG.iter().chain(OWN).filter(|it| !it.1.is_empty());
        let defaults =
            variables.filter_map(|&(name, variable)| Some((name, environment(variable)?)));
        let (base, query) = split(url)?;
        let mut parameters = BTreeMap::new();
        for (name, value) in defaults.chain(parse_base(base)?).chain(parse_query(query)?) {
            if value.contains('\0') {
                return Err(not_text());
            }
            if !value.is_empty() {
                parameters.insert(name.to_owned(), value);
            }
        }
        Ok(Self(parameters))
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub(super) fn config(&self) -> Result<Config, FeedError> {
        let pairs = FOR_CONFIG.iter().filter_map(|&(name, _)| {
            let value = self.get(name)?.replace('\\', r"\\").replace('\'', r"\'");
            let name = name.replace("keepalives_count", "keepalives_retries");
            Some(format!("{name}='{value}'"))
        });
        parse_config(&pairs.collect::<Vec<_>>().join(" "))
    }
}

/// Splits off the query. As in libpq, a `?` before the `@` is a part of the password.
fn split(url: &str) -> Result<(&str, &str), FeedError> {
    let rest = url.strip_prefix("postgres://");
    let rest = rest.or_else(|| url.strip_prefix("postgresql://"));
    let rest = rest.ok_or_else(|| bad_url("it must start with postgres://"))?;
    let login_end = rest.find(['@', '/']);
    let after_login = login_end.and_then(|at| rest[at..].strip_prefix('@'));
    let after_login = after_login.unwrap_or(rest);
    let (place, query) = after_login.split_once('?').unwrap_or((after_login, ""));
    if place.contains('@') {
        return Err(bad_url("percent-encode any `/` or `@` in its parts"));
    }
    Ok((&url[..url.len() - after_login.len() + place.len()], query))
}

fn parse_base(base: &str) -> Result<[(&'static str, String); 5], FeedError> {
    let config = parse_config(base)?;
    let hosts = config.get_hosts().iter().map(|host| match host {
        Host::Tcp(name) => name.clone(),
        #[cfg(unix)]
        Host::Unix(folder) => folder.to_string_lossy().into_owned(),
    });
    let mut ports: Vec<_> = config.get_ports().iter().map(u16::to_string).collect();
    // The parser fills in the usual port, which must not override `PGPORT`.
    if !base.contains(":5432") && ports.iter().all(|it| it == "5432") {
        ports.clear();
    }
    let password = str::from_utf8(config.get_password().unwrap_or_default());
    Ok([
        ("host", hosts.collect::<Vec<_>>().join(",")),
        ("port", ports.join(",")),
        ("user", config.get_user().unwrap_or_default().to_owned()),
        ("password", password.map_err(|_| not_text())?.to_owned()),
        ("dbname", config.get_dbname().unwrap_or_default().to_owned()),
    ])
}

/// `tokio-postgres` would refuse the parameters of TLS, and add a `host` where libpq overrides it.
fn parse_query(query: &str) -> Result<Vec<(&str, String)>, FeedError> {
    let pairs = query.split('&').filter(|pair| !pair.is_empty());
    let pairs: Vec<_> = pairs
        .map(|it| it.split_once('=').unwrap_or((it, "")))
        .collect();
    check_names(&pairs)?;
    let decoded = pairs.into_iter().map(|(name, value)| {
        let value = percent_decode_str(value).decode_utf8();
        Ok((name, value.map_err(|_| not_text())?.into_owned()))
    });
    decoded.collect()
}

/// Refuses an unknown parameter, and names it unless it could be part of a password.
fn check_names(query: &[(&str, &str)]) -> Result<(), FeedError> {
    let is_known = |name: &str| {
        WITHOUT_EFFECT.contains(&name) || FOR_CONFIG.iter().chain(OWN).any(|it| it.0 == name)
    };
    let Some(unknown) = query.iter().position(|(name, _)| !is_known(name)) else {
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

fn parse_config(text: &str) -> Result<Config, FeedError> {
    let parsed = text.parse::<Config>();
    parsed.map_err(|error| bad_url(error.source().unwrap_or(&error)))
}

fn not_text() -> FeedError {
    bad_url("a part of it is not text")
}

pub(super) fn bad_url(cause: impl Display) -> FeedError {
    FeedError::setup(format!("the PostgreSQL URL is wrong: {cause}"))
}
