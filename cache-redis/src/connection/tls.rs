//! TLS, through rustls and ring.

use std::fmt;
use std::sync::Arc;

use fred::bytes_utils::Str;
use fred::rustls::crypto::{CryptoProvider, ring};
use fred::rustls::pki_types::pem::PemObject;
use fred::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use fred::rustls::{ClientConfig, RootCertStore};
use fred::types::config::TlsConfig;

use super::verifier::Verifier;
use crate::error::{Result, misconfigured};

/// The TLS settings as the user gave them.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct TlsOptions {
    pub(crate) ca_certificates: Option<Vec<u8>>,
    pub(crate) pinned_certificate: Option<Vec<u8>>,
    pub(crate) skip_check: bool,
    /// A certificate chain and its private key.
    pub(crate) identity: Option<(Vec<u8>, Vec<u8>)>,
    pub(crate) server_name: Option<String>,
}

impl fmt::Debug for TlsOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TlsOptions")
            .field("server_name", &self.server_name)
            .finish_non_exhaustive()
    }
}

impl TlsOptions {
    pub(crate) fn build(self, url_has_tls: bool) -> Result<Option<Tls>> {
        if !url_has_tls {
            return (self == Self::default())
                .then_some(None)
                .ok_or_else(|| misconfigured("TLS settings need a rediss:// URL"));
        }
        if let Some(name) = &self.server_name {
            ServerName::try_from(name.as_str())
                .map_err(|_| misconfigured("the TLS server name is not a host name"))?;
        }
        let (pinned, provider) = (self.pinned_certificate.as_deref(), provider());
        let algorithms = provider.signature_verification_algorithms;
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| misconfigured(format!("cannot set up TLS: {error}")))?;
        let builder = match (self.ca_certificates.is_some(), pinned, self.skip_check) {
            (_, None, false) => builder.with_root_certificates(self.roots()?),
            (false, Some(_), false) | (false, None, true) => {
                let pinned = pinned.map(|pem| certificates(pem, "pinned")).transpose()?;
                builder
                    .dangerous()
                    .with_custom_certificate_verifier(Arc::new(Verifier { pinned, algorithms }))
            }
            _ => {
                return Err(misconfigured(
                    "give only one of `ca_certificates`, `pinned_certificate` and `danger_skip_certificate_check`",
                ));
            }
        };
        let config = match &self.identity {
            None => builder.with_no_client_auth(),
            Some((chain, key)) => {
                let key = PrivateKeyDer::from_pem_slice(key)
                    .map_err(|_| misconfigured("the TLS client key is not a private key in PEM"))?;
                builder
                    .with_client_auth_cert(certificates(chain, "client")?, key)
                    .map_err(|error| misconfigured(format!("bad TLS client key: {error}")))?
            }
        };
        Ok(Some(Tls {
            config: config.into(),
            server_name: self.server_name.map(Str::from),
        }))
    }

    fn roots(&self) -> Result<RootCertStore> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.ca_certificates {
            Some(pem) => certificates(pem, "CA")?,
            None => fred::rustls_native_certs::load_native_certs().certs,
        });
        if roots.is_empty() {
            return Err(misconfigured(
                "there is no usable CA certificate to check Redis's against",
            ));
        }
        Ok(roots)
    }
}

/// The provider that the program has installed, or else ring. If rustls is left to choose, it
/// panics when two are linked.
#[allow(
    deprecated,
    reason = "a program that wants post-quantum key exchange installs its own"
)]
fn provider() -> Arc<CryptoProvider> {
    let installed = CryptoProvider::get_default().cloned();
    installed.unwrap_or_else(|| Arc::new(ring::default_provider()))
}

fn certificates(pem: &[u8], role: &str) -> Result<Vec<CertificateDer<'static>>> {
    let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem);
    let parsed: Option<Vec<_>> = CertificateDer::pem_slice_iter(pem)
        .map(Result::ok)
        .collect();
    parsed
        .filter(|certificates| !certificates.is_empty())
        .ok_or_else(|| misconfigured(format!("the TLS {role} certificate is not PEM text")))
}

/// The validated settings, in fred's types.
#[derive(Clone)]
pub(crate) struct Tls {
    pub(super) config: TlsConfig,
    pub(super) server_name: Option<Str>,
}
