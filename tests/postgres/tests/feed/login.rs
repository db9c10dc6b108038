//! Passwords and TLS.

use std::fs;

use cache_postgres_tests::{Postgres, stock};
use cache_tests::rig::Logs;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::shop::{Shop, reports};

const RULES: &str = "
local all postgres trust
hostssl all app 127.0.0.1/32 scram-sha-256
hostssl all certified 127.0.0.1/32 cert
host all hashed 127.0.0.1/32 md5
host all plain 127.0.0.1/32 password
";

const ROLES: &str = "
CREATE ROLE app LOGIN SUPERUSER PASSWORD 'hunter2 é@'; CREATE ROLE certified LOGIN SUPERUSER;
CREATE ROLE plain LOGIN SUPERUSER PASSWORD 'hunter2';
SET password_encryption = md5; CREATE ROLE hashed LOGIN SUPERUSER PASSWORD 'hunter2'";

const APP: &str = "app:hunter2%20%C3%A9%40";

fn authority(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

/// A certificate and its key.
fn issue(authority: &CertifiedIssuer<'_, KeyPair>, name: &str) -> (String, String) {
    let key = KeyPair::generate().unwrap();
    let mut params = CertificateParams::new([name.to_owned()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, name);
    (
        params.signed_by(&key, authority).unwrap().pem(),
        key.serialize_pem(),
    )
}

/// Its certificate is for `localhost`, and its URLs name 127.0.0.1.
async fn shop_with_tls() -> Shop {
    let root = authority("ours");
    let (server, client) = (issue(&root, "localhost"), issue(&root, "certified"));
    let files = [
        ("pg_hba.conf", RULES),
        ("root.crt", &root.pem()),
        ("server.crt", &server.0),
        ("server.key", &server.1),
        ("client.crt", &client.0),
        ("client.key", &client.1),
    ];
    let postgres = Postgres::with_files("ssl = on\nssl_ca_file = 'root.crt'", &files);
    fs::write(
        postgres.folder().join("other.crt"),
        authority("other").pem(),
    )
    .unwrap();
    Shop::on(postgres, ROLES).await
}

/// In `query`, `~` stands for the server's folder.
fn url(shop: &Shop, login: &str, query: &str) -> String {
    let query = query.replace('~', shop.postgres.folder().to_str().unwrap());
    format!("{}?{query}", shop.postgres.url_as(login))
}

#[tokio::test]
async fn it_follows_over_tls_with_scram_and_keeps_the_password_to_itself() {
    let (logs, shop) = (Logs::capture(), shop_with_tls().await);
    let query = "host=localhost&sslmode=verify-full&sslrootcert=~/root.crt";
    let feed = stock::feed(&url(&shop, APP, query));
    let described = format!("{feed:?}");
    let feed = shop.lead(feed).await;
    assert_eq!(
        shop.evicted_by("DELETE FROM stock WHERE id = 1").await,
        "stock:1"
    );

    shop.run("ALTER ROLE app PASSWORD 'changed'").await;
    shop.run("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'app'")
        .await;
    reports(&shop.caches, "password authentication failed").await;
    let shown = format!("{described} {feed:?} {:?} {}", shop.caches, logs.text());
    assert!(shown.contains("password authentication failed") && !shown.contains("hunter2"));
}

#[tokio::test]
async fn each_way_to_log_in_works_and_each_wrong_one_is_refused() {
    let shop = shop_with_tls().await;
    for (login, query, refusal) in [
        (APP, "", None),
        (APP, "sslmode=require", None),
        (APP, "sslmode=verify-ca&sslrootcert=~/root.crt", None),
        (
            "certified",
            "sslcert=~/client.crt&sslkey=~/client.key",
            None,
        ),
        ("hashed:hunter2", "sslmode=disable", None),
        ("plain:hunter2", "", None),
        ("postgres", "host=~", None),
        (APP, "sslmode=disable", Some("no encryption")),
        (
            APP,
            "sslmode=verify-full&sslrootcert=~/root.crt",
            Some("not valid for name"),
        ),
        (
            APP,
            "sslmode=verify-ca&sslrootcert=~/other.crt",
            Some("UnknownIssuer"),
        ),
        (
            APP,
            "sslmode=require&sslrootcert=~/other.crt",
            Some("UnknownIssuer"),
        ),
        ("app:hunter2", "", Some("password authentication failed")),
        ("app", "", Some("the URL has none")),
    ] {
        let started = stock::feed(&url(&shop, login, query))
            .start(&shop.caches)
            .await;
        match (started, refusal) {
            (Ok(_), None) => {}
            (Err(error), Some(cause)) if error.to_string().contains(cause) => {
                assert!(!error.is_transient() && !format!("{error:?}").contains("hunter2"));
            }
            (other, _) => panic!("{login} with {query}: {other:?}"),
        }
    }
}

#[tokio::test]
async fn required_tls_does_not_fall_back_to_plain_text() {
    let shop = Shop::new("").await;
    let feed = stock::feed(&url(&shop, "postgres", "sslmode=require"));
    let error = feed.start(&shop.caches).await.unwrap_err();
    assert_eq!(error.to_string(), "the server does not offer TLS");
}
