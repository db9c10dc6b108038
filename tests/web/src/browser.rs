//! Headless Chromium, driven over its debugging pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use cache_tests::server::wait_until;
use serde_json::{Value, json};
use tempfile::TempDir;

/// Chromium reads commands from descriptor 3, and answers on 4.
const LAUNCH: &str = r#"exec "${CHROMIUM:-chromium}" "$@" 3<&0 4>&1 </dev/null >/dev/null"#;
const FLAGS: &str = "--headless --remote-debugging-pipe --disable-gpu --disable-quic \
    --no-first-run --no-proxy-server --disable-background-networking --disable-component-update \
    --disable-sync --disable-dev-shm-usage --hide-scrollbars";

/// A browser with one tab. Dropping it closes it.
#[derive(Debug)]
pub struct Browser {
    child: Child,
    answers: BufReader<ChildStdout>,
    session: Option<Value>,
    sent: u64,
    events: Vec<Value>,
    _profile: TempDir,
}

impl Browser {
    /// Opens `url`.
    #[must_use]
    pub fn open(url: &str) -> Self {
        let profile = TempDir::new().unwrap();
        let mut child = Command::new("sh")
            .args(["-c", LAUNCH, "sh"])
            .args(FLAGS.split_whitespace())
            // It does not start as root without this.
            .args(
                rustix::process::geteuid()
                    .is_root()
                    .then_some("--no-sandbox"),
            )
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut browser = Self {
            answers: BufReader::new(child.stdout.take().unwrap()),
            child,
            session: None,
            sent: 0,
            events: Vec::new(),
            _profile: profile,
        };
        let tab = browser.call("Target.createTarget", &json!({ "url": "about:blank" }));
        let tab = json!({ "targetId": tab["targetId"], "flatten": true });
        browser.session = Some(browser.call("Target.attachToTarget", &tab)["sessionId"].take());
        for domain in ["Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), &json!({}));
        }
        browser.resize(1200, 800);
        browser.load("Page.navigate", &json!({ "url": url }));
        browser
    }

    /// Loads the page again.
    pub fn reload(&mut self) {
        self.load("Page.reload", &json!({}));
    }

    /// Has the system prefer the colour scheme `light` or `dark`.
    pub fn prefer(&mut self, scheme: &str) {
        let features = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        self.call("Emulation.setEmulatedMedia", &features);
    }

    /// Presses Tab.
    pub fn press_tab(&mut self) {
        self.press(json!({ "key": "Tab", "windowsVirtualKeyCode": 9 }));
    }

    /// Presses Enter.
    pub fn press_enter(&mut self) {
        self.press(json!({ "key": "Enter", "windowsVirtualKeyCode": 13, "text": "\r" }));
    }

    /// Types into the field that has the focus.
    pub fn type_text(&mut self, text: &str) {
        self.call("Input.insertText", &json!({ "text": text }));
    }

    /// Sets the size of the window.
    pub fn resize(&mut self, width: u32, height: u32) {
        let size =
            json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", &size);
    }

    /// The value of a JavaScript expression in the page.
    pub fn evaluate(&mut self, expression: &str) -> Value {
        let request = json!({ "expression": expression, "returnByValue": true });
        let mut answer = self.call("Runtime.evaluate", &request);
        assert!(
            answer["exceptionDetails"].is_null(),
            "{expression}: {answer}"
        );
        answer["result"]["value"].take()
    }

    /// Waits until a JavaScript expression is true.
    pub fn wait_for(&mut self, condition: &str) {
        wait_until(condition, || self.evaluate(condition) == true);
    }

    /// The text of the first element that `selector` matches, or `""`.
    pub fn text(&mut self, selector: &str) -> String {
        let text = format!("document.querySelector({})?.textContent", json!(selector));
        self.evaluate(&text).as_str().unwrap_or("").to_owned()
    }

    /// The parameters of each event of this name so far.
    pub fn events(&self, name: &str) -> impl Iterator<Item = &Value> {
        let events = self.events.iter().filter(move |it| it["method"] == name);
        events.map(|event| &event["params"])
    }

    fn load(&mut self, method: &str, parameters: &Value) {
        self.evaluate("window.isPreviousPage = true");
        self.call(method, parameters);
        wait_until("the page has loaded", || {
            let loaded = "!window.isPreviousPage && document.readyState == 'complete'";
            // It fails while one page is replacing the other.
            let answer = self.send("Runtime.evaluate", &json!({ "expression": loaded }));
            answer["result"]["result"]["value"] == true
        });
    }

    fn press(&mut self, mut key: Value) {
        for event in ["keyDown", "keyUp"] {
            key["type"] = event.into();
            self.call("Input.dispatchKeyEvent", &key);
        }
    }

    fn call(&mut self, method: &str, parameters: &Value) -> Value {
        let mut answer = self.send(method, parameters);
        assert!(answer["error"].is_null(), "{method}: {answer}");
        answer["result"].take()
    }

    fn send(&mut self, method: &str, parameters: &Value) -> Value {
        self.sent += 1;
        let mut command = json!({ "id": self.sent, "method": method, "params": parameters });
        if let Some(session) = &self.session {
            command["sessionId"] = session.clone();
        }
        // A browser that has ended shows as the end of its answers.
        let _ = write!(self.child.stdin.as_mut().unwrap(), "{command}\0");
        loop {
            let mut bytes = Vec::new();
            self.answers.read_until(0, &mut bytes).unwrap();
            assert!(
                bytes.pop().is_some(),
                "Chromium does not run; scripts/test installs it"
            );
            let message: Value = serde_json::from_slice(&bytes).unwrap();
            if message["id"] == self.sent {
                return message;
            }
            self.events.push(message);
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // At the end of its commands Chromium ends, with all its children.
        drop(self.child.stdin.take());
        let _ = std::io::copy(&mut self.answers, &mut std::io::sink());
        let _ = self.child.wait();
    }
}
