//! Wrong names, misplaced passwords, odd data and closed pipes.

use cache_tests::server::Server;
use serde_json::json;

use crate::program::{Cachectl, Run};
use crate::service::shop;

const COMMANDS: [&str; 9] = [
    "caches",
    "explain products 7",
    "evict products 7 --force",
    "evict-tag shelf:7",
    "clear products --yes --force",
    "watch",
    "dead-letters list products",
    "dead-letters replay products",
    "dead-letters discard products --all --yes",
];

fn changes(server: &Server) -> Option<String> {
    server.info("rdb_changes_since_last_save")
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unknown_namespace_or_cache_lists_the_known_ones_and_changes_nothing() {
    let (server, service, cachectl) = shop("").await;
    service.read(7, "row").await;
    service.caches.cache("prices").put(&1, 1).await;
    service.caches.shutdown().await;
    server.run(&["HSET", "blog:{blog}:control", "count", "0"]);
    let before = changes(&server);

    for command in COMMANDS {
        let error = cachectl.fails(
            &format!("{command} --namespace shpo"),
            3,
            "It has: blog, shop",
        );
        assert_eq!(error["error"], "unknown_namespace");
        assert_eq!(error["known"], json!(["blog", "shop"]));
    }
    for command in [
        "explain prodcts 7",
        "evict prodcts 7",
        "clear prodcts --yes",
        "dead-letters list prodcts",
        "dead-letters replay prodcts",
        "dead-letters discard prodcts 7 --yes",
    ] {
        let error = cachectl.fails(command, 3, "It has: prices, products");
        assert_eq!(error["error"], "unknown_cache");
    }
    cachectl.fails("evict products {shop}", 2, "percent-encoded");
    for pattern in [
        "evict products acme:*",
        "evict products:* --force",
        "evict-tag shelf:?",
        "explain products acme:[78]",
    ] {
        cachectl.fails(
            pattern,
            2,
            "there are no patterns: use `evict-tag` or `clear`",
        );
    }
    assert_eq!(changes(&server), before);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cache_whose_entries_have_expired_is_still_known() {
    let (server, service, cachectl) = shop("").await;
    service.warm(7, "old").await;
    server.run(&["PEXPIRE", "shop:products:acme:7", "0"]);
    assert_eq!(cachectl.json("evict products acme:7")["had_entry"], false);
    service.warm(7, "new").await;
}

#[test]
fn no_password_is_printed() {
    let server = Server::with_config("requirepass right");
    let url = format!("redis://:hunter2@{}", server.address());
    let cachectl = Cachectl::at(&url);
    for (args, code) in [
        ("--help", 0),
        ("evict --help", 0),
        ("caches", 1),
        ("caches --json", 1),
        ("URL caches", 2),
        ("caches URL", 2),
        ("caches --url=URL", 2),
        ("caches --json=URL", 2),
        ("caches -ahunter2", 2),
        ("caches --redis URL/x", 2),
        ("caches --redis hunter2", 2),
        ("caches --map-address URL", 2),
        ("caches --ca-certificates URL", 2),
        ("caches --password right --namespace URL", 3),
        ("dead-letters list views --limit URL", 2),
        ("help URL", 2),
    ] {
        let mut command = cachectl.command(&args.replace("URL", &url));
        let run = Run::from(
            command
                .env("CACHECTL_PASSWORD", "hunter2")
                .output()
                .unwrap(),
        );
        assert_eq!(run.code, code, "{args}: {run:?}");
        assert!(!format!("{run:?}").contains("hunter2"), "{args}: {run:?}");
    }
    cachectl.fails("caches", 1, "refused the user name or password");
    assert!(
        cachectl
            .run("evict products 7 --forse")
            .stderr
            .contains("'--force'")
    );
    Cachectl::at("").fails("caches", 2, "--redis or REDIS_URL");
}

#[tokio::test(flavor = "multi_thread")]
async fn names_in_redis_cannot_send_escapes_to_the_terminal() {
    let (server, _service, cachectl) = shop("").await;
    let name = "\u{1b}[2J\u{9b}\n\u{202e}";
    server.run(&["SET", &format!("shop:{{shop}}:cache:{name}"), ""]);
    server.run(&["HSET", &format!("{name}:{{{name}}}:control"), "count", "0"]);
    for args in ["caches", "explain products 7", "caches --namespace shpo"] {
        for format in ["", "--json"] {
            let run = cachectl.run(&format!("{args} {format}"));
            let all = run.stdout + &run.stderr;
            assert!(all.contains("%1B[2J%C2%9B%0A%E2%80%AE"), "{all:?}");
            assert!(all.is_ascii() && !all.contains('\u{1b}'), "{all:?}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_closed_pipe_leaves_the_exit_code_as_it_was() {
    let (_server, service, cachectl) = shop("").await;
    service.read(7, "row").await;
    for (args, code) in [
        ("caches", 0),
        ("--help", 0),
        ("evict products acme:7", 0),
        ("explain x 7 --json", 3),
    ] {
        let (_, closed) = std::io::pipe().unwrap();
        let mut command = cachectl.command(args);
        command.stdout(closed.try_clone().unwrap()).stderr(closed);
        assert_eq!(command.status().unwrap().code(), Some(code), "{args}");
    }
}
