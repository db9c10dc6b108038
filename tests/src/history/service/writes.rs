//! Every way to write.

use cache_core::{Delivery, cache_evict, cache_put, transaction};

use super::Service;
use crate::history::body::{Body, Found, Scripted};
use crate::history::model::team;
use crate::history::{Cache, Event, Table, Value, Writer};

impl Service {
    /// Commits for a writer that has no body of its own, and gives the value to put.
    pub(in crate::history) async fn prepare(writer: Writer, body: &Body) -> Option<Value> {
        if writer.has_body() {
            return None;
        }
        body.write(Cache::Items).await.ok()?
    }

    /// Gives the delivery, where the cache tells it.
    pub(in crate::history) async fn write(
        &self,
        writer: Writer,
        prepared: Option<Value>,
        body: &Body,
    ) -> Option<Delivery> {
        let id = body.id;
        Some(match writer {
            Writer::HandlePut => self.items.put(&id, prepared?).await,
            Writer::HandlePutMany => {
                let value = prepared?;
                let entries = teammates(body).into_iter().map(|id| {
                    let cell = Cache::Items.cell(id);
                    (id, Value { cell, ..value })
                });
                self.items.put_many(entries.collect::<Vec<_>>()).await
            }
            Writer::HandleEvict => self.items.evict(&id).await,
            Writer::HandleEvictMany => self.items.evict_many(teammates(body)).await,
            Writer::HandleClear => self.items.clear().await,
            Writer::ClearNamespace => self.caches.clear().await,
            _ if body.script.transaction.is_some() => {
                Box::pin(self.in_transaction(writer, body)).await;
                return None;
            }
            _ => {
                _ = Box::pin(self.around(writer, body)).await;
                return None;
            }
        })
    }

    /// Writes, reads what it wrote, and only then commits or rolls back.
    async fn in_transaction(&self, writer: Writer, body: &Body) {
        let cache = match writer.table() {
            Some(Table::Roles) => Cache::Can,
            _ => Cache::Items,
        };
        transaction(|effects| async move {
            let draft = body.draft();
            _ = Box::pin(self.around(writer, &draft)).await;
            if let Ok(seen) = Box::pin(self.by_macro(cache, &draft)).await {
                let own = seen.map(|it| it.draft) == draft.drafted(cache).map(|it| it.draft);
                let call = body.call;
                body.origin.tell(Event::ReadInside { call, own }).await;
            }
            if body.script.rolls_back() {
                effects.rollback();
            } else {
                _ = effects.commit(body.write(cache)).await;
            }
        })
        .await;
    }

    async fn around(&self, writer: Writer, body: &Body) -> Found {
        let id = body.id;
        match writer {
            Writer::Put if self.options.row_versions => self.put_versioned(id, body).await,
            Writer::PutFromResult if self.options.row_versions => {
                self.items
                    .put_keyed_by(|value| value.cell.id, body.write(Cache::Items))
                    .await
            }
            Writer::Put => self.put(id, body).await,
            Writer::PutFromResult => self.put_from_result(body).await.map(Some),
            Writer::Evict => self.evict(id, body).await,
            Writer::EvictBefore => self.evict_before(id, body).await,
            Writer::EvictEach => self.evict_each(&teammates(body), body).await,
            Writer::Purge => self.purge(id, body).await,
            Writer::HandlePutWith => self.items.put_with(&id, body.write(Cache::Items)).await,
            Writer::PutAndEvict if self.options.tags_from_result => {
                self.put_tagged_late_and_evict(id, body).await
            }
            Writer::PutAndEvict => self.put_and_evict(id, body).await,
            Writer::EvictBoth => self.evict_both(id, body).await,
            Writer::EvictAfterBody => self.evict_after_body(id, body).await,
            Writer::EvictTag => self.evict_tag(id, body).await,
            Writer::PurgeTag => self.purge_tag(id, body).await,
            Writer::PurgeBoth => self.purge_both(id, body).await,
            Writer::HoldOff => self.hold_off(id, body).await,
            Writer::HoldOffTag => self.hold_off_tag(id, body).await,
            Writer::HoldOffBoth => self.hold_off_both(id, body).await,
            Writer::ClearBoth => self.clear_both(body).await,
            _ => unreachable!("{writer:?} has no body"),
        }
    }

    fn evicts_outer(&self) -> bool {
        !self.options.follow_nested
    }

    #[cache_put(cache = "items", key = id, manager = self.caches)]
    async fn put(&self, id: u8, body: &Body) -> Found {
        body.write(Cache::Items).await
    }

