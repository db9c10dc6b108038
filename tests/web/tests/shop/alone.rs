//! Each program by itself, on `MemoryStore`.

use cache_tests::server::wait_until;
use sqlx::SqlitePool;
use sqlx::sqlite::SqliteConnectOptions;
use tempfile::TempDir;

use crate::front::{ACTIX, AXUM, Front, command};

/// Also checks that the program then stops cleanly.
fn on_each(test: impl Fn(&Front)) {
    for program in [AXUM, ACTIX] {
        let data = TempDir::new().unwrap();
        let mut shop = Front::start(command(program, &data));
        test(&shop);
        assert!(shop.process.terminate().success(), "{}", shop.process.log());
        assert!(shop.process.log().contains("products"));
    }
}

#[test]
fn the_first_products_are_warm_once_it_is_ready() {
    on_each(|shop| {
        assert!(shop.product(50).header("cache-status").contains("; hit;"));
        assert!(shop.product(51).header("cache-status").contains("fwd=miss"));
    });
}

#[test]
fn the_endpoints_for_operators_are_only_on_the_internal_port() {
    on_each(|shop| {
        for path in ["/metrics", "/cache", "/cache/health", "/cache/stats"] {
            assert_eq!(shop.get(path).status(), 404, "{path}");
            assert_eq!(shop.internal.get(path).status(), 200, "{path}");
        }
        assert_eq!(shop.send("POST", "/cache/explain", &[], "").status(), 404);
        assert_eq!(shop.internal.get("/shops/acme/products/1").status(), 404);
        // The shop prints the address that it has bound, so this shows that it is loopback.
        assert!(shop.process.log().contains(&shop.internal.url("/cache")));
    });
}

#[test]
fn a_shutdown_flushes_the_views_to_the_database() {
    let data = TempDir::new().unwrap();
    for (program, before) in [(AXUM, 0), (ACTIX, 2), (AXUM, 4)] {
        let mut shop = Front::start(command(program, &data));
        assert_eq!(shop.views(7), before);
        assert!(shop.view(7) && shop.view(7));
        assert_eq!(
            shop.send("POST", "/shops/acme/products/5000/views", &[], "")
                .status(),
            404
        );
        assert!(shop.process.terminate().success(), "{}", shop.process.log());
    }
}

#[tokio::test]
async fn the_sink_logs_why_it_fails() {
    let data = TempDir::new().unwrap();
    let shop = Front::start(command(AXUM, &data));
    let file = SqliteConnectOptions::new().filename(data.path().join("shop.db"));
    let db = SqlitePool::connect_with(file).await.unwrap();
    sqlx::query("DROP TABLE views").execute(&db).await.unwrap();
    assert!(shop.view(7));
    wait_until("the log has the cause", || {
        shop.process.log().contains("no such table: views")
    });
}

#[test]
fn each_tenant_and_language_has_its_own_answer() {
    on_each(|shop| {
        let odd = "fr;q=NaN,de;q=0.5,x;q=1,".repeat(20);
        for (language, name) in [
            ("de-CH, en;q=0.8", "Wasserkocher 1"),
            ("de;q=0.1, en;q=0.8", "Kettle 1"),
            ("fr, de;q=0", "Kettle 1"),
            (&odd, "Wasserkocher 1"),
        ] {
            let answer = shop.get_with("/shops/acme/products/1", &[("accept-language", language)]);
            assert_eq!(answer.json()["name"], name, "{language}");
            assert_eq!(answer.header("vary"), "accept-language");
            assert!(answer.header("cache-control").starts_with("public"));
        }
        let token = [("authorization", "Bearer trade-customer")];
        let trade = shop.get_with("/shops/trade/products/1", &token);
        assert_eq!((&trade.json()["cents"], shop.cents(1)), (&701.into(), 1001));
        assert!(trade.header("cache-control").starts_with("private"));
        assert_eq!(shop.get("/shops/acme/shelves/2?page=1").json()[0]["id"], 82);
    });
}

#[test]
fn a_cached_answer_still_needs_the_right_token() {
    on_each(|shop| {
        for path in ["/shops/trade/products/1", "/shops/trade/shelves/1"] {
            let status = |token| shop.get_with(path, &[("authorization", token)]).status();
            assert_eq!(status("Bearer trade-clerk"), 200);
            assert_eq!(
                ["Bearer acme-clerk", "Bearer", "Bearer x"].map(status),
                [403; 3]
            );
            assert_eq!(shop.get(path).status(), 403);
        }
        assert_eq!(shop.reprice("trade-clerk", &[(1, 5)]), 403);
        let explain = |token| {
            let subject = r#"{"cache":"products","key":"acme:1:#en"}"#;
            shop.internal.send(
                "POST",
                "/cache/explain",
                &[("authorization", token)],
                subject,
            )
        };
        assert_eq!(explain("Bearer acme-clerk").status(), 403);
        assert_eq!(
            explain("Bearer operator").json()["l2"]["tags"][0],
            "product:acme:1"
        );
    });
}

#[test]
fn a_price_update_applies_whole_or_not_at_all() {
    on_each(|shop| {
        assert_eq!(shop.reprice("acme-clerk", &[(1, 5), (9999, 5)]), 404);
        assert_eq!(shop.cents(1), 1001);
        assert_eq!(shop.reprice("acme-clerk", &[(1, 5), (2, 6)]), 204);
        assert_eq!([shop.cents(1), shop.cents(2)], [5, 6]);
    });
}

#[test]
fn a_bad_request_is_the_clients_error() {
    on_each(|shop| {
        for path in [
            "/shops/nobody/products/1",
            "/shops/%7Ba:b%7D'/products/1",
            "/shops/acme/products/9999",
            "/shops/acme/products/-1",
            "/shops/acme/shelves/1?page=last",
        ] {
            assert_eq!(shop.get(path).status() / 100, 4, "{path}");
        }
        assert_eq!(
            shop.get("/shops/acme/shelves/1?page=4294967295").text(),
            "[]"
        );
        assert_eq!(shop.reprice("acme-clerk", &[(1, u64::MAX)]) / 100, 4);
    });
}

#[test]
fn a_bad_environment_is_named() {
    let data = TempDir::new().unwrap();
    for (name, value, complaint) in [
        ("PORT", "http", "PORT must be"),
        ("INTERNAL_PORT", "65536", "INTERNAL_PORT must be"),
        ("INTERNAL_IP", "localhost:4000", "INTERNAL_IP must be"),
        ("REDIS_URL", "nonsense", "REDIS_URL"),
        ("CACHE_CONFIG", "missing.toml", "missing.toml"),
        ("DATABASE", "missing/shop.db", "missing/shop.db"),
    ] {
        let mut command = command(AXUM, &data);
        command.env("PORT", "0").env("INTERNAL_PORT", "0");
        let output = command.env(name, value).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && said.contains(complaint),
            "{said}"
        );
    }
}
