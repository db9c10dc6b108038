//! `watch`.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};

use cache_core::Secret;
use cache_tests::proxy::Proxy;
use cache_tests::rig::{eventually, seconds};
use serde_json::Value;

use crate::program::Cachectl;
use crate::service::{CONTROL, shop};

/// A running `watch`. Dropping it kills it.
pub(crate) struct Watch {
    child: Child,
    stdout: Receiver<String>,
    stderr: Receiver<String>,
}

impl Watch {
    pub(crate) fn start(cachectl: &Cachectl, options: &str) -> Self {
        let mut command = cachectl.command(&format!("watch {options}"));
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (stdout, stderr) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        let watch = Self {
            child,
            stdout: lines(stdout),
            stderr: lines(stderr),
        };
        watch.wait_until_subscribed();
        watch
    }

    pub(crate) fn wait_until_subscribed(&self) {
        while self.stderr.recv_timeout(seconds(60)).unwrap() != "watching shop" {}
    }

    pub(crate) fn line(&self) -> String {
        self.stdout.recv_timeout(seconds(60)).unwrap()
    }

    #[track_caller]
    pub(crate) fn expect(&self, end: &str) {
        let line = self.line();
        assert!(line.ends_with(end), "{line}");
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn lines(pipe: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, receiver) = channel();
    std::thread::spawn(move || {
        BufReader::new(pipe)
            .lines()
            .try_for_each(|it| sender.send(it.unwrap()))
    });
    receiver
}

#[tokio::test(flavor = "multi_thread")]
async fn each_kind_of_invalidation_is_printed_and_no_value() {
    let (server, service, cachectl) = shop("").await;
    let (text, json) = (
        Watch::start(&cachectl, ""),
        Watch::start(&cachectl, "--json"),
    );
    let invalidate = || service.caches.invalidate();
    service
        .caches
        .cache("names")
        .put(&7, "private".to_owned())
        .await;
    text.expect(" evict key names:7");
    invalidate().tag(&("shelf", 3)).soft().await;
    text.expect(" purge tag shelf:3");
    invalidate().all("products").hold_off(seconds(5)).await;
    text.expect(" evict cache products and hold off for 5s");
    service.caches.clear().await;
    text.expect(" evict namespace");

    let line: Value = serde_json::from_str(&json.line()).unwrap();
    let fields = ["event", "action", "target", "name"].map(|it| line[it].as_str().unwrap());
    assert_eq!(fields, ["invalidation", "evict", "key", "names:7"]);

    let epoch: String = server.command(&["HGET", CONTROL, "epoch"]);
    let message = format!("1 written 1 evict:key:a:\u{1b}[2J {epoch} 5");
    server.run(&["PUBLISH", "shop:0:fleet", &message]);
    text.expect(" evict key a:%1B[2J");
}

#[tokio::test(flavor = "multi_thread")]
async fn it_outlasts_faults_and_says_what_it_missed() {
    let (server, service, _) = shop("").await;
    let proxy = Proxy::start(&server);
    let watch = Watch::start(&Cachectl::at(&proxy.url()), "");
    let evict = |id: u64| service.caches.invalidate().key("products", &id);

    proxy.drop_next_write();
    evict(1).await;
    evict(2).await;
    watch.expect("missed writes: 1");
    watch.expect("products:2");

    proxy.black_hole_subscribers();
    evict(3).await;
    watch.expect("missed writes: 1");
    watch.wait_until_subscribed();

    server.restart();
    watch.wait_until_subscribed();
    assert!(watch.line().contains("new epoch"));
    evict(4).await;
    watch.expect("products:4");
}

#[tokio::test(flavor = "multi_thread")]
async fn it_ends_when_nobody_reads_its_output() {
    let (_server, service, cachectl) = shop("").await;
    let (_, closed) = std::io::pipe().unwrap();
    let mut child = cachectl
        .command("watch")
        .stdout(closed)
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    eventually("it has ended", async || {
        service.caches.invalidate().tag("any").await;
        child.try_wait().unwrap().is_some()
    })
    .await;
    assert!(child.wait().unwrap().success());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_secret_shows_as_the_hash_by_which_its_key_can_be_evicted() {
    let (_server, service, cachectl) = shop("").await;
    let watch = Watch::start(&cachectl, "");
    service
        .caches
        .cache("tokens")
        .put(&Secret("hunter2"), 1)
        .await;
    let line = watch.line();
    let (_, key) = line.rsplit_once(' ').unwrap();
    assert!(
        key.starts_with("tokens:!secret(") && !line.contains("hunter2"),
        "{line}"
    );
    assert_eq!(cachectl.json(&format!("evict {key}"))["had_entry"], true);
}
