//! What each kind of change evicts.

use std::io::Write;
use std::process::Stdio;

use cache_core::declare_cache;
use cache_postgres::Change;
use cache_postgres_tests::server::Server;
use cache_postgres_tests::{Postgres, peak_memory, stock};
use cache_tests::rig::{Logs, eventually, seconds};

use crate::process::Process;
use crate::shop::{EVERYTHING, Shop, reports};

#[tokio::test]
async fn each_committed_change_evicts_its_rows_and_no_other() {
    let shop = Shop::new(
        "CREATE TABLE orders (id int PRIMARY KEY, item int8 REFERENCES stock ON DELETE CASCADE);
         INSERT INTO orders VALUES (1, 5), (2, 5), (3, 6);
         CREATE TABLE unfollowed (id int)",
    )
    .await;
    let feed = shop
        .stock_feed()
        .table("public.orders", ["id"], |(id,): (u64,), invalidate| {
            invalidate.key("orders", &id)
        });
    let _feed = shop.lead(feed).await;
    for (sql, evicted) in [
        ("INSERT INTO stock VALUES (10)", "stock:10"),
        ("UPDATE stock SET version = 1 WHERE id = 1", "stock:1"),
        ("UPDATE stock SET id = 12 WHERE id = 2", "stock:2 stock:12"),
        (
            "DELETE FROM stock WHERE id = 5",
            "stock:5 orders:1 orders:2",
        ),
        (
            "BEGIN; DELETE FROM stock; ROLLBACK; INSERT INTO unfollowed VALUES (1)",
            "",
        ),
        (
            "BEGIN; SAVEPOINT a; DELETE FROM stock WHERE id = 3; ROLLBACK TO a;
             SAVEPOINT b; DELETE FROM stock WHERE id = 4; COMMIT",
            "stock:4",
        ),
        (
            "SELECT pg_logical_emit_message(true, 'another program', 'clear 1')",
            "",
        ),
        ("TRUNCATE orders", EVERYTHING),
    ] {
        assert_eq!(shop.evicted_by(sql).await, evicted, "{sql}");
    }

    shop.fill().await;
    let mut psql = shop.postgres.command("psql");
    psql.args(["-Xqc", "COPY stock (id) FROM STDIN"])
        .stdin(Stdio::piped());
    let mut psql = psql.spawn().unwrap();
    psql.stdin.take().unwrap().write_all(b"13\n14\n").unwrap();
    assert!(psql.wait().unwrap().success());
    shop.caught_up().await;
    assert_eq!(shop.evicted().await, "stock:13 stock:14");
}

#[tokio::test]
async fn an_insert_ends_a_negative_entry_on_another_instance() {
    let shop = Shop::new("").await;
    let _feed = shop.lead(shop.stock_feed()).await;
    let other = shop.another_instance().await;
    let read = async || stock::version(&other, &shop.db, 77).await.unwrap();
    assert_eq!((read().await, read().await), (None, None));
    assert_eq!(other.stats().cache("stock").unwrap().negative_hits, 1);
    shop.run("INSERT INTO stock VALUES (77, 3)").await;
    eventually("the row shows", async || read().await == Some(3)).await;
}

#[tokio::test]
async fn a_commit_is_evicted_only_once_other_connections_can_see_it() {
    let config = "synchronous_standby_names = 'absent'\nsynchronous_commit = local";
    let shop = Shop::on(Postgres::start(config), "").await;
    let _feed = shop.lead(shop.stock_feed()).await;
    assert_eq!(shop.version(1).await, Some(0));
    // The commit is in the log, and then waits for a standby that never answers.
    let writer = shop.postgres.connect().await;
    let update = "SET synchronous_commit = on; UPDATE stock SET version = 1 WHERE id = 1";
    let write = tokio::spawn(async move { writer.batch_execute(update).await.unwrap() });
    let waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    shop.until(&format!("SELECT count(*) = 1 {waiting}")).await;
    let cache = shop.caches.cache::<i64>("stock");
    eventually("the feed has had its chance to evict", async || {
        stock::health(&shop.caches).lag() > seconds(2) || cache.get(&1).await.is_none()
    })
    .await;
    assert_eq!(shop.version(1).await, Some(0));

    shop.run(&format!("SELECT pg_cancel_backend(pid) {waiting}"))
        .await;
    write.await.unwrap();
    shop.caught_up().await;
    assert_eq!(shop.version(1).await, Some(1));
}

#[declare_cache(name = "listings", tags = [("shelf", shelf)])]
const LISTINGS: fn(shelf: &str) -> u8;

