//! What the library logs.

use std::cell::RefCell;
use std::io;
use std::sync::Once;

use tracing::Level;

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
            let format = tracing_subscriber::fmt().without_time();
            let format = format.with_max_level(Level::TRACE);
            format.with_writer(|| Self(())).init();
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

impl io::Write for Logs {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        print!("{}", String::from_utf8_lossy(line));
        LOGGED.with_borrow_mut(|logged| logged.write(line))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
