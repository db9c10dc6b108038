//! `cache-web` and the metrics, through both frameworks.

/// Turns each `fn(Framework)` into a test per framework.
macro_rules! on_both {
    ($($case:ident),+ $(,)?) => {
        $(mod $case {
            #[test]
            fn axum() {
                super::$case($crate::service::Framework::Axum);
            }

            #[test]
            fn actix() {
                super::$case($crate::service::Framework::Actix);
            }
        })+
    };
}

mod conditions;
mod facade;
mod freshness;
mod hang_up;
mod json;
mod metrics;
mod monitor;
mod nginx;
mod page;
mod private;
mod service;
mod several_reads;
