//! URLs, passwords and TLS.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use cache_postgres_tests::server::Port;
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
hostnossl all unencrypted 127.0.0.1/32 trust
";

const ROLES: &str = "
CREATE ROLE app LOGIN SUPERUSER PASSWORD 'hunter2 é@'; CREATE ROLE certified LOGIN SUPERUSER;
CREATE ROLE unencrypted LOGIN SUPERUSER; CREATE ROLE plain LOGIN SUPERUSER PASSWORD 'hunter2';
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
    let query = "host=localhost&sslmode=verify-full&sslrootcert=~/root.crt&channel_binding=require";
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
    let passwords = shop.postgres.folder().join("passwords");
    fs::write(
        &passwords,
        "other:*:*:*:wrong\n*:*:postgres:plain:hunter\\2\n",
    )
    .unwrap();
    fs::set_permissions(&passwords, fs::Permissions::from_mode(0o600)).unwrap();
    for (login, query, refusal) in [
        (APP, "sslmode=allow", None),
        ("unencrypted", "sslmode=prefer", None),
        (APP, "sslmode=require&channel_binding=require", None),
        (
            APP,
            "ssl=true&ssl_max_protocol_version=TLSv1.2&channel_binding=require",
            None,
        ),
        (
            APP,
            "connect_timeout=9&keepalives=1&keepalives_idle=9&keepalives_count=3",
            None,
        ),
        (
            APP,
            "target_session_attrs=read-write&gssencmode=disable&options=-c%20jit%3Don",
            None,
        ),
        (
            APP,
            "host=localhost&hostaddr=127.0.0.1&sslmode=verify-full&sslrootcert=~/root.crt",
            None,
        ),
        ("plain", "passfile=~/passwords", None),
        (
            "plain:hunter2",
            "channel_binding=require",
            Some("channel binding"),
        ),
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
        ("app", "", Some("password missing")),
    ] {
        let started = stock::feed(&url(&shop, login, query))
            .start(&shop.caches)
            .await;
        match (started, refusal) {
            (Ok(feed), None) => drop(feed),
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

#[tokio::test]
async fn of_several_hosts_it_takes_the_primary() {
    let (shop, standby) = (
        Shop::new("").await,
        Postgres::with_files("", &[("standby.signal", "")]),
    );
    let (closed, primary) = (Port::reserve(), shop.postgres.port());
    let others = format!(
        "postgres://postgres@{},127.0.0.1:{}",
        closed.address(),
        standby.port()
    );
    let error = stock::feed(&others).start(&shop.caches).await.unwrap_err();
    assert!(
        error.is_transient() && error.to_string().contains("is a standby"),
        "{error}"
    );

    let _feed = shop
        .lead(stock::feed(&format!("{others},127.0.0.1:{primary}")))
        .await;
    assert_eq!(
        shop.evicted_by("DELETE FROM stock WHERE id = 1").await,
        "stock:1"
    );
}

/// The commands of "Creating Certificates" in PostgreSQL's manual, with quicker keys. Those that are
/// signed without extensions have version 1, before OpenSSL 3.2.
const CERTIFICATES: &str = r"
printf '[ca]\nbasicConstraints=critical,CA:true\n' > extensions
new() { name=$1; subject=$2; shift 2
  openssl req -new -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -keyout $name.key -subj /CN=$subject $@; }
sign() { name=$1; signer=$2; shift 2
  openssl x509 -req -in $name.csr -days 2 -CA $signer.crt -CAkey $signer.key -CAcreateserial -out $name.crt $@; }
new self localhost -x509 -days 2 -sha384 -out self.crt
new root root -x509 -days 2 -out root.crt
new impostor root -x509 -days 2 -out impostor.crt
new middle middle -out middle.csr; sign middle root -extfile extensions -extensions ca
new leaf localhost -out leaf.csr; sign leaf middle
new client certified -out client.csr; sign client root
new forged localhost -out forged.csr; sign forged client
cat middle.crt >> leaf.crt; cat client.crt >> forged.crt";

#[tokio::test]
async fn certificates_from_the_manual_of_postgres_count_as_they_do_for_psql() {
    let folder = tempfile::tempdir().unwrap();
    let mut script = Command::new("sh");
    let made = script
        .args(["-ec", CERTIFICATES])
        .current_dir(&folder)
        .output()
        .unwrap();
    assert!(made.status.success(), "{made:?}");
    let read = |name: &str| fs::read_to_string(folder.path().join(name)).unwrap();
    let full = "host=localhost&sslmode=verify-full&channel_binding=require";
    let old = format!("{full}&ssl_max_protocol_version=TLSv1.2");
    let client = "sslmode=require&sslcert=@/client.crt&sslkey=@/client.key";
    for (server, logins) in [
        (
            "self",
            vec![
                (APP, "sslmode=verify-ca", "self", true),
                (APP, full, "self", true),
                (APP, "sslmode=verify-full", "self", false),
                (APP, "sslmode=verify-ca", "root", false),
            ],
        ),
        (
            "leaf",
            vec![
                (APP, full, "root", true),
                (APP, &old, "root", true),
                ("certified", client, "root", true),
                (APP, "sslmode=verify-full", "root", false),
                (APP, full, "impostor", false),
            ],
        ),
        ("forged", vec![(APP, full, "root", false)]),
    ] {
        let files = [
            ("pg_hba.conf", RULES),
            ("root.crt", &read("root.crt")),
            ("server.crt", &read(&format!("{server}.crt"))),
            ("server.key", &read(&format!("{server}.key"))),
        ];
        let postgres = Postgres::with_files("ssl = on\nssl_ca_file = 'root.crt'", &files);
        let shop = Shop::on(postgres, ROLES).await;
        for (login, query, root, is_accepted) in logins {
            let query = format!("{query}&sslrootcert=@/{root}.crt");
            let url = url(
                &shop,
                login,
                &query.replace('@', folder.path().to_str().unwrap()),
            );
            let psql = shop
                .postgres
                .command("psql")
                .args(["-Xwc", "", &url])
                .output();
            assert_eq!(
                psql.unwrap().status.success(),
                is_accepted,
                "{server}: {query}"
            );
            match stock::feed(&url).start(&shop.caches).await {
                Ok(_) => assert!(is_accepted, "{server}: {query}"),
                Err(error) => {
                    let is_refused = error.to_string().contains("invalid peer certificate");
                    assert!(is_refused && !is_accepted, "{server}: {query}: {error}");
                }
            }
        }
    }
}
