//! What the handles for values and for counters share.

use std::sync::Arc;

use crate::config::Policy;
use crate::context::Context;
use crate::entry::codec::Payload;
use crate::entry::key::EncodedKey;
use crate::entry::{Value, codec};
use crate::instance::{Binding, Instance, publish};
use crate::l1::Author;
use crate::manager::CacheManager;
use crate::store::behind::Appended;
use crate::store::{Invalidation, Key, Target};
use crate::write::Transaction;
use crate::write_behind::sink::Sink;
use crate::write_behind::{Error, ErrorKind, FlushWorker, Flusher, PendingWrite, store_of};

#[derive(Clone)]
pub(crate) struct Outbox {
    pub(super) lane: Arc<FlushWorker>,
    pub(super) binding: Arc<Binding>,
    /// The instance lives for as long as a handle does.
    _manager: CacheManager,
}

impl Outbox {
    pub(crate) fn open(manager: &CacheManager, binding: &Arc<Binding>) -> Result<Self, Error> {
        let (instance, name) = (manager.instance(), &binding.cache.name);
        if !binding.policy.load().write_behind {
            let cause = "it needs the setting `write_behind = true`";
            return Err(Error::new(name, ErrorKind::Misconfigured, cause));
        }
        store_of(instance, name)?;
        Ok(Self {
            lane: manager.lanes().open(instance, &binding.cache),
            binding: Arc::clone(binding),
            _manager: manager.clone(),
        })
    }

    pub(super) fn policy(&self) -> Arc<Policy> {
        self.binding.policy.load_full()
    }

    pub(super) fn key(&self, encoded: Option<EncodedKey>) -> Result<Key, Error> {
        let key = encoded.map(|key| Key::new(key.as_str()));
        key.ok_or_else(|| (self.lane).error(ErrorKind::Unstorable, "the key will not encode"))
    }

    pub(super) fn encode<T: Value>(&self, value: &T) -> Result<Payload, Error> {
        let policy = self.policy();
        codec::encode(value, policy.codec, policy.max_value_bytes)
            .map_err(|error| self.lane.error(ErrorKind::Unstorable, error))
    }

    pub(super) fn letter(&self, key: Payload, value: Option<Payload>) -> PendingWrite {
        PendingWrite {
            version: self.policy().version,
            key,
            value,
        }
    }

    pub(super) async fn append(
        &self,
        key: &Key,
        letter: PendingWrite,
        amount: Option<i64>,
    ) -> Result<(), Error> {
        let (lane, limit) = (&self.lane, self.policy().max_backlog);
        let append = lane.store()?.1.append(key, letter.seal(), amount, limit);
        let (kind, cause) = match lane.ask(append).await? {
            Appended::Stored => return Ok(()),
            Appended::Full => (ErrorKind::Full, "the backlog has reached `max_backlog`"),
            Appended::Overflow => (ErrorKind::Unstorable, "the pending sum would overflow"),
            Appended::OtherKind => (
                ErrorKind::Misconfigured,
                "it is used for both values and counters",
            ),
        };
        Err(lane.error(kind, cause))
    }

    /// Changes what is pending for `key`, and evicts it unless nothing can have changed. No
    /// transaction holds the evict back, since none can undo the change.
    pub(super) async fn evicting<T>(
        &self,
        key: &Key,
        change: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let instance = &*self.lane.instance;
        let evict = Invalidation::Evict(Target::Key(key.clone()));
        let mut unsure = Unsure(instance, Some(evict));
        let result = change.await;
        match result.as_ref().map_err(Error::kind) {
            Ok(_) => {
                let (evict, budget) = (Vec::from_iter(unsure.1.take()), &mut instance.budget());
                instance.local.count_made(&evict);
                publish::send(instance, evict, Vec::new(), Author::Other, budget).await;
            }
            Err(ErrorKind::Uncertain) => {}
            Err(_) => unsure.1 = None,
        }
        result
    }

    pub(super) fn flush_to(&self, sink: Sink) -> Result<(), Error> {
        let flusher = Flusher::new(Arc::clone(&self.binding), sink);
        self.lane.set_flusher(flusher)
    }

    pub(super) async fn flush(&self) -> Result<(), Error> {
        let drain = self.lane.drain(self.policy().drain_timeout);
        // The sink commits by itself, so it is no part of a transaction or a body that its caller is in.
        Transaction::none()
            .scope(Context::default().scope(drain))
            .await
    }
}

/// Evicts now and again later, for a change that may still be on its way to the store.
struct Unsure<'a>(&'a Instance, Option<Invalidation>);

impl Drop for Unsure<'_> {
    fn drop(&mut self) {
        if let Some(evict) = self.1.take() {
            self.0.repeats.push([&evict]);
            publish::defer(self.0, &[evict]);
        }
    }
}
