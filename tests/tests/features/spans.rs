//! What a trace shows of a cached call.

use cache_tests::rig::{Failure, Fault, Fleet, eventually};
use cache_tests::run_on;
use tracing::Instrument;

run_on! {
    [memory] l2_calls_and_loads_are_spans_under_the_callers,
    [local] a_background_refresh_is_linked_to_its_caller_and_not_under_it,
}

/// The spans that have closed, each with its ancestors and its fields.
fn closed(fleet: &Fleet) -> Vec<String> {
    let text = fleet.logs.text();
    let lines = text
        .lines()
        .filter(|line| line.contains("cache.") && line.ends_with(": close"));
    let span = |line: &str| {
        Some(
            line.strip_prefix(" INFO ")?
                .split(": ")
                .next()?
                .replace('"', ""),
        )
    };
    lines.filter_map(span).collect()
}

async fn l2_calls_and_loads_are_spans_under_the_callers(fleet: Fleet) {
    let a = fleet.join("").await;
    let calls = async {
        a.read(424_242).await;
        a.read(424_242).await;
        a.tap.fail(Fault::Dead);
        a.read_with(2, async { Err(Failure) }).await.unwrap_err();
        a.update(2, 2).await;
    };
    calls.instrument(tracing::info_span!("request")).await;
    assert_eq!(
        closed(&fleet),
        [
            "request:cache.l2{cache=rows operation=read outcome=miss}",
            "request:cache.l2{cache=rows operation=read outcome=granted}",
            "request:cache.load{cache=rows keys=1 outcome=ok}",
            "request:cache.l2{cache=rows operation=fill outcome=stored}",
            "request:cache.l2{cache=rows operation=read outcome=error}",
            "request:cache.load{cache=rows keys=1 outcome=error}",
            "request:cache.l2{cache=rows operation=write outcome=error}",
        ]
    );
}

async fn a_background_refresh_is_linked_to_its_caller_and_not_under_it(fleet: Fleet) {
    let a = fleet.join("stale_while_revalidate = '1h'").await;
    a.rows().put(&1, 1).await;
    a.caches.invalidate().key("rows", &1).soft().await;
    let rows = a.rows();
    rows.get_or_spawn(&1, async || 2)
        .instrument(tracing::info_span!("request"))
        .await;
    eventually("the refresh ends", async || closed(&fleet).len() == 2).await;
    assert_eq!(
        closed(&fleet)[0],
        "cache.refresh{cache=rows}:cache.load{cache=rows keys=1 outcome=ok}"
    );
    assert_eq!(fleet.logs.count("cache.refresh follows request"), 1);
}
