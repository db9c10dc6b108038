//! TLS, with the meanings that libpq gives to its parameters.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;

use pgwire_replication::protocol::framing::write_ssl_request;
use tokio::io::AsyncReadExt;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::{self, CryptoProvider};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio_rustls::rustls::version::{TLS12, TLS13};
use tokio_rustls::rustls::{ClientConfig, SupportedProtocolVersion};

use super::certificate::{self, Roots, Verifier};
use super::socket::{Link, Socket};
use super::url::Parameters;
use crate::error::FeedError;

pub(super) struct Tls {
    connector: TlsConnector,
    /// Whether the handshake begins without asking the server first.
    is_direct: bool,
}

impl Tls {
    /// `None` if TLS is off.
    pub(super) fn new(mode: &str, parameters: &Parameters) -> Result<Option<Self>, String> {
        if mode == "disable" {
            return Ok(None);
        }
        let is_direct = match (parameters.get("sslnegotiation"), mode) {
            (None | Some("postgres"), _) => false,
            (Some("direct"), "require" | "verify-ca" | "verify-full") => true,
            _ => {
                return Err(
                    "TLS takes `sslnegotiation` postgres, or direct if it is required".into(),
                );
            }
        };
        let provider = provider();
        let verifier = Verifier {
            roots: roots(mode, parameters)?,
            checks_name: mode == "verify-full",
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(Arc::clone(&provider))
            .with_protocol_versions(&versions(parameters)?)
            .map_err(failed("its protocol versions"))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match client_certificate(parameters, &provider)? {
            Some(it) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(it))),
            None => builder.with_no_client_auth(),
        };
        config.enable_sni = parameters.get("sslsni") != Some("0");
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        let connector = Arc::new(config).into();
        Ok(Some(Self {
            connector,
            is_direct,
        }))
    }

    pub(super) async fn negotiate(
        &self,
        mut socket: Box<dyn Socket>,
        host: &str,
        is_required: bool,
    ) -> Result<Link, FeedError> {
        if !self.is_direct {
            let request = write_ssl_request(&mut socket).await;
            request.map_err(FeedError::network)?;
            match socket.read_u8().await.map_err(FeedError::network)? {
                b'S' => {}
                b'N' if !is_required => return Ok(Link::plain(socket)),
                _ => return Err(FeedError::setup("the server does not offer TLS")),
            }
        }
        let refused = |cause: &dyn Display| FeedError::setup(format!("TLS failed: {cause}"));
        let name = ServerName::try_from(host.to_owned()).map_err(|error| refused(&error))?;
        match self.connector.connect(name, socket).await {
            Ok(socket) => {
                let chain = socket.get_ref().1.peer_certificates().unwrap_or_default();
                let hash = chain.first().and_then(certificate::hash_for_binding);
                Ok(Link::encrypted(Box::new(socket), hash))
            }
            Err(error) if error.kind() == std::io::ErrorKind::InvalidData => Err(refused(&error)),
            Err(error) => Err(FeedError::network(error)),
        }
    }
}

/// `None` if any signer will do.
fn roots(mode: &str, parameters: &Parameters) -> Result<Option<Roots>, String> {
    let is_system = parameters.get("sslrootcert") == Some("system");
    let roots = match (mode, file(parameters, "sslrootcert", "root.crt")) {
        (_, Some(path)) if !is_system => Roots::private(read_certificates(path, "`sslrootcert`")?),
        ("verify-full", _) => Roots::public(rustls_native_certs::load_native_certs().certs),
        (_, Some(_)) => return Err("TLS with the system's roots needs verify-full".to_owned()),
        ("verify-ca", None) => return Err("TLS with verify-ca needs `sslrootcert`".to_owned()),
        (_, None) => return Ok(None),
    };
    if file(parameters, "sslcrl", "root.crl").is_some() {
        return Err("TLS cannot honour the revocations in ~/.postgresql/root.crl".to_owned());
    }
    let missing = || "TLS has no root certificate; check `sslrootcert`".to_owned();
    roots.ok_or_else(missing).map(Some)
}

/// Not through `with_client_auth_cert`, which refuses a certificate of version 1.
fn client_certificate(
    parameters: &Parameters,
    provider: &CryptoProvider,
) -> Result<Option<CertifiedKey>, String> {
    let Some(certificate) = file(parameters, "sslcert", "postgresql.crt") else {
        return Ok(None);
    };
    let key = file(parameters, "sslkey", "postgresql.key");
    let key = key.ok_or("TLS needs `sslkey` beside `sslcert`")?;
    let key = PrivateKeyDer::from_pem_file(key).map_err(failed("`sslkey`"))?;
    let key = provider.key_provider.load_private_key(key);
    let chain = read_certificates(certificate, "`sslcert`")?;
    Ok(Some(CertifiedKey::new(
        chain,
        key.map_err(failed("`sslkey`"))?,
    )))
}

/// The path that a parameter gives, or else libpq's default if that exists.
fn file(parameters: &Parameters, name: &str, default: &str) -> Option<PathBuf> {
    let default = || Some(std::env::home_dir()?.join(".postgresql").join(default));
    let given = parameters.get(name).map(PathBuf::from);
    given.or_else(|| default().filter(|it| it.exists()))
}

fn versions(parameters: &Parameters) -> Result<Vec<&'static SupportedProtocolVersion>, String> {
    let minor = |name: &str, default: u8| match parameters.get(name) {
        None => Ok(default),
        Some("TLSv1" | "TLSv1.1") => Ok(1),
        Some("TLSv1.2") => Ok(2),
        Some("TLSv1.3") => Ok(3),
        Some(_) => Err(format!(
            "the TLS setting `{name}` must be a version such as TLSv1.2"
        )),
    };
    let wanted = minor("ssl_min_protocol_version", 2)?..=minor("ssl_max_protocol_version", 3)?;
    let known = [(3, &TLS13), (2, &TLS12)].into_iter();
    Ok(known
        .filter(|it| wanted.contains(&it.0))
        .map(|it| it.1)
        .collect())
}

/// The provider that the program has installed, or else ring, as in `cache-redis`.
#[allow(
    deprecated,
    reason = "a program that wants post-quantum key exchange installs its own"
)]
fn provider() -> Arc<CryptoProvider> {
    let installed = CryptoProvider::get_default().cloned();
    installed.unwrap_or_else(|| Arc::new(crypto::ring::default_provider()))
}

fn failed<E: Display>(what: &str) -> impl Fn(E) -> String {
    move |cause| format!("TLS cannot use {what}: {cause}")
}

fn read_certificates(path: PathBuf, what: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let certificates = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    certificates.map_err(failed(what))
}
