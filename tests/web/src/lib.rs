//! Real HTTP servers, proxies, scrapers and browsers, each started by the test that uses it.

#![expect(clippy::missing_panics_doc, reason = "a test fails by panicking")]

mod browser;
mod client;
mod host;
mod nginx;
mod process;
mod prometheus;

pub use browser::Browser;
pub use client::{Answer, Client};
pub use host::Host;
pub use nginx::Nginx;
pub use process::Process;
pub use prometheus::{Prometheus, Scrape, promtool};

/// Makes doctests of the manual's pages that need this package's dependencies.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../../docs/metrics.md")]
    mod metrics {}

    #[doc = include_str!("../../../docs/web.md")]
    mod web {}
}