    #[cache_put(cache = "items", key = id, row_version = |it| it.version.0, manager = self.caches)]
    async fn put_versioned(&self, id: u8, body: &Body) -> Found {
        body.write(Cache::Items).await
    }

    #[cache_put(cache = "items", key = |value| value.cell.id, manager = self.caches)]
    async fn put_from_result(&self, body: &Body) -> Result<Value, Scripted> {
        body.write(Cache::Items).await?.ok_or(Scripted)
    }

    #[cache_evict(cache = "items", key = id, manager = self.caches)]
    async fn evict(&self, id: u8, body: &Body) -> Found {
        body.write(Cache::Items).await
    }

    #[cache_evict(cache = "items", key = id, before, manager = self.caches)]
    async fn evict_before(&self, id: u8, body: &Body) -> Found {
        body.write(Cache::Items).await
    }

    #[cache_evict(cache = "items", for id in ids, key = id, manager = self.caches)]
    async fn evict_each(&self, ids: &[u8], body: &Body) -> Found {
        body.write(Cache::Items).await
    }

    #[cache_evict(cache = "items", key = id, soft, manager = self.caches)]
    async fn purge(&self, id: u8, body: &Body) -> Found {
        body.write(Cache::Items).await
    }

    #[cache_put(cache = "roles", key = id, tags = [("team", team(id))], manager = self.caches)]
    #[cache_evict(cache = "can", key = id, condition = self.evicts_outer(), manager = self.caches)]
    async fn put_and_evict(&self, id: u8, body: &Body) -> Found {
        body.write(Cache::Roles).await
    }

    #[cache_put(
        cache = "roles",
        key = id,
        tags = |value| [("team", team(value.cell.id))],
        manager = self.caches,
    )]
    #[cache_evict(cache = "can", key = id, condition = self.evicts_outer(), manager = self.caches)]
    async fn put_tagged_late_and_evict(&self, id: u8, body: &Body) -> Found {
        body.write(Cache::Roles).await
    }

    #[cache_evict(cache = "can", key = id, condition = self.evicts_outer(), manager = self.caches)]
    #[cache_evict(cache = "roles", key = id, manager = self.caches)]
    async fn evict_both(&self, id: u8, body: &Body) -> Found {
        body.write(Cache::Roles).await
    }

    #[cache_evict(cache = "can", key = if self.evicts_outer() { id } else { u8::MAX }, manager = self.caches)]
    async fn evict_after_body(&self, id: u8, body: &Body) -> Found {
        self.caches.invalidate().key("roles", &id).after_body();
        body.write(Cache::Roles).await
    }

    #[cache_evict(tags = [("team", team(id))], manager = self.caches)]
    async fn evict_tag(&self, id: u8, body: &Body) -> Found {
        body.write(Cache::Roles).await
    }

    #[cache_evict(tags = [("team", team(id))], soft, manager = self.caches)]
    async fn purge_tag(&self, id: u8, body: &Body) -> Found {
        body.write(Cache::Roles).await
    }

    #[cache_evict(cache = "can", key = id, soft, condition = self.evicts_outer(), manager = self.caches)]
    #[cache_evict(cache = "roles", key = id, soft, manager = self.caches)]
    async fn purge_both(&self, id: u8, body: &Body) -> Found {
        body.write(Cache::Roles).await
    }

    #[cache_evict(cache = "items", key = id, hold_off = "600ms", manager = self.caches)]
    async fn hold_off(&self, id: u8, body: &Body) -> Found {
        body.write(Cache::Items).await
    }

    #[cache_evict(tags = [("team", team(id))], hold_off = "600ms", manager = self.caches)]
    async fn hold_off_tag(&self, id: u8, body: &Body) -> Found {
        body.write(Cache::Roles).await
    }

    #[cache_evict(cache = "can", key = id, hold_off = "600ms", condition = self.evicts_outer(), manager = self.caches)]
    #[cache_evict(cache = "roles", key = id, hold_off = "600ms", manager = self.caches)]
    async fn hold_off_both(&self, id: u8, body: &Body) -> Found {
        body.write(Cache::Roles).await
    }

    #[cache_evict(cache = "roles", all, manager = self.caches)]
    #[cache_evict(cache = "can", all, condition = self.evicts_outer(), manager = self.caches)]
    async fn clear_both(&self, body: &Body) -> Found {
        body.write(Cache::Roles).await
    }
}

/// The ids that a write of many covers.
fn teammates(body: &Body) -> Vec<u8> {
    let ids = 0..body.origin.setup.rows;
    ids.filter(|id| team(*id) == team(body.id)).collect()
}