#[tokio::test]
async fn a_row_that_moves_evicts_both_tags_even_if_they_are_stored_out_of_line() {
    let shop = Shop::new(
        "ALTER TABLE stock REPLICA IDENTITY FULL, ALTER note SET STORAGE EXTERNAL;
         UPDATE stock SET note = repeat('a', 5000) WHERE id = 1",
    )
    .await;
    let feed = shop
        .feed()
        .table("stock", ["note"], |shelf: Option<String>, invalidate| {
            invalidate.tag(&("shelf", &shelf.unwrap()[..1]))
        });
    let _feed = shop.lead(feed.covers("stock", LISTINGS)).await;
    let listings = shop.caches.declared::<u8, _>(LISTINGS);
    for (sql, expected) in [
        ("UPDATE stock SET version = 1 WHERE id = 1", "bc"),
        ("UPDATE stock SET note = 'b' WHERE id = 1", "c"),
        ("TRUNCATE stock", ""),
    ] {
        for shelf in ["a", "b", "c"] {
            listings.put(shelf, 1).await;
        }
        shop.run(sql).await;
        shop.caught_up().await;
        let mut left = String::new();
        for shelf in ["a", "b", "c"] {
            left.extend(listings.get(shelf).await.map(|_| shelf));
        }
        assert_eq!(left, expected, "{sql}");
    }
}

#[tokio::test]
async fn partitions_count_as_their_table() {
    let shop = Shop::new(
        "CREATE TABLE orders (note text, id int PRIMARY KEY) PARTITION BY RANGE (id);
         CREATE TABLE low PARTITION OF orders FOR VALUES FROM (0) TO (5);
         CREATE TABLE high (id int NOT NULL, note text);
         ALTER TABLE orders ATTACH PARTITION high FOR VALUES FROM (5) TO (10)",
    )
    .await;
    let feed = shop
        .feed()
        .table("orders", ["id"], |id: i32, it| it.key("orders", &id));
    let _feed = shop.lead(feed.covers("orders", "orders")).await;
    for (sql, evicted) in [
        (
            "INSERT INTO orders VALUES ('', 1), ('', 6)",
            "orders:1 orders:6",
        ),
        ("UPDATE orders SET id = 7 WHERE id = 1", "orders:1 orders:7"),
        ("DELETE FROM high WHERE id = 6", "orders:6"),
    ] {
        assert_eq!(shop.evicted_by(sql).await, evicted, "{sql}");
    }
    for sql in [
        "CREATE TABLE top PARTITION OF orders FOR VALUES FROM (10) TO (20);
         INSERT INTO orders VALUES ('', 11)",
        "DROP TABLE low",
        "ALTER TABLE orders DETACH PARTITION top; UPDATE top SET note = 'not published';
         ALTER TABLE orders ATTACH PARTITION top FOR VALUES FROM (10) TO (20)",
    ] {
        shop.is_cleared_by(sql).await;
    }
    assert_eq!(
        shop.evicted_by("DELETE FROM orders").await,
        "orders:7 orders:11"
    );
    shop.is_cleared_by("TRUNCATE high").await;
}

