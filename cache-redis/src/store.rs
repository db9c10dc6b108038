//! The store, and how it is configured.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use async_trait::async_trait;
use cache_core::store::{Member, Session, Store, StoreError};

#[cfg(feature = "tls")]
use crate::connection::TlsOptions;
use crate::connection::{AddressMap, Dialer};
use crate::credentials::{Credentials, Login};
use crate::error::misconfigured;
use crate::redis_url::{RedisUrl, Topology};
use crate::session::RedisSession;
use crate::topology::ConnectOptions;

/// An L2 in Redis or Valkey.
///
/// It only says where Redis is. Each manager that is built on it opens connections of its own.
///
/// | Topology | URL |
/// |---|---|
/// | Standalone | `redis://user:password@host:6379/0` |
/// | Sentinel | `redis-sentinel://user:password@host:26379/service/0?node=other:26379` |
/// | Cluster | `redis-cluster://user:password@host:6379?node=other:6379` |
/// | Unix socket | `unix:///run/redis.sock?db=0&user=name&password=secret` |
///
/// With the `tls` feature, `rediss`, `rediss-sentinel` and `rediss-cluster` connect over TLS.
/// Each scheme may have `valkey` in the place of `redis`.
///
/// `redis+unix` and `valkey+unix` mean `unix`. A `+` in a URL is a plus, and a space is `%20`. The
/// URL's credentials are for the data servers only.
///
/// For the first 2 s without a connection to a primary, calls wait for a new one within their
/// `store_timeout`. A command whose connection fails is sent once more, except a write-behind write. A
/// connection that leaves a command unanswered for about a second is replaced. Pauses between attempts
/// grow to 1 s, or to 8 s if the server refuses the instance.
///
/// On a server that refuses `TIME` in scripts, the store supplies the time and lengthens leases by its
/// error, and a plain put takes one more round trip.
#[derive(Clone)]
pub struct RedisStore {
    pub(crate) options: Arc<ConnectOptions>,
}

impl RedisStore {
    /// A store at `url`.
    ///
    /// # Errors
    ///
    /// If the URL is bad.
    pub fn new(url: impl AsRef<str>) -> Result<Self, StoreError> {
        Self::builder(url).build()
    }

    /// Starts on a store that needs more than its URL.
    pub fn builder(url: impl AsRef<str>) -> RedisStoreBuilder {
        RedisStoreBuilder {
            url: RedisUrl::parse(url.as_ref()),
            login: Login::new(Credentials::NONE),
            sentinel_credentials: Credentials::NONE,
            address_map: None,
            #[cfg(feature = "tls")]
            tls: TlsOptions::default(),
        }
    }
}

#[async_trait]
impl Store for RedisStore {
    async fn open(&self, member: Member) -> Result<Arc<dyn Session>, StoreError> {
        let session = RedisSession::open(self.options.clone(), member).await?;
        Ok(Arc::new(session))
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore")
            .field("topology", &self.options.topology)
            .finish_non_exhaustive()
    }
}

/// Builds a [`RedisStore`] from a URL and what does not fit in one.
///
/// ```
/// use cache_redis::RedisStore;
///
/// let store = RedisStore::builder("redis-sentinel://10.0.0.1/mymaster?node=10.0.0.2")
///     .user("shop")
///     .password("a password, as it is")
///     .sentinel_password("another")
///     .build()?;
/// # Ok::<(), cache_core::store::StoreError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct RedisStoreBuilder {
    url: Result<RedisUrl, StoreError>,
    login: Login,
    sentinel_credentials: Credentials,
    address_map: Option<AddressMap>,
    #[cfg(feature = "tls")]
    tls: TlsOptions,
}

impl RedisStoreBuilder {
    /// The ACL user, in place of the URL's.
    pub fn user(mut self, user: impl Into<String>) -> Self {
        self.login.fixed.user = Some(user.into());
        self
    }

    /// The password, in place of the URL's. It needs no percent-encoding here.
    pub fn password(mut self, password: impl Into<String>) -> Self {
        self.login.fixed.password = Some(password.into());
        self
    }

