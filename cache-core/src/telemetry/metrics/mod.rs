//! The statistics as metrics. Exporters read a snapshot, so a cached call pays nothing for them.

mod catalogue;
#[cfg(feature = "metrics")]
mod facade;
mod family;
#[cfg(feature = "prometheus")]
mod text;

#[cfg(feature = "metrics")]
pub(crate) use facade::Recorded;
#[cfg(feature = "prometheus")]
pub(crate) use text::prometheus_text;
