//! The page with a keyboard, a screen reader or low vision, in each state of the instance.

use cache_tests::server::Server;
use serde_json::json;

use super::tab::{TOKEN, Tab, assert_has, read};
use crate::monitor::guarded;
use crate::service::{Framework, Service};

#[test]
fn a_refresh_keeps_the_focus_and_announces_nothing() {
    let service = Service::new(Framework::Axum, "", None, guarded);
    read(&service, "prices", [7]);
    let mut page = Tab::open(&service.url("/cache"));
    let focused = "document.activeElement.name || document.activeElement.textContent";
    page.press_tab();
    assert_eq!(page.evaluate(focused), "Explain a key");
    page.press_tab();
    page.press_enter();
    for cache in ["accounts", "prices", "stock"] {
        read(&service, cache, 0..200);
        page.refresh();
        assert_eq!(page.evaluate(focused), "Why reads missed");
    }
    assert_eq!(
        page.evaluate("card('prices').contains(document.activeElement)"),
        true
    );
    assert_has(&page.on_card("prices", "table"), "Estimates");
    assert_eq!(page.evaluate("announced"), json!([]));

    page.evaluate("document.querySelector('#to-explain').focus()");
    page.press_enter();
    for text in ["7", TOKEN] {
        page.press_tab();
        page.type_text(text);
    }
    page.press_enter();
    assert_has(&page.answer(), "7 in prices");
    assert_has(
        page.evaluate("announced.splice(0).at(-1)")
            .as_str()
            .unwrap(),
        "7 in prices, at",
    );
    read(&service, "users", [1]);
    page.refresh();
    assert_eq!(page.evaluate(focused), "authorization");
    assert_eq!(page.evaluate("announced"), json!([]));
}

#[test]
fn each_outage_is_explained_announced_once_and_legible() {
    let redis = Server::start();
    let service = Service::new(
        Framework::Axum,
        "[caches.off]\nbypass = true",
        Some(&redis),
        guarded,
    );
    read(&service, "prices", [7, 7]);
    read(&service, "off", [7]);
    let mut page = Tab::open(&service.url("/cache"));
    page.evaluate("document.querySelectorAll('details').forEach((it) => (it.open = true))");
    page.look_up("prices", "7");
    assert_legible(&mut page);
    page.submit("7", "Bearer wrong");
    page.answer();

    redis.kill();
    page.wait_for_state("Redis is down");
    assert_eq!(page.text("title"), "⚠ Redis is down · Caches");
    assert_has(&page.seen("#meaning"), "Calls are still answered");
    assert_has(
        &page.seen("#meaning"),
        "refusing this instance: the log has the cause",
    );
    assert_eq!(page.on_card("prices", ".title"), "prices");
    assert_legible(&mut page);
    assert_announced_once(&mut page, "Redis is down");

    drop(service);
    page.wait_for_state("unreachable");
    assert_has(&page.seen("#meaning"), "The figures are old, from ");
    assert_has(&page.on_card("prices", ".title"), "prices old, from ");
    assert!(!page.seen("#totals").contains("now"));
    assert_legible(&mut page);
    assert_announced_once(&mut page, "unreachable");
}

fn assert_announced_once(page: &mut Tab, state: &str) {
    page.refresh();
    let count = format!(
        "announced.filter((it) => it.startsWith({})).length",
        json!(state)
    );
    assert_eq!(page.evaluate(&count), 1, "{}", page.evaluate("announced"));
}

fn assert_legible(page: &mut Tab) {
    for scheme in ["light", "dark"] {
        page.prefer(scheme);
        assert_eq!(page.evaluate("contrasts().length > 100"), true);
        let faint = page.evaluate("contrasts().filter(([, contrast]) => contrast < 4.5)");
        assert_eq!(faint, json!([]), "{scheme}");
    }
}
