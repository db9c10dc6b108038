//! Whom a browser shows a private response to.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use axum::response::{Html, IntoResponse};
use axum::routing::get;
use cache_core::CacheManager;
use cache_web::http::{HeaderMap, StatusCode};
use cache_web::{Cached, Conditions};
use cache_web_tests::{Browser, Host};
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::service::{Framework, Service};

/// `/me` names its caller's credentials, and `/guarded` does the same but demands a password.
struct Site {
    browser: Browser,
    has_ended_sessions: Arc<AtomicBool>,
    _host: Host,
    _runtime: Runtime,
}

impl Site {
    fn open() -> Self {
        let (runtime, has_ended_sessions) = (Runtime::new().unwrap(), Arc::<AtomicBool>::default());
        let caches = runtime.block_on(CacheManager::builder().build()).unwrap();
        let ended = Arc::clone(&has_ended_sessions);
        let me = move |headers: HeaderMap, conditions: Conditions| async move {
            let given = headers.get("cookie").or(headers.get("authorization"));
            let user = given
                .filter(|_| !ended.load(SeqCst))
                .map_or("nobody", |it| it.to_str().unwrap());
            let profiles = caches.cache::<String>("profiles");
            let profile = profiles.get_or_load(&user, || async { user.to_owned() });
            Cached::read(profile).await.json(&conditions)
        };
        let guarded = {
            let me = me.clone();
            move |headers: HeaderMap, conditions: Conditions| async move {
                if headers.contains_key("authorization") {
                    return me(headers, conditions).await.into_response();
                }
                (
                    StatusCode::UNAUTHORIZED,
                    [("www-authenticate", "Basic realm=\"site\"")],
                )
                    .into_response()
            }
        };
        let router = axum::Router::new()
            .route("/", get(async || Html("<title>Site</title>")))
            .route("/me", get(me))
            .route("/guarded", get(guarded.clone()))
            .route("/sign-in", get(guarded));
        let host = Host::axum(router);
        Self {
            browser: Browser::open(&host.url("/")),
            has_ended_sessions,
            _host: host,
            _runtime: runtime,
        }
    }

    /// What a script gets from a request, which it opens with `arguments` and then sets up with `prepare`.
    fn request(&mut self, arguments: &str, prepare: &str) -> Value {
        self.browser.evaluate(&format!(
            "{{ const request = new XMLHttpRequest(); request.open('GET', {arguments}); {prepare};
            request.send(); JSON.parse(request.responseText) }}"
        ))
    }

    fn me(&mut self, prepare: &str) -> Value {
        self.request("'/me', false", prepare)
    }
}

#[test]
fn a_browser_shows_each_session_its_own_response() {
    let mut site = Site::open();
    assert_eq!(site.me(""), "nobody");
    for session in ["session=ann", "session=bob"] {
        assert_eq!(site.me(&format!("document.cookie = '{session}'")), session);
    }
    site.has_ended_sessions.store(true, SeqCst);
    assert_eq!(site.me(""), "nobody", "the cookie is still there");
}

#[test]
fn a_browser_shows_each_token_its_own_response() {
    let mut site = Site::open();
    for token in ["Bearer ann", "Bearer bob"] {
        assert_eq!(
            site.me(&format!(
                "request.setRequestHeader('authorization', '{token}')"
            )),
            token
        );
    }
    assert_eq!(site.me(""), "nobody");
}

#[test]
fn a_browser_shows_each_password_its_own_response() {
    let mut site = Site::open();
    for (user, header) in [("ann", "Basic YW5uOng="), ("bob", "Basic Ym9iOng=")] {
        site.request(&format!("'/sign-in', false, '{user}', 'x'"), "");
        assert_eq!(site.request("'/guarded', false", ""), header);
    }
}

#[test]
fn only_a_private_response_depends_on_credentials() {
    let service = Service::start(Framework::Actix, "");
    for (options, credentials, control, vary) in [
        (
            "plain",
            ("cookie", "a=b"),
            "no-cache, private",
            "authorization, cookie",
        ),
        (
            "plain",
            ("authorization", "Bearer a"),
            "private, max-age=300",
            "authorization, cookie",
        ),
        ("public", ("cookie", "a=b"), "public", ""),
    ] {
        let answer = service.get_with(&format!("/items/1/{options}"), &[credentials]);
        assert_eq!(
            [answer.header("cache-control"), answer.header("vary")],
            [control, vary]
        );
    }
}
