//! Puts `cache-core` in an HTTP service.
//!
//! - [`Monitor`] serves metrics, health, statistics and an inspection page.
//! - [`Cached`] turns a cached read into a response that browsers and proxies cache correctly.
//!
//! Both work on the types of the [`http`] crate. The features `axum` and `actix` each add a module
//! of that name, which mounts a monitor and makes [`Conditions`] an extractor and [`Reply`] a
//! response. With either, the middleware `RunToEnd` keeps a write running after its client has hung up.

#[cfg(feature = "actix")]
pub mod actix;
#[cfg(feature = "axum")]
pub mod axum;
mod cached;
mod monitor;
mod reply;
#[cfg(any(feature = "actix", feature = "axum"))]
mod run_to_end;

pub use cached::{Cached, Conditions};
pub use http;
pub use monitor::{Endpoint, Inquiry, Monitor};
pub use reply::Reply;
#[cfg(any(feature = "actix", feature = "axum"))]
pub use run_to_end::RunToEnd;