    /// Logs in with what `fetch` gives, in place of a fixed password. It is called for each new
    /// connection, and for each open one before its credentials [expire](Credentials::expires_in).
    /// While it fails, Redis counts as unreachable; its error is logged, so keep secrets out of it.
    ///
    /// A call that takes over 10 s has failed. If the first takes over a second, the manager is built
    /// before it knows whether the token is accepted. A renewal moves the subscription to a new
    /// connection, and may drop L1 if that takes over 300 ms.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use cache_redis::{Credentials, RedisStore};
    /// # async fn token() -> std::io::Result<String> { Ok(String::new()) }
    /// let store = RedisStore::builder("redis://shop@cache.internal").credentials(|| async {
    ///     let credentials = Credentials::new(token().await?);
    ///     Ok::<_, std::io::Error>(credentials.expires_in(Duration::from_secs(900)))
    /// });
    /// ```
    pub fn credentials<F, E: fmt::Display>(
        mut self,
        fetch: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Credentials, E>> + Send + 'static,
    {
        self.login.set_callback(fetch);
        self
    }

    /// Connects to `map(host, port)` where a Sentinel or a Cluster announces `host` and `port`, as
    /// is needed behind NAT or Docker. The addresses in the URL are used as they are.
    pub fn map_address(
        mut self,
        map: impl Fn(&str, u16) -> (String, u16) + Send + Sync + 'static,
    ) -> Self {
        self.address_map = Some(AddressMap(Arc::new(AssertUnwindSafe(Box::new(map)))));
        self
    }

    /// The ACL user on the Sentinels, which never get the credentials of the data servers.
    pub fn sentinel_user(mut self, user: impl Into<String>) -> Self {
        self.sentinel_credentials.user = Some(user.into());
        self
    }

    /// The password on the Sentinels.
    pub fn sentinel_password(mut self, password: impl Into<String>) -> Self {
        self.sentinel_credentials.password = Some(password.into());
        self
    }

    /// Trusts the certificates in this PEM text, in place of the system's.
    #[cfg(feature = "tls")]
    pub fn ca_certificates(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.tls.ca_certificates = Some(pem.into());
        self
    }

    /// Trusts only a server that has one of the certificates in this PEM text, such as a self-signed
    /// one. Its names and dates are not checked.
    #[cfg(feature = "tls")]
    pub fn pinned_certificate(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.tls.pinned_certificate = Some(pem.into());
        self
    }

    /// Accepts any certificate. Whoever is on the network path can then read the password, and read
    /// and change the values.
    #[cfg(feature = "tls")]
    pub fn danger_skip_certificate_check(mut self) -> Self {
        self.tls.skip_check = true;
        self
    }

    /// Shows this certificate chain to a server that asks for one. Both arguments are PEM text.
    #[cfg(feature = "tls")]
    pub fn client_certificate(
        mut self,
        chain: impl Into<Vec<u8>>,
        key: impl Into<Vec<u8>>,
    ) -> Self {
        self.tls.identity = Some((chain.into(), key.into()));
        self
    }

    /// Expects this name in every server's certificate, for a Sentinel or a Cluster that gives
    /// out IP addresses.
    #[cfg(feature = "tls")]
    pub fn server_name(mut self, name: impl Into<String>) -> Self {
        self.tls.server_name = Some(name.into());
        self
    }

    /// Checks the settings. It does not connect.
    ///
    /// # Errors
    ///
    /// If the URL or a certificate is bad, or a setting does not go with the URL.
    pub fn build(self) -> Result<RedisStore, StoreError> {
        let url = self.url?;
        let has_sentinels = matches!(url.topology, Topology::Sentinel { .. });
        if !has_sentinels && self.sentinel_credentials != Credentials::NONE {
            return Err(misconfigured(
                "Sentinel credentials need a redis-sentinel:// URL",
            ));
        }
        #[cfg(not(feature = "tls"))]
        if url.tls {
            return Err(misconfigured(
                "a rediss:// or valkeys:// URL needs the `tls` feature of cache-redis",
            ));
        }
        let mut login = self.login;
        login.fixed.user = login.fixed.user.or(url.credentials.user);
        login.fixed.password = login.fixed.password.or(url.credentials.password);
        let server_dialer = Dialer {
            login,
            address_map: self.address_map,
            seeds: match &url.topology {
                Topology::Standalone(address) => vec![address.clone()],
                Topology::Sentinel {
                    sentinels: seeds, ..
                }
                | Topology::Cluster(seeds) => seeds.clone(),
            },
            database: url.database,
            #[cfg(feature = "tls")]
            tls: self.tls.build(url.tls)?,
        };
        let mut sentinel_dialer = server_dialer.clone();
        sentinel_dialer.login = Login::new(self.sentinel_credentials);
        sentinel_dialer.database = 0;
        let options = Arc::new(ConnectOptions {
            topology: url.topology,
            server_dialer,
            sentinel_dialer,
        });
        Ok(RedisStore { options })
    }
}

#[cfg(all(test, not(feature = "tls")))]
mod tests {
    use super::*;

    #[test]
    fn a_tls_url_is_refused_rather_than_served_in_plain_text() {
        for url in [
            "rediss://a",
            "valkeys://a",
            "rediss-cluster://a",
            "rediss-sentinel://a/b",
        ] {
            let error = RedisStore::new(url).unwrap_err();
            assert!(error.to_string().contains("`tls` feature"), "{error}");
        }
    }
}
