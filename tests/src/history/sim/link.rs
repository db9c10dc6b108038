//! The network between one instance and a [`MemoryStore`].
//!
//! A command travels on a task of its own, so it lands even if its caller has given up, and
//! commands overtake each other as they do in a pool of connections. Events keep their order.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cache_core::MemoryStore;
use cache_core::store::{
    Claim, Claimed, Event, Group, HeartbeatReply, HeartbeatRequest, Key, Listener, Maintenance,
    Member, Position, Receipt, Record, Session, StampValue, Store, StoreError, StoreErrorKind,
    Stored, Token, Write,
};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::network::{Access, Fate, Network};
use crate::history::Instance;

pub(super) struct Link {
    pub(super) store: MemoryStore,
    pub(super) network: Arc<Network>,
    pub(super) instance: Instance,
}

#[async_trait]
impl Store for Link {
    async fn open(&self, mut member: Member) -> Result<Arc<dyn Session>, StoreError> {
        let (network, instance) = (Arc::clone(&self.network), self.instance);
        let listener = Arc::clone(&member.listener);
        let (sender, mut in_transit) = mpsc::unbounded_channel::<(Instant, Event)>();
        let epoch = Arc::new(Mutex::new(None));

        let (route, found) = (Arc::clone(&network), Arc::clone(&epoch));
        member.listener = Arc::new(move |event| match event {
            Event::Epoch(position) => *found.lock() = Some(position),
            event => {
                if let Some(due) = route.message_due(instance) {
                    _ = sender.send((due, event));
                }
            }
        });
        let hear = Arc::clone(&listener);
        tokio::spawn(async move {
            while let Some((due, event)) = in_transit.recv().await {
                if due > Instant::now() {
                    tokio::time::sleep_until(due).await;
                }
                hear(event);
            }
        });

        network.attach(instance, Arc::clone(&listener));
        Ok(Arc::new(LinkedSession {
            far_end: self.store.open(member).await?,
            network,
            instance,
            listener,
            epoch,
        }))
    }
}

struct LinkedSession {
    far_end: Arc<dyn Session>,
    network: Arc<Network>,
    instance: Instance,
    listener: Listener,
    /// A new epoch comes with a heartbeat's reply, and is kept until one gets through.
    epoch: Arc<Mutex<Option<Position>>>,
}

impl LinkedSession {
    async fn send<T, F>(
        &self,
        access: Access,
        command: impl FnOnce(Arc<dyn Session>) -> F,
    ) -> Result<T, StoreError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, StoreError>> + Send + 'static,
    {
        let (network, instance) = (Arc::clone(&self.network), self.instance);
        if network.is_disconnected(instance) {
            return Err(error(StoreErrorKind::Unavailable));
        }
        let command = command(Arc::clone(&self.far_end));
        let trip = tokio::spawn(async move {
            let reply = match network.outward(instance, access).await {
                Fate::Arrives => command.await,
                Fate::Fails(kind) => return Some(Err(error(kind))),
                Fate::Vanishes => return None,
            };
            match network.homeward(instance).await {
                Fate::Arrives => Some(reply),
                Fate::Fails(kind) => Some(Err(error(kind))),
                Fate::Vanishes => None,
            }
        });
        match trip.await.expect("the store does not panic") {
            Some(reply) => reply,
            None => std::future::pending().await,
        }
    }
}

fn error(kind: StoreErrorKind) -> StoreError {
    StoreError::new(kind, "a simulated fault")
}

#[async_trait]
impl Session for LinkedSession {
    async fn heartbeat(&self, request: HeartbeatRequest) -> Result<HeartbeatReply, StoreError> {
        let command = |far: Arc<dyn Session>| async move { far.heartbeat(request).await };
        let reply = self.send(Access::Changes, command).await?;
        let epoch = self.epoch.lock().take();
        if let Some(position) = epoch {
            (self.listener)(Event::Epoch(position));
        }
        Ok(reply)
    }

    async fn read(&self, key: &Key, max_len: Option<usize>) -> Result<Option<Stored>, StoreError> {
        let key = key.clone();
        self.send(
            Access::Reads,
            |far| async move { far.read(&key, max_len).await },
        )
        .await
    }

    async fn claim(&self, key: &Key, claim: Claim) -> Result<Claimed, StoreError> {
        let key = key.clone();
        self.send(
            Access::Grows,
            |far| async move { far.claim(&key, claim).await },
        )
        .await
    }

    async fn fill(&self, key: &Key, token: Token, record: Record) -> Result<bool, StoreError> {
        let key = key.clone();
        self.send(Access::Grows, |far| async move {
            far.fill(&key, token, record).await
        })
        .await
    }

    async fn stamps(&self, groups: &[Group], ttl: Duration) -> Result<Vec<StampValue>, StoreError> {
        let groups = groups.to_vec();
        self.send(Access::Grows, |far| async move {
            far.stamps(&groups, ttl).await
        })
        .await
    }

    async fn write(&self, write: &Write) -> Result<Receipt, StoreError> {
        let write = write.clone();
        self.send(
            Access::Changes,
            |far| async move { far.write(&write).await },
        )
        .await
    }

    async fn maintain(&self, task: &Maintenance) -> Result<(), StoreError> {
        let access = match task {
            Maintenance::Renew(..) => Access::Grows,
            Maintenance::Release(..) | Maintenance::Touch(..) | Maintenance::Trim(..) => {
                Access::Changes
            }
            Maintenance::Acknowledge(..) | Maintenance::AnnounceWait(_) => Access::Reads,
        };
        let task = task.clone();
        self.send(access, |far| async move { far.maintain(&task).await })
            .await
    }

    async fn close(&self) {
        self.far_end.close().await;
    }
}
