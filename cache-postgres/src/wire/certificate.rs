//! Judges a server's certificate as libpq does.
//!
//! `rustls` takes only what is fit for the web. PostgreSQL's manual makes three other kinds, which
//! count here under the user's own roots: a root that is itself the server's certificate, one of
//! version 1, and one whose only name is its common name.

use std::net::IpAddr;

use sha2::{Digest, Sha256, Sha384, Sha512};
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms};
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use x509_parser::oid_registry as oid;
use x509_parser::prelude::{ASN1Time, FromDer, GeneralName, X509Certificate, X509Version};
use x509_parser::signature_algorithm::SignatureAlgorithm;

#[derive(Debug)]
pub(super) struct Roots {
    store: RootCertStore,
    /// The same certificates if they are the user's own, and none if they are the system's.
    private: Vec<CertificateDer<'static>>,
}

impl Roots {
    /// `None` if no certificate is usable.
    pub(super) fn public(certificates: Vec<CertificateDer<'static>>) -> Option<Self> {
        let (mut store, private) = (RootCertStore::empty(), Vec::new());
        let (usable, _) = store.add_parsable_certificates(certificates);
        (usable > 0).then_some(Self { store, private })
    }

    pub(super) fn private(private: Vec<CertificateDer<'static>>) -> Option<Self> {
        Self::public(private.clone()).map(|roots| Self { private, ..roots })
    }
}

#[derive(Debug)]
pub(super) struct Verifier {
    /// With none, any certificate will do.
    pub(super) roots: Option<Roots>,
    pub(super) checks_name: bool,
    pub(super) algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        der: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(Roots { store, private }) = &self.roots else {
            return Ok(ServerCertVerified::assertion());
        };
        let certificate = parse(der)?;
        if private.iter().any(|root| root == der) {
            check_dates(&certificate, now)?;
        } else if certificate.version() == X509Version::V1 {
            check_signers(&certificate, chain, private, now)?;
        } else {
            let (parsed, all) = (ParsedCertificate::try_from(der)?, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(&parsed, store, chain, now, all)?;
        }
        if self.checks_name && (private.is_empty() || !has_common_name(&certificate, name)) {
            let parsed = ParsedCertificate::try_from(der);
            verify_server_name(
                &parsed.map_err(|_| CertificateError::NotValidForName)?,
                name,
            )?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let certificate = parse(der)?;
        if certificate.version() != X509Version::V1 {
            return crypto::verify_tls12_signature(message, der, signed, &self.algorithms);
        }
        let key = &certificate.public_key().subject_public_key.data;
        let of_scheme = self
            .algorithms
            .mapping
            .iter()
            .filter(|it| it.0 == signed.scheme);
        let mut algorithms = of_scheme.flat_map(|it| it.1);
        if algorithms.any(|it| {
            it.verify_signature(key, message, signed.signature())
                .is_ok()
        }) {
            return Ok(HandshakeSignatureValid::assertion());
        }
        Err(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = parse(der)?.public_key().raw.to_vec().into();
        crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn parse<'a>(der: &'a CertificateDer<'_>) -> Result<X509Certificate<'a>, CertificateError> {
    let parsed = X509Certificate::from_der(der).map(|(_, certificate)| certificate);
    parsed.map_err(|_| CertificateError::BadEncoding)
}

fn check_dates(certificate: &X509Certificate<'_>, now: UnixTime) -> Result<(), CertificateError> {
    let now = ASN1Time::from_timestamp(now.as_secs().cast_signed());
    let is_valid = now.is_ok_and(|now| certificate.validity().is_valid_at(now));
    is_valid.then_some(()).ok_or(CertificateError::Expired)
}

/// Follows `chain`, in its order, up to one of the `roots`. A signer with constraints on names is
/// refused, since those are not checked here.
fn check_signers(
    certificate: &X509Certificate<'_>,
    chain: &[CertificateDer<'_>],
    roots: &[CertificateDer<'_>],
    now: UnixTime,
) -> Result<(), CertificateError> {
    let mut current = certificate.clone();
    for intermediates in 0..=chain.len() {
        check_dates(&current, now)?;
        let is_signer = |signer: &X509Certificate<'_>| {
            let constraints = signer.basic_constraints().ok().flatten();
            let longest = constraints.and_then(|it| it.value.path_len_constraint);
            signer.subject() == current.issuer()
                && longest.is_none_or(|it| intermediates <= it as usize)
                && matches!(signer.name_constraints(), Ok(None))
                && matches!(signer.key_usage(), Ok(it) if it.as_ref().is_none_or(|it| it.value.key_cert_sign()))
                && current.verify_signature(Some(signer.public_key())).is_ok()
        };
        if let Some(root) = roots.iter().flat_map(parse).find(is_signer) {
            return check_dates(&root, now);
        }
        match chain.get(intermediates).map(parse).transpose()? {
            Some(signer) if signer.is_ca() && is_signer(&signer) => current = signer,
            _ => break,
        }
    }
    Err(CertificateError::UnknownIssuer)
}

/// The common name counts only in a certificate that lists no other name of the host's kind.
fn has_common_name(certificate: &X509Certificate<'_>, host: &ServerName<'_>) -> bool {
    let Ok(listed) = certificate.subject_alternative_name() else {
        return false;
    };
    let host = host.to_str().to_ascii_lowercase();
    let is_address = host.parse::<IpAddr>().is_ok();
    let mut listed = listed.iter().flat_map(|it| &it.value.general_names);
    let lists_its_kind = listed.any(|name| match name {
        GeneralName::DNSName(_) => !is_address,
        GeneralName::IPAddress(_) => is_address,
        _ => false,
    });
    let name = certificate.subject().iter_common_name().next();
    let name = name
        .and_then(|it| it.as_str().ok())
        .map(str::to_ascii_lowercase);
    let wildcard = host.split_once('.').filter(|_| !is_address);
    let wildcard = wildcard.map(|(_, domain)| format!("*.{domain}"));
    !lists_its_kind && name.is_some() && (name == wildcard || name == Some(host))
}

/// The `tls-server-end-point` of RFC 5929: the certificate under the hash of its own signature, or
/// under SHA-256 in the place of a weaker one. `None` if the signature names no hash.
pub(super) fn hash_for_binding(der: &CertificateDer<'_>) -> Option<Vec<u8>> {
    let certificate = parse(der).ok()?;
    let signature = &certificate.signature_algorithm;
    let id = match SignatureAlgorithm::try_from(signature).ok()? {
        SignatureAlgorithm::RSASSA_PSS(parameters) => parameters.hash_algorithm_oid().to_owned(),
        SignatureAlgorithm::ED25519 => return None,
        _ => signature.algorithm.to_owned(),
    };
    let sha384 = [
        oid::OID_PKCS1_SHA384WITHRSA,
        oid::OID_SIG_ECDSA_WITH_SHA384,
        oid::OID_NIST_HASH_SHA384,
    ];
    let sha512 = [
        oid::OID_PKCS1_SHA512WITHRSA,
        oid::OID_SIG_ECDSA_WITH_SHA512,
        oid::OID_NIST_HASH_SHA512,
    ];
    Some(if sha384.contains(&id) {
        Sha384::digest(der).to_vec()
    } else if sha512.contains(&id) {
        Sha512::digest(der).to_vec()
    } else {
        Sha256::digest(der).to_vec()
    })
}