#[tokio::test]
async fn a_row_that_tells_nothing_clears_the_namespace() {
    let logs = Logs::capture();
    let shop = Shop::new(
        "CREATE TABLE orders (id int PRIMARY KEY);
         ALTER TABLE stock ADD code serial; CREATE UNIQUE INDEX code ON stock (code)",
    )
    .await;
    let feed = shop
        .stock_feed()
        .table("orders", ["id"], |id: u32, invalidate| {
            assert_ne!(id, 13, "a bug in the user's closure");
            invalidate.key("orders", &id)
        });
    let _feed = shop.lead(feed).await;
    let clears = stock::health(&shop.caches).clears();
    for sql in [
        "INSERT INTO orders VALUES (-31337)",
        "INSERT INTO orders VALUES (13)",
        "ALTER TABLE stock REPLICA IDENTITY USING INDEX code; UPDATE stock SET id = 12 WHERE id = 2",
    ] {
        assert_eq!(shop.evicted_by(sql).await, EVERYTHING, "{sql}");
    }
    assert_eq!(stock::health(&shop.caches).clears(), clears + 3);
    shop.run("ALTER TABLE orders RENAME id TO number").await;
    reports(&shop.caches, r#"public.orders has no column "id""#).await;
    shop.is_cleared_by("INSERT INTO orders VALUES (1)").await;
    assert!(logs.count(r#"clears the namespace: in the table "orders", a value does not fit"#) > 0);
    assert_eq!(logs.count("31337"), 0);
}

#[tokio::test]
async fn a_closure_can_see_the_operation_and_both_rows() {
    let shop = Shop::new("ALTER TABLE stock REPLICA IDENTITY FULL").await;
    let (list, columns) = (0, ["id", "version"]);
    let feed =
        shop.feed().changes(
            "stock",
            columns,
            move |change: Change<(i64, i64)>, it| match change {
                Change::Update { old, new } if old == new => it.key("stock", &new.0),
                Change::Update { old, new } => it.key("orders", &old.1).key("other", &new.1),
                Change::Insert((id, _)) => it.key("stock", &id).key("orders", &list),
                Change::Delete((id, _)) => it.key("stock", &id).key("other", &list),
            },
        );
    let _feed = shop.lead(feed).await;
    for (sql, evicted) in [
        ("UPDATE stock SET note = 'a' WHERE id = 1", "stock:1"),
        (
            "UPDATE stock SET version = 4 WHERE id = 1",
            "orders:0 other:4",
        ),
        ("INSERT INTO stock VALUES (11)", "stock:11 orders:0"),
        ("DELETE FROM stock WHERE id = 2", "stock:2 other:0"),
    ] {
        assert_eq!(shop.evicted_by(sql).await, evicted, "{sql}");
    }
}

#[tokio::test]
async fn a_partition_without_its_tables_identity_stops_no_instance_and_its_clears_are_spaced() {
    let shop = Shop::new(
        "CREATE TABLE orders (id int PRIMARY KEY, shelf int NOT NULL) PARTITION BY RANGE (id);
         ALTER TABLE orders REPLICA IDENTITY FULL",
    )
    .await;
    let feed = || {
        shop.feed().table("orders", ["shelf"], |shelf: i32, it| {
            it.key("orders", &shelf)
        })
    };
    let _leader = shop.lead(feed()).await;
    shop.is_cleared_by(
        "CREATE TABLE rest PARTITION OF orders DEFAULT; INSERT INTO orders VALUES (1, 1)",
    )
    .await;
    let other = shop.another_instance().await;
    let _other = feed().start(&other).await.unwrap();
    let sql = "ALTER TABLE public.rest REPLICA IDENTITY FULL;";
    reports(&other, sql).await;

    let (clears, began) = (
        stock::health(&shop.caches).clears(),
        std::time::Instant::now(),
    );
    for _ in 0..100 {
        shop.run("UPDATE orders SET shelf = 1").await;
        tokio::time::sleep(cache_tests::rig::millis(10)).await;
    }
    assert_eq!(
        shop.evicted_by("UPDATE orders SET shelf = 2").await,
        EVERYTHING
    );
    let clears = stock::health(&shop.caches).clears() - clears;
    assert!(clears <= began.elapsed().as_secs() + 1, "{clears} clears");

    shop.run(sql).await;
    assert_eq!(
        shop.evicted_by("UPDATE orders SET shelf = 3").await,
        "orders:2 orders:3"
    );
}

#[tokio::test]
async fn a_large_transaction_takes_bounded_memory() {
    let (shop, redis) = (Shop::new("").await, Server::start());
    let mut instance = Process::instance(&shop.postgres.url(), &redis.url(), 12).await;
    let before = peak_memory(instance.id());
    // 200 MB in the stream, though far less on disk.
    shop.run("INSERT INTO stock SELECT generate_series(2009, 10, -1), 7, repeat('x', 100000)")
        .await;
    eventually("the last row shows", async || {
        instance.ask().await.1[10] == Some(7)
    })
    .await;
    let grown = peak_memory(instance.id()) - before;
    assert!(grown < 50 << 20, "it grew by {grown} bytes");
}

#[tokio::test]
async fn a_bulk_load_clears_its_covered_cache_once_and_still_evicts_what_is_not_covered() {
    let shop = Shop::new("").await;
    let feed = shop.feed().table("stock", ["id"], |id: i64, it| match id {
        150_000 => it.key("stock", &id).key("orders", &3).tag(&("shelf", "a")),
        _ => it.key("stock", &id),
    });
    let _feed = shop.lead(feed.covers("stock", "stock")).await;
    let (clears, listings) = (
        stock::health(&shop.caches).clears(),
        shop.caches.declared::<u8, _>(LISTINGS),
    );
    listings.put("a", 1).await;
    listings.put("b", 1).await;
    let load = "INSERT INTO stock SELECT generate_series(100, 150000)";
    assert_eq!(shop.evicted_by(load).await, "stock:* orders:3");
    assert_eq!(
        (listings.get("a").await, listings.get("b").await),
        (None, Some(1))
    );
    assert_eq!(stock::health(&shop.caches).clears(), clears + 1);
    assert!(shop.caches.stats().cache("stock").unwrap().evicts < 102_000);
    assert_eq!(
        shop.evicted_by("DELETE FROM stock WHERE id = 1").await,
        "stock:1"
    );

    assert_eq!(shop.evicted_by("TRUNCATE stock").await, EVERYTHING);
    assert_eq!(listings.get("b").await, None);
}
