//! A write whose client hangs up while it waits for the database.

use std::io::Write;
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use actix_web::dev::Service;
use actix_web::web;
use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use cache_tests::rig::Gate;
use cache_tests::server::wait_until;
use cache_web::RunToEnd;
use cache_web_tests::Host;
use tokio::runtime::Runtime;

use crate::service::Framework;

on_both! {
    a_write_outlives_its_client_and_a_read_does_not,
    an_abandoned_write_is_dropped_at_the_timeout,
    an_abandoned_write_past_the_limit_is_dropped,
    the_shutdown_refuses_new_writes_and_waits_for_an_abandoned_one,
}

/// Its one handler waits at the gate.
#[derive(Default)]
struct Database {
    gate: Gate,
    began: AtomicUsize,
    /// Handlers that have ended or were dropped.
    left: AtomicUsize,
    committed: AtomicUsize,
    /// Requests that the server has let go of.
    requests_ended: AtomicUsize,
}

struct CountOnDrop<'a>(&'a AtomicUsize);

impl Drop for CountOnDrop<'_> {
    fn drop(&mut self) {
        self.0.fetch_add(1, SeqCst);
    }
}

impl Database {
    async fn update(self: Arc<Self>) -> &'static str {
        let _left = CountOnDrop(&self.left);
        self.began.fetch_add(1, SeqCst);
        self.gate.pass().await;
        self.committed.fetch_add(1, SeqCst);
        "done"
    }

    async fn watch<F: Future>(self: Arc<Self>, request: F) -> F::Output {
        let _ended = CountOnDrop(&self.requests_ended);
        request.await
    }
}

fn serve(framework: Framework, writes: RunToEnd) -> (Host, Arc<Database>) {
    let db = Arc::<Database>::default();
    let (handled, watched) = (db.clone(), db.clone());
    let update = move || handled.clone().update();
    let host = match framework {
        Framework::Axum => {
            let watch =
                move |request: Request, next: Next| watched.clone().watch(next.run(request));
            let router = axum::Router::new().fallback(update);
            Host::axum(router.layer(writes).layer(from_fn(watch)))
        }
        Framework::Actix => Host::actix(move |config| {
            let (resource, watched) = (web::resource("/").to(update.clone()), watched.clone());
            let resource = resource.wrap(writes.clone());
            config.service(resource.wrap_fn(move |it, next| watched.clone().watch(next.call(it))));
        }),
    };
    (host, db)
}

/// Sends a request, resets the connection once its handler runs, and waits until the server has let go.
fn hang_up(host: &Host, db: &Database, method: &str) {
    let earlier = (db.began.load(SeqCst), db.requests_ended.load(SeqCst));
    let mut client = TcpStream::connect(host.address()).unwrap();
    write!(
        client,
        "{method} / HTTP/1.1\r\nhost: shop\r\ncontent-length: 0\r\n\r\n"
    )
    .unwrap();
    wait_until("the handler runs", || db.began.load(SeqCst) > earlier.0);
    rustix::net::sockopt::set_socket_linger(&client, Some(Duration::ZERO)).unwrap();
    drop(client);
    wait_until("the server lets go", || {
        db.requests_ended.load(SeqCst) > earlier.1
    });
}

fn a_write_outlives_its_client_and_a_read_does_not(framework: Framework) {
    let (host, db) = serve(framework, RunToEnd::new());
    hang_up(&host, &db, "GET");
    wait_until("the read is dropped", || db.left.load(SeqCst) == 1);
    hang_up(&host, &db, "PUT");

    db.gate.open();

    wait_until("the write ends", || db.left.load(SeqCst) == 2);
    assert_eq!(db.committed.load(SeqCst), 1);
    assert_eq!(host.send("POST", "/", &[], "").text(), "done");
}

fn an_abandoned_write_is_dropped_at_the_timeout(framework: Framework) {
    let (host, db) = serve(
        framework,
        RunToEnd::new().timeout(Duration::from_millis(50)),
    );
    hang_up(&host, &db, "DELETE");
    wait_until("the write is dropped", || db.left.load(SeqCst) == 1);
    assert_eq!(db.committed.load(SeqCst), 0);
}

fn an_abandoned_write_past_the_limit_is_dropped(framework: Framework) {
    let writes = RunToEnd::new().max_abandoned(2).timeout(Duration::MAX);
    let (host, db) = serve(framework, writes);
    (0..3).for_each(|_| hang_up(&host, &db, "POST"));
    wait_until("one write is dropped", || db.left.load(SeqCst) == 1);

    db.gate.open();

    wait_until("the others end", || db.left.load(SeqCst) == 3);
    assert_eq!(db.committed.load(SeqCst), 2);
}

fn the_shutdown_refuses_new_writes_and_waits_for_an_abandoned_one(framework: Framework) {
    let writes = RunToEnd::new().timeout(Duration::MAX);
    let (host, db) = serve(framework, writes.clone());
    hang_up(&host, &db, "PATCH");

    Runtime::new().unwrap().block_on(async {
        let shutdown = cache_tests::rig::start(async move { writes.shutdown().await }).await;
        assert_eq!(host.send("POST", "/", &[], "").status(), 503);
        assert!(!shutdown.is_finished());
        db.gate.open();
        shutdown.await.unwrap();
    });

    assert_eq!(db.committed.load(SeqCst), 1);
    assert_eq!(host.get("/").text(), "done");
}
