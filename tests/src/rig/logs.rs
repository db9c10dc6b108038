//! What the library logs.

use std::cell::RefCell;
use std::io;
use std::sync::Once;

use tracing::span::Id;
use tracing::{Level, Subscriber};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::util::SubscriberInitExt;

thread_local! {
    static LOGGED: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// The log of this thread, which is all of a test's on a current-thread runtime.
///
/// The subscriber is global, because `tracing` would otherwise let a parallel test that has none
/// switch a call site off.
#[derive(Debug)]
pub struct Logs(());

impl Logs {
    /// Starts with an empty log.
    #[must_use]
    pub fn capture() -> Self {
        static INSTALL: Once = Once::new();
        INSTALL.call_once(|| {
            let format = tracing_subscriber::fmt().without_time().with_ansi(false);
            let format = format
                .with_max_level(Level::TRACE)
                .with_span_events(FmtSpan::CLOSE);
            // The tests' own PostgreSQL client would log their SQL, with its values and passwords.
            let wanted = Targets::new().with_default(Level::TRACE);
            let wanted = wanted.with_target("tokio_postgres", LevelFilter::OFF);
            let subscriber = format.with_writer(|| Self(())).finish();
            subscriber.with(Links).with(wanted).init();
        });
        LOGGED.take();
        Self(())
    }

    /// Everything so far.
    #[must_use]
    pub fn text(&self) -> String {
        LOGGED.with_borrow(|logged| String::from_utf8_lossy(logged).into_owned())
    }

    /// How many lines hold `phrase`.
    #[must_use]
    pub fn count(&self, phrase: &str) -> usize {
        let text = self.text();
        text.lines().filter(|line| line.contains(phrase)).count()
    }
}

/// Logs "A follows B" for each link between spans.
struct Links;

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Links {
    fn on_follows_from(&self, span: &Id, cause: &Id, context: Context<'_, S>) {
        if let Some((span, cause)) = context.span(span).zip(context.span(cause)) {
            let line = format!("{} follows {}\n", span.name(), cause.name());
            LOGGED.with_borrow_mut(|logged| logged.extend(line.bytes()));
        }
    }
}

impl io::Write for Logs {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if !line.ends_with(b": close\n") {
            print!("{}", String::from_utf8_lossy(line));
        }
        LOGGED.with_borrow_mut(|logged| logged.write(line))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
