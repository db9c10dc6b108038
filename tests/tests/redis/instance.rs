//! A session and its events, without a manager.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::Bytes;
use cache_core::Clock;
use cache_core::store::{
    Claim, Claimed, Event, Group, Guard, HeartbeatRequest, InstanceId, Intent, Invalidation, Key,
    Member, Position, Put, Receipt, Record, Session, Store, StoreError, StoreTime, Target, Token,
    Write,
};
use cache_redis::RedisStore;
use parking_lot::Mutex;

/// Outlasts any test.
pub(crate) const LONG: Duration = Duration::from_secs(600);

pub(crate) const CONTROL: &str = "shop:{shop}:control";

pub(crate) fn unique() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(1);
    LAST.fetch_add(1, Relaxed)
}

/// The slot at `shop:products:ID`.
pub(crate) fn key(id: u32) -> Key {
    Key::new(format!("products:{id}"))
}

pub(crate) fn record(bytes: impl Into<Bytes>) -> Record {
    Record::new(bytes.into(), LONG)
}

pub(crate) fn load(token: u64, seen: Option<Bytes>) -> Claim {
    Claim::new(Token(token), LONG, Intent::Load { seen, basis: 0xba5 })
}

pub(crate) fn put(id: u32, bytes: impl Into<Bytes>) -> Put {
    let always = Guard::Before(StoreTime::from_nanos(u64::MAX));
    Put::new(key(id), always, record(bytes))
}

pub(crate) fn evict(id: u32) -> Invalidation {
    Invalidation::Evict(Target::Key(key(id)))
}

/// Waits until `attempt` gives something.
pub(crate) async fn eventually<T>(what: &str, mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = attempt().await {
            return value;
        }
        assert!(
            start.elapsed().as_secs() < 60,
            "timed out waiting until {what}"
        );
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

pub(crate) async fn until(what: &str, mut condition: impl FnMut() -> bool) {
    eventually(what, async || condition().then_some(())).await;
}

pub(crate) struct Instance {
    pub(crate) id: InstanceId,
    pub(crate) session: Arc<dyn Session>,
    pub(crate) events: Arc<Mutex<Vec<Event>>>,
}

impl Instance {
    /// Opens a session in the namespace `shop`, and sends no heartbeat.
    pub(crate) async fn open(store: &RedisStore) -> Result<Self, StoreError> {
        let (id, events) = (InstanceId(unique()), Arc::new(Mutex::new(Vec::new())));
        let heard = events.clone();
        let listener = Arc::new(move |event| heard.lock().push(event));
        let member = Member::new(Some("shop".into()), id, Clock::default(), listener);
        let session = store.open(member).await?;
        Ok(Self {
            id,
            session,
            events,
        })
    }

    pub(crate) async fn join(url: &str) -> Self {
        let instance = Self::open(&RedisStore::new(url).unwrap()).await.unwrap();
        instance.catch_up().await;
        instance
    }

    pub(crate) async fn heartbeat(&self) -> Result<HeartbeatRequest, StoreError> {
        let request = HeartbeatRequest::new(unique(), None);
        self.session.heartbeat(request).await.map(|_| request)
    }

    /// Sends heartbeats until one has succeeded and one has come back.
    pub(crate) async fn catch_up(&self) -> Position {
        let first = unique();
        eventually("an echo comes", async || {
            self.heartbeat().await.ok()?;
            let events = self.events.lock();
            events.iter().rev().find_map(|event| match event {
                Event::Echo { request, position } if request.id > first => Some(*position),
                _ => None,
            })
        })
        .await
    }

    /// Sends heartbeats until the slot can be read.
    pub(crate) async fn reach(&self, id: u32) -> Option<Bytes> {
        eventually("the slot can be read", async || {
            self.heartbeat().await.ok()?;
            self.try_read(id).await.ok()
        })
        .await
    }

    pub(crate) async fn try_read(&self, id: u32) -> Result<Option<Bytes>, StoreError> {
        Ok(self
            .session
            .read(&key(id), None)
            .await?
            .map(|stored| stored.bytes))
    }

    pub(crate) async fn read(&self, id: u32) -> Option<Bytes> {
        self.try_read(id).await.unwrap()
    }

    pub(crate) async fn claim(&self, id: u32, claim: Claim) -> Claimed {
        self.session.claim(&key(id), claim).await.unwrap()
    }

    /// Reads, claims and fills, as a miss does.
    pub(crate) async fn load(&self, id: u32, bytes: &'static str) {
        let seen = self.session.read(&key(id), None).await.unwrap();
        let (token, seen) = (unique(), seen.map(|stored| stored.fingerprint()));
        assert_eq!(self.claim(id, load(token, seen)).await, Claimed::Granted);
        let filled = self
            .session
            .fill(&key(id), Token(token), record(bytes))
            .await;
        assert!(filled.unwrap());
    }

    pub(crate) async fn write(&self, puts: Vec<Put>, invalidations: Vec<Invalidation>) -> Receipt {
        let write = Write::new(puts, invalidations);
        self.session.write(&write).await.unwrap()
    }

    /// The id in the stamp of the cache `products`. Its entries are void once that changes.
    pub(crate) async fn stamp(&self) -> u64 {
        let groups = [Group::Cache("products".into())];
        self.session.stamps(&groups, LONG).await.unwrap()[0].id
    }

    pub(crate) fn count(&self, is_wanted: impl Fn(&Event) -> bool) -> usize {
        self.events
            .lock()
            .iter()
            .filter(|event| is_wanted(event))
            .count()
    }

    pub(crate) fn heartbeats_needed(&self) -> usize {
        self.count(|event| *event == Event::HeartbeatNeeded)
    }

    pub(crate) fn epochs(&self) -> usize {
        self.count(|event| matches!(event, Event::Epoch(_)))
    }
}
