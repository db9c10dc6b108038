//! Every way to read.

use std::convert::Infallible;
use std::sync::Arc;

use cache_core::{CacheManager, ReadMode, cacheable, with_info};
use futures_util::{StreamExt, stream};

use super::{Service, handle};
use crate::history::body::{Body, Found, FoundMany, Scripted};
use crate::history::model::team;
use crate::history::{Cache, Cell, Outcome, Reader, Value};

impl Service {
    /// Gives one outcome for each of `bodies`. Only a batch has more than one.
    pub(in crate::history) async fn read(
        &self,
        reader: Reader,
        cache: Cache,
        bodies: &[Arc<Body>],
    ) -> Vec<Outcome> {
        let (body, id) = (&bodies[0], bodies[0].id);
        let ids: Vec<u8> = bodies.iter().map(|body| body.id).collect();
        let load_many = |ids| Body::load_many(bodies, ids);
        match reader {
            Reader::Macro => one(self.by_macro(cache, body)).await,
            Reader::Handle => one(self.items.get_or_load(&id, || body.load(cache))).await,
            Reader::Peek => vec![peek(&self.caches, cache.cell(id)).await],
            Reader::Refresh => one(ReadMode::Refresh.scope(self.by_macro(cache, body))).await,
            Reader::Background => one(self.in_background(cache, body)).await,
            Reader::Batch if !self.options.row_versions => {
                self.many(&ids, &self.items(ids.clone(), bodies).await)
            }
            Reader::Batch | Reader::HandleBatch => {
                let found = self.items.get_many(ids.clone(), load_many).await;
                self.many(&ids, &found)
            }
            Reader::WarmUp => {
                let warm_up = self.items.warm_up().batch_size(2);
                _ = Box::pin(warm_up.run(stream::iter(ids), load_many)).await;
                vec![Outcome::Nothing; bodies.len()]
            }
            Reader::Census => {
                let ids = stream::once(body.census()).flat_map(stream::iter);
                let ids = ids.map(Ok::<u8, Infallible>);
                let Ok(()) = Box::pin(self.items.build_filter(1, ids)).await;
                vec![Outcome::Nothing]
            }
        }
    }

    pub(super) async fn by_macro(&self, cache: Cache, body: &Body) -> Found {
        match (cache, self.options.tags_from_result) {
            (Cache::Items, _) if self.options.row_versions => {
                self.versioned_item(body.id, body).await
            }
            (Cache::Items, _) => self.item(body.id, body).await,
            (Cache::Roles, _) => self.any_roles(body).await,
            (Cache::Can, _) if self.options.follow_nested => self.can_untagged(body.id, body).await,
            (Cache::Can, false) => self.can(body.id, body).await,
            (Cache::Can, true) => self.can_tagged_late(body.id, body).await,
        }
    }

    async fn any_roles(&self, body: &Body) -> Found {
        if self.options.tags_from_result {
            self.roles_tagged_late(body.id, body).await
        } else {
            self.roles(body.id, body).await
        }
    }

    async fn in_background(&self, cache: Cache, body: &Arc<Body>) -> Found {
        let id = body.id;
        if cache == Cache::Items && !self.options.row_versions {
            return self.item_in_background(id, body).await;
        }
        let handle = handle(&self.caches, cache);
        let handle = if cache == Cache::Items {
            self.items.clone()
        } else if cache == Cache::Can && self.options.follow_nested {
            handle
        } else if self.options.tags_from_result {
            handle.with_tags_from(|value, tags| tags.add(&("team", team(value.cell.id))))
        } else {
            handle.with_tag(&("team", team(id)))
        };
        let (this, body) = (self.clone(), Arc::clone(body));
        let load = move || async move {
            match cache {
                Cache::Can => body.load_from(cache, this.any_roles(&body)).await,
                _ => body.load(cache).await,
            }
        };
        handle.get_or_spawn(&id, load).await
    }

    /// A batch does not say which of its values are stale.
    fn many(&self, ids: &[u8], found: &FoundMany) -> Vec<Outcome> {
        let of = |id| match found {
            Ok(found) => outcome(&Ok(found.get(id).copied()), self.options.serves_stale()),
            Err(Scripted) => Outcome::Nothing,
        };
        ids.iter().map(of).collect()
    }

    #[cacheable(cache = "items", key = id, manager = self.caches)]
    async fn item(&self, id: u8, body: &Body) -> Found {
        body.load(Cache::Items).await
    }

    #[cacheable(cache = "items", key = id, row_version = |it| it.version.0, manager = self.caches)]
    async fn versioned_item(&self, id: u8, body: &Body) -> Found {
        body.load(Cache::Items).await
    }

    #[cacheable(cache = "items", key = id, background, manager = self.caches)]
    async fn item_in_background(&self, id: u8, body: &Arc<Body>) -> Found {
        body.load(Cache::Items).await
    }

    #[cacheable(cache = "items", for id in ids, key = id, manager = self.caches)]
    async fn items(&self, ids: Vec<u8>, bodies: &[Arc<Body>]) -> FoundMany {
        Body::load_many(bodies, ids).await
    }

    #[cacheable(cache = "roles", key = id, tags = [("team", team(id))], manager = self.caches)]
    async fn roles(&self, id: u8, body: &Body) -> Found {
        body.load(Cache::Roles).await
    }

    #[cacheable(
        cache = "roles",
        key = id,
        tags = |value| [("team", team(value.cell.id))],
        manager = self.caches,
    )]
    async fn roles_tagged_late(&self, id: u8, body: &Body) -> Found {
        body.load(Cache::Roles).await
    }

    #[cacheable(cache = "can", key = id, manager = self.caches)]
    async fn can_untagged(&self, id: u8, body: &Body) -> Found {
        body.load_from(Cache::Can, self.any_roles(body)).await
    }

    #[cacheable(cache = "can", key = id, tags = [("team", team(id))], manager = self.caches)]
    async fn can(&self, id: u8, body: &Body) -> Found {
        body.load_from(Cache::Can, self.roles(id, body)).await
    }

    #[cacheable(
        cache = "can",
        key = id,
        tags = |value| [("team", team(value.cell.id))],
        manager = self.caches,
    )]
    async fn can_tagged_late(&self, id: u8, body: &Body) -> Found {
        let roles = self.roles_tagged_late(id, body);
        body.load_from(Cache::Can, roles).await
    }
}

/// Reads a cell without loading it.
pub async fn peek(caches: &CacheManager, cell: Cell) -> Outcome {
    let found = caches.cache::<Value>(cell.cache.name()).get(&cell.id).await;
    found.map_or(Outcome::Nothing, Outcome::Saw)
}

async fn one(read: impl Future<Output = Found>) -> Vec<Outcome> {
    let (found, info) = with_info(Box::pin(read)).await;
    vec![outcome(&found, info.is_some_and(|info| info.is_stale()))]
}

fn outcome(found: &Found, stale: bool) -> Outcome {
    match *found {
        Ok(Some(value)) if stale => Outcome::Stale(value),
        Ok(Some(value)) => Outcome::Saw(value),
        Ok(None) => Outcome::Absent,
        Err(Scripted) => Outcome::Nothing,
    }
}
