//! The cached functions under test, written as an application would write them.

use cache_core::{CacheManager, Delivery, cache_evict, cache_put, cacheable};

use super::body::{Body, Found, Scripted};
use super::event::Outcome;
use super::model::{Cache, Cell, Value, team};
use super::op::{Reader, Writer};

pub(super) struct Service {
    caches: CacheManager,
    items: cache_core::Cache<Value>,
}

impl Service {
    pub(super) fn new(caches: CacheManager) -> Self {
        Self {
            items: caches.cache(Cache::Items.name()),
            caches,
        }
    }

    pub(super) fn caches(&self) -> &CacheManager {
        &self.caches
    }

    pub(super) async fn read(&self, reader: Reader, cell: Cell, body: &Body<'_>) -> Outcome {
        let id = cell.id;
        let found = match (reader, cell.cache) {
            (Reader::Peek, _) => return peek(&self.caches, cell).await,
            (Reader::Handle, Cache::Items) => self.items.get_or_load(&id, || body.load(cell)).await,
            (_, Cache::Items) => self.item(id, body).await,
            (_, Cache::Roles) => self.roles(id, body).await,
            (_, Cache::Can) => self.can(id, body).await,
        };
        match found {
            Ok(Some(value)) => Outcome::Saw(value),
            Ok(None) => Outcome::Absent,
            Err(Scripted) => Outcome::Nothing,
        }
    }

    /// Commits for a writer that has no body of its own, and gives the value to put.
    pub(super) async fn prepare(writer: Writer, id: u8, body: &Body<'_>) -> Option<Value> {
        if writer.has_body() {
            return None;
        }
        body.write(item(id)).await.ok()?
    }

    /// Gives the delivery, where the cache tells it.
    pub(super) async fn write(
        &self,
        writer: Writer,
        id: u8,
        prepared: Option<Value>,
        body: &Body<'_>,
    ) -> Option<Delivery> {
        match writer {
            Writer::Put => _ = self.put(id, body).await,
            Writer::PutFromResult => _ = self.put_from_result(id, body).await,
            Writer::Evict => _ = self.evict(id, body).await,
            Writer::EvictBefore => _ = self.evict_before(id, body).await,
            Writer::PutAndEvict => _ = self.put_and_evict(id, body).await,
            Writer::EvictBoth => _ = self.evict_both(id, body).await,
            Writer::EvictTag => _ = self.evict_tag(id, body).await,
            Writer::ClearBoth => _ = self.clear_both(id, body).await,
            Writer::HandlePutWith => _ = self.items.put_with(&id, body.write(item(id))).await,
            Writer::HandlePut => return Some(self.items.put(&id, prepared?).await),
            Writer::HandleEvict => return Some(self.items.evict(&id).await),
            Writer::HandleClear => return Some(self.items.clear().await),
            Writer::ClearNamespace => return Some(self.caches.clear().await),
        }
        None
    }

    #[cacheable(cache = "items", key = id, manager = self.caches)]
    async fn item(&self, id: u8, body: &Body<'_>) -> Found {
        body.load(item(id)).await
    }

    #[cacheable(cache = "roles", key = id, tags = [("team", team(id))], manager = self.caches)]
    async fn roles(&self, id: u8, body: &Body<'_>) -> Found {
        body.load(roles(id)).await
    }

    #[cacheable(cache = "can", key = id, tags = [("team", team(id))], manager = self.caches)]
    async fn can(&self, id: u8, body: &Body<'_>) -> Found {
        let cache = Cache::Can;
        body.load_from(Cell { cache, id }, self.roles(id, body))
            .await
    }

    #[cache_put(cache = "items", key = id, manager = self.caches)]
    async fn put(&self, id: u8, body: &Body<'_>) -> Found {
        body.write(item(id)).await
    }

    #[cache_put(cache = "items", key = |value| value.cell.id, manager = self.caches)]
    async fn put_from_result(&self, id: u8, body: &Body<'_>) -> Result<Value, Scripted> {
        body.write(item(id)).await?.ok_or(Scripted)
    }

    #[cache_evict(cache = "items", key = id, manager = self.caches)]
    async fn evict(&self, id: u8, body: &Body<'_>) -> Found {
        body.write(item(id)).await
    }

    #[cache_evict(cache = "items", key = id, before, manager = self.caches)]
    async fn evict_before(&self, id: u8, body: &Body<'_>) -> Found {
        body.write(item(id)).await
    }

    #[cache_put(cache = "roles", key = id, tags = [("team", team(id))], manager = self.caches)]
    #[cache_evict(cache = "can", key = id, manager = self.caches)]
    async fn put_and_evict(&self, id: u8, body: &Body<'_>) -> Found {
        body.write(roles(id)).await
    }

    #[cache_evict(cache = "can", key = id, manager = self.caches)]
    #[cache_evict(cache = "roles", key = id, manager = self.caches)]
    async fn evict_both(&self, id: u8, body: &Body<'_>) -> Found {
        body.write(roles(id)).await
    }

    #[cache_evict(tags = [("team", team(id))], manager = self.caches)]
    async fn evict_tag(&self, id: u8, body: &Body<'_>) -> Found {
        body.write(roles(id)).await
    }

    #[cache_evict(cache = "roles", all, manager = self.caches)]
    #[cache_evict(cache = "can", all, manager = self.caches)]
    async fn clear_both(&self, id: u8, body: &Body<'_>) -> Found {
        body.write(roles(id)).await
    }
}

/// Reads a cell without loading it.
pub async fn peek(caches: &CacheManager, cell: Cell) -> Outcome {
    let found = caches.cache::<Value>(cell.cache.name()).get(&cell.id).await;
    found.map_or(Outcome::Nothing, Outcome::Saw)
}

fn item(id: u8) -> Cell {
    let cache = Cache::Items;
    Cell { cache, id }
}

fn roles(id: u8) -> Cell {
    let cache = Cache::Roles;
    Cell { cache, id }
}
