//! The cached functions under test, written as an application would write them.

mod reads;
mod writes;

use cache_core::{CacheManager, Errors};

use super::body::Scripted;
use super::model::{Cache, Value};
use super::options::Options;

pub use reads::peek;

type Handle = cache_core::Cache<Value, &'static str, Errors<Scripted>>;

#[derive(Clone)]
pub(super) struct Service {
    caches: CacheManager,
    options: Options,
    items: Handle,
}

impl Service {
    pub(super) fn new(caches: CacheManager, options: Options) -> Self {
        let mut items = handle(&caches, Cache::Items);
        if options.row_versions {
            items = items.with_row_version(|value| value.version.0);
        }
        Self {
            caches,
            options,
            items,
        }
    }

    pub(super) fn caches(&self) -> &CacheManager {
        &self.caches
    }
}

fn handle(caches: &CacheManager, cache: Cache) -> Handle {
    let errors = Errors::new().shed(Scripted::from);
    caches.cache(cache.name()).with_errors(errors)
}
