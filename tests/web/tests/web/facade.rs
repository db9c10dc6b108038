//! The bridge to the `metrics` crate, with real exporters: Prometheus on 0.25, and StatsD on 0.24.

use std::net::UdpSocket;
use std::time::Duration;

use cache_core::CacheManager;
use cache_tests::rig::eventually;
use cache_web_tests::Scrape;
use metrics_exporter_prometheus::PrometheusBuilder;
use metrics_exporter_statsd::StatsdBuilder;

async fn read(caches: &CacheManager, times: usize) {
    let prices = caches.cache::<u8>("prices");
    for _ in 0..times {
        assert_eq!(prices.get_or_load(&1, || async { 5 }).await, 5);
    }
}

#[tokio::test]
async fn a_recorder_is_given_the_same_series_as_the_text_has() {
    assert_same_series_as_the_text(PrometheusBuilder::new()).await;
}

#[tokio::test]
async fn the_exporters_recommended_naming_changes_no_name() {
    assert_same_series_as_the_text(PrometheusBuilder::new().with_recommended_naming(true)).await;
}

async fn assert_same_series_as_the_text(exporter: PrometheusBuilder) {
    let recorder = exporter.build_recorder();
    let _current = metrics::set_default_local_recorder(&recorder);
    let caches = CacheManager::builder().build().await.unwrap();
    for _ in 0..2 {
        read(&caches, 3).await;
        caches.record_metrics();
    }
    let scrape = Scrape::parse(&recorder.handle().render());
    assert_eq!(scrape.count("cache_requests_total"), 6);
    assert_eq!(scrape.count("cache_load_duration_seconds_count{"), 1);
    assert_eq!(scrape, Scrape::parse(&caches.prometheus_text()));
}

#[tokio::test(start_paused = true)]
async fn a_recorder_that_comes_late_learns_all_that_happened_before() {
    let caches = CacheManager::builder().build().await.unwrap();
    let bridge = tokio::spawn(caches.record_metrics_every(Duration::from_secs(1)));
    read(&caches, 3).await;
    tokio::time::sleep(Duration::from_secs(5)).await;

    let recorder = PrometheusBuilder::new().build_recorder();
    let _current = metrics::set_default_local_recorder(&recorder);
    eventually("it records", async || {
        !recorder.handle().render().is_empty()
    })
    .await;
    let scrape = || Scrape::parse(&recorder.handle().render());
    assert_eq!(scrape().count("cache_requests_total"), 3);

    caches.shutdown().await;
    bridge.await.unwrap();
    assert_eq!(scrape().count(r#"cache_state{state="closed"}"#), 1);
}

#[tokio::test]
async fn statsd_is_sent_each_count_once() {
    let daemon = UdpSocket::bind("127.0.0.1:0").unwrap();
    daemon
        .set_read_timeout(Some(Duration::from_secs(30)))
        .unwrap();
    let exporter = StatsdBuilder::from("127.0.0.1", daemon.local_addr().unwrap().port());
    let recorder = exporter.with_buffer_size(4096).build(None).unwrap();
    let caches = CacheManager::builder().build().await.unwrap();
    metrics_0_24::with_local_recorder(&recorder, || caches.record_metrics());
    for times in [3, 5] {
        read(&caches, times).await;
        metrics_0_24::with_local_recorder(&recorder, || caches.record_metrics());
    }
    // It sends what is left in its buffer.
    drop(recorder);

    let (mut hits, mut packet) = (Vec::new(), [0; 8192]);
    while hits.len() < 2 {
        let length = daemon.recv(&mut packet).unwrap();
        let lines = str::from_utf8(&packet[..length]).unwrap().lines();
        let counts = lines.filter_map(|it| {
            it.strip_prefix("cache_requests_total:")?
                .strip_suffix("|c|#cache:prices,outcome:hit,level:l1")
        });
        hits.extend(counts.map(str::to_owned));
    }
    assert_eq!(hits, ["2", "5"]);
}
