//! TLS, with the meanings that libpq gives to `sslmode`.

use std::fmt::Display;
use std::sync::Arc;

use pgwire_replication::protocol::framing::write_ssl_request;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::client::verify_server_cert_signed_by_trust_anchor;
use tokio_rustls::rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};

use super::socket::Socket;
use crate::error::FeedError;

pub(super) struct Tls {
    connector: TlsConnector,
    is_required: bool,
}

impl Tls {
    /// `None` if TLS is off. The paths are those of `sslrootcert`, `sslcert` and `sslkey`.
    pub(super) fn new(mode: &str, paths: [Option<String>; 3]) -> Result<Option<Self>, String> {
        let [roots, certificate, key] = paths;
        let provider = provider();
        let algorithms = provider.signature_verification_algorithms;
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(failed("its protocol versions"))?;
        let builder = match (mode, roots.as_deref()) {
            ("disable", _) => return Ok(None),
            ("verify-full", None | Some("system")) => {
                let roots = rustls_native_certs::load_native_certs().certs;
                builder.with_root_certificates(root_store(roots)?)
            }
            ("verify-full", Some(path)) => builder.with_root_certificates(read_roots(path)?),
            ("verify-ca", None) => return Err("TLS with verify-ca needs `sslrootcert`".to_owned()),
            ("prefer" | "require" | "verify-ca", path) => {
                let roots = path.map(read_roots).transpose()?;
                let verifier = Arc::new(AnyHostName { roots, algorithms });
                builder
                    .dangerous()
                    .with_custom_certificate_verifier(verifier)
            }
            _ => {
                let modes = "disable, prefer, require, verify-ca or verify-full";
                return Err(format!("the TLS setting `sslmode` must be {modes}"));
            }
        };
        let config = match (certificate, key) {
            (None, None) => builder.with_no_client_auth(),
            (Some(certificate), Some(key)) => {
                let chain = read_certificates(&certificate, "`sslcert`")?;
                let key = PrivateKeyDer::from_pem_file(key).map_err(failed("`sslkey`"))?;
                let config = builder.with_client_auth_cert(chain, key);
                config.map_err(failed("`sslcert` with `sslkey`"))?
            }
            _ => return Err("TLS needs both `sslcert` and `sslkey`, or neither".to_owned()),
        };
        Ok(Some(Self {
            connector: Arc::new(config).into(),
            is_required: mode != "prefer",
        }))
    }

    pub(super) async fn negotiate(
        &self,
        mut socket: TcpStream,
        host: &str,
    ) -> Result<Box<dyn Socket>, FeedError> {
        let request = write_ssl_request(&mut socket).await;
        request.map_err(FeedError::network)?;
        match socket.read_u8().await.map_err(FeedError::network)? {
            b'S' => {}
            b'N' if !self.is_required => return Ok(Box::new(socket)),
            _ => return Err(FeedError::setup("the server does not offer TLS")),
        }
        let refused = |cause: &dyn Display| FeedError::setup(format!("TLS failed: {cause}"));
        let name = ServerName::try_from(host.to_owned()).map_err(|error| refused(&error))?;
        match self.connector.connect(name, socket).await {
            Ok(socket) => Ok(Box::new(socket)),
            Err(error) if error.kind() == std::io::ErrorKind::InvalidData => Err(refused(&error)),
            Err(error) => Err(FeedError::network(error)),
        }
    }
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

fn read_certificates(path: &str, what: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let certificates = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    certificates.map_err(failed(what))
}

fn read_roots(path: &str) -> Result<RootCertStore, String> {
    root_store(read_certificates(path, "`sslrootcert`")?)
}

fn root_store(certificates: Vec<CertificateDer<'static>>) -> Result<RootCertStore, String> {
    let mut roots = RootCertStore::empty();
    match roots.add_parsable_certificates(certificates) {
        (0, _) => Err("TLS has no root certificate; check `sslrootcert`".to_owned()),
        _ => Ok(roots),
    }
}

/// Accepts a certificate for any host name. With no roots, it accepts any signer too.
#[derive(Debug)]
struct AnyHostName {
    roots: Option<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for AnyHostName {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(roots) = &self.roots {
            let (parsed, all) = (
                ParsedCertificate::try_from(certificate)?,
                self.algorithms.all,
            );
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, chain, now, all)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
