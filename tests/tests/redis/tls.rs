//! TLS with a private CA.

use std::fs;

use cache_redis::{RedisStore, RedisStoreBuilder};
use cache_tests::cluster::Cluster;
use cache_tests::sentinel::Sentinels;
use cache_tests::server::Server;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

use crate::fleet::Fleet;
use crate::instance::Instance;
use crate::mistakes::assert_refused;

struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    folder: TempDir,
}

impl Authority {
    fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self {
            issuer: CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap(),
            folder: TempDir::new().unwrap(),
        }
    }

    /// A certificate and its key.
    fn issue(&self, name: &str) -> (String, String) {
        let (params, key) = (
            CertificateParams::new([name.into()]),
            KeyPair::generate().unwrap(),
        );
        let certificate = params.unwrap().signed_by(&key, &self.issuer).unwrap();
        (certificate.pem(), key.serialize_pem())
    }

    /// Makes a server speak only TLS, as `name`.
    fn config(&self, name: &str, wants_client_certificate: bool) -> String {
        let (certificate, key) = self.issue(name);
        let file = |setting: &str, pem: String| {
            let path = self.folder.path().join(setting);
            fs::write(&path, pem).unwrap();
            format!("{setting} '{}'", path.display())
        };
        let wants = if wants_client_certificate {
            "yes"
        } else {
            "no"
        };
        [
            format!("port 0\ntls-port {{port}}\ntls-auth-clients {wants}"),
            file("tls-cert-file", certificate),
            file("tls-key-file", key),
            file("tls-ca-cert-file", self.issuer.pem()),
        ]
        .join("\n")
    }

    fn trusted_by(&self, url: &str) -> RedisStoreBuilder {
        RedisStore::builder(url.replacen("redis", "rediss", 1)).ca_certificates(self.issuer.pem())
    }
}

async fn assert_serves(store: RedisStoreBuilder) {
    let instance = Instance::open(&store.build().unwrap()).await.unwrap();
    instance.catch_up().await;
    instance.load(1, "entry").await;
}

#[tokio::test]
async fn a_certificate_must_come_from_the_ca_and_bear_the_name() {
    let (ours, other) = (Authority::new("ours"), Authority::new("other"));
    let server = Server::with_config(&ours.config("cache.test", false));
    let url = server.url();

    let untrusting = other.trusted_by(&url).server_name("cache.test");
    assert_refused(&untrusting.build().unwrap(), "not trusted: UnknownIssuer").await;
    assert_refused(&ours.trusted_by(&url).build().unwrap(), "NotValidForName").await;
    assert_serves(ours.trusted_by(&url).server_name("cache.test")).await;
}

#[tokio::test]
async fn a_server_that_wants_a_client_certificate_gets_one() {
    let authority = Authority::new("ours");
    let server = Server::with_config(&authority.config("127.0.0.1", true));
    let (certificate, key) = authority.issue("shop.test");

    let anonymous = authority.trusted_by(&server.url()).build().unwrap();
    assert_refused(&anonymous, "client certificate").await;
    assert_serves(
        authority
            .trusted_by(&server.url())
            .client_certificate(certificate, key),
    )
    .await;
}

#[tokio::test]
async fn a_ca_file_may_have_a_byte_order_mark_and_windows_line_ends() {
    let authority = Authority::new("ours");
    let server = Server::with_config(&authority.config("127.0.0.1", false));
    let lines: Vec<_> = authority.issuer.pem().lines().map(String::from).collect();

    let pem = format!("\u{feff}{}", lines.join("\r\n"));
    assert_serves(authority.trusted_by(&server.url()).ca_certificates(pem)).await;
}

#[tokio::test]
async fn a_fleet_works_over_tls_in_every_topology() {
    let authority = Authority::new("ours");
    let config = authority.config("cache.test", false) + "\ntls-replication yes";
    let alone = Server::with_config(&config);
    let sentinels = Sentinels::with_config(&config, &config);
    let cluster = Cluster::with_config(&(config + "\ntls-cluster yes"));

    for url in [alone.url(), sentinels.url(), cluster.url()] {
        let store = authority.trusted_by(&url).server_name("cache.test");
        let fleet = Fleet::start(store.build().unwrap()).await;
        fleet.assert_coherent().await;
    }
}

#[tokio::test]
async fn a_pinned_certificate_is_the_only_one_trusted_unless_the_check_is_skipped() {
    let authority = Authority::new("nobody's");
    let server = Server::with_config(&authority.config("elsewhere.test", false));
    let store = || RedisStore::builder(server.url().replacen("redis", "rediss", 1));
    let own = fs::read(authority.folder.path().join("tls-cert-file")).unwrap();
    let (sibling, _) = authority.issue("127.0.0.1");

    assert_serves(store().pinned_certificate(own)).await;
    let other = store().pinned_certificate(sibling).build().unwrap();
    assert_refused(&other, "not trusted").await;
    assert_refused(&store().build().unwrap(), "`pinned_certificate`").await;
    assert_serves(store().danger_skip_certificate_check()).await;
}

#[test]
fn bad_tls_settings_are_named() {
    let authority = Authority::new("ours");
    let (certificate, _) = authority.issue("shop.test");
    let store = || authority.trusted_by("redis://host");
    for (builder, cause) in [
        (
            store().ca_certificates("/etc/ca.pem"),
            "CA certificate is not PEM",
        ),
        (
            store().client_certificate(certificate, "secret"),
            "not a private key",
        ),
        (store().danger_skip_certificate_check(), "only one"),
        (store().server_name("not a name"), "not a host name"),
        (
            RedisStore::builder("redis://host").server_name("host"),
            "need a rediss://",
        ),
    ] {
        let error = builder.build().unwrap_err().to_string();
        assert!(
            error.contains(cause) && !error.contains("secret"),
            "{error}"
        );
    }
}
