//! The inspection page as an operator handles it, with the additions of `tab.js`.

use std::ops::{Deref, DerefMut, Range};

use cache_web_tests::Browser;
use serde_json::json;

use crate::service::Service;

pub(super) const TOKEN: &str = "Bearer secret";

pub(super) struct Tab(Browser);

impl Tab {
    pub(super) fn open(url: &str) -> Self {
        let mut tab = Self(Browser::open(url));
        tab.prepare();
        tab
    }

    pub(super) fn reload(&mut self) {
        self.0.reload();
        self.prepare();
    }

    fn prepare(&mut self) {
        self.wait_for("document.querySelector('#state').textContent != 'connecting'");
        self.evaluate(include_str!("tab.js"));
    }

    /// Waits until the page shows the stats as of this call or later.
    pub(super) fn refresh(&mut self) {
        // The page makes a request only after it has shown the answer to the one before.
        let asked = self.evaluate("asked.stats");
        self.wait_for(&format!("asked.stats >= {asked} + 2"));
    }

    pub(super) fn wait_for_state(&mut self, state: &str) {
        let state = json!(state);
        self.wait_for(&format!(
            "document.querySelector('#state').textContent == {state}"
        ));
    }

    /// The text of an element as it is rendered, with single spaces. It is `""` for a hidden one.
    pub(super) fn seen(&mut self, selector: &str) -> String {
        self.seen_in("document", selector)
    }

    /// The same for an element in the card of `cache`.
    pub(super) fn on_card(&mut self, cache: &str, selector: &str) -> String {
        self.seen_in(&format!("card({})", json!(cache)), selector)
    }

    pub(super) fn figure(&mut self, cache: &str, name: &str) -> String {
        self.on_card(cache, &format!("[data-show={name}]"))
    }

    fn seen_in(&mut self, root: &str, selector: &str) -> String {
        let element = format!("{root}.querySelector({})", json!(selector));
        let text = format!("{element}.checkVisibility() ? {element}.innerText : ''");
        let text = self.evaluate(&text);
        let words: Vec<_> = text.as_str().unwrap().split_whitespace().collect();
        words.join(" ")
    }

    pub(super) fn choose(&mut self, cache: &str) {
        self.evaluate(&format!(
            "document.forms[0].cache.value = {};
            document.forms[0].cache.dispatchEvent(new Event('change'))",
            json!(cache)
        ));
    }

    /// Chooses a cache that is not in the list.
    pub(super) fn name_cache(&mut self, cache: &str) {
        self.choose("");
        self.evaluate(&format!("document.forms[0].other.value = {}", json!(cache)));
    }

    /// Sends the form, and does not wait for the answer.
    pub(super) fn submit(&mut self, key: &str, token: &str) {
        let (key, token) = (json!(key), json!(token));
        self.evaluate(&format!(
            "document.forms[0].key.value = {key};
            document.forms[0].authorization.value = {token};
            document.forms[0].requestSubmit()"
        ));
    }

    /// The text of the answer.
    pub(super) fn answer(&mut self) -> String {
        self.wait_for("document.querySelector('#answer').ariaBusy == 'false'");
        self.seen("#answer")
    }

    pub(super) fn look_up(&mut self, cache: &str, key: &str) -> String {
        self.choose(cache);
        self.submit(key, TOKEN);
        self.answer()
    }
}

impl Deref for Tab {
    type Target = Browser;

    fn deref(&self) -> &Browser {
        &self.0
    }
}

impl DerefMut for Tab {
    fn deref_mut(&mut self) -> &mut Browser {
        &mut self.0
    }
}

/// Reads each of `keys` from `cache`, and loads those that miss.
pub(super) fn read<K: serde::Serialize>(
    service: &Service,
    cache: &str,
    keys: impl IntoIterator<Item = K>,
) {
    let cache = service.items.caches.cache::<u8>(cache);
    for key in keys {
        service
            .runtime
            .block_on(cache.get_or_load(&key, || async { 1 }));
    }
}

/// Reads `key` from the cache `outer`, whose load reads each of `inputs` from the cache `inner`.
pub(super) fn read_nested(
    service: &Service,
    (outer, key): (&str, u8),
    (inner, inputs): (&str, Range<u8>),
) {
    let [outer, inner] = [outer, inner].map(|it| service.items.caches.cache::<u8>(it));
    service.runtime.block_on(outer.get_or_load(&key, || async {
        for input in inputs {
            inner.get_or_load(&input, || async { 1 }).await;
        }
        1
    }));
}

#[track_caller]
pub(super) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
