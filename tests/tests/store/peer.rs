//! A session with its events, and short ways to use both.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use cache_core::Clock;
use cache_core::store::{
    Claim, Claimed, Event, Group, Guard, HeartbeatReply, HeartbeatRequest, InstanceId, Intent,
    Invalidation, Key, Maintenance, Member, Position, Put, Receipt, Record, Session, StampValue,
    Store, StoreTime, Stored, Target, Token, Write,
};
use parking_lot::Mutex;

/// Outlasts any test.
pub(crate) const LONG: Duration = Duration::from_secs(600);
/// Runs out when a test waits for it.
pub(crate) const SHORT: Duration = Duration::from_millis(20);

const POLL: Duration = Duration::from_millis(5);
const MAX_WAIT: Duration = Duration::from_secs(60);

fn unique() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(1);
    LAST.fetch_add(1, Ordering::Relaxed)
}

pub(crate) fn key(id: u32) -> Key {
    Key::new(format!("products:{id}"))
}

pub(crate) fn tag(name: &str) -> Group {
    Group::Tag(name.into())
}

pub(crate) fn record(text: &'static str) -> Record {
    Record::new(Bytes::from(text), LONG)
}

pub(crate) fn load(token: u64) -> Claim {
    load_over(token, None)
}

pub(crate) fn load_over(token: u64, seen: Option<&Stored>) -> Claim {
    let seen = seen.map(Stored::fingerprint);
    Claim::new(Token(token), LONG, Intent::Load { seen, basis: 0 })
}

pub(crate) fn put(token: u64) -> Claim {
    Claim::new(Token(token), LONG, Intent::Put)
}

pub(crate) fn lasting(ttl: Duration, mut claim: Claim) -> Claim {
    claim.ttl = ttl;
    claim
}

pub(crate) struct Peer {
    pub(crate) id: InstanceId,
    pub(crate) session: Arc<dyn Session>,
    events: Arc<Mutex<Vec<Event>>>,
}

impl Peer {
    /// Opens a session and sends its first heartbeat.
    pub(crate) async fn join(store: &dyn Store, namespace: Option<&str>, clock: Clock) -> Self {
        let (id, events) = (InstanceId(unique()), Arc::new(Mutex::new(Vec::new())));
        let heard = Arc::clone(&events);
        let listener = Arc::new(move |event| heard.lock().push(event));
        let member = Member::new(namespace.map(Arc::from), id, clock, listener);
        let session = store.open(member).await.unwrap();
        let peer = Self {
            id,
            session,
            events,
        };
        peer.heartbeat(None).await;
        peer
    }

    pub(crate) async fn heartbeat(&self, lease: Option<Duration>) -> HeartbeatReply {
        let request = HeartbeatRequest::new(unique(), lease);
        self.session.heartbeat(request).await.unwrap()
    }

    pub(crate) async fn time(&self) -> StoreTime {
        self.heartbeat(None).await.time
    }

    /// Waits until more than `span` has passed on the store's clock, even after rounding.
    pub(crate) async fn outwait(&self, span: Duration) {
        let start = self.time().await;
        while self.time().await.since(start) <= span + POLL {
            tokio::time::sleep(POLL).await;
        }
    }

    pub(crate) async fn read(&self, key: &Key) -> Option<Stored> {
        self.session.read(key, None).await.unwrap()
    }

    pub(crate) async fn text(&self, key: &Key) -> Option<String> {
        let stored = self.read(key).await?;
        Some(String::from_utf8(stored.bytes.into()).unwrap())
    }

    pub(crate) async fn claim(&self, key: &Key, claim: Claim) -> Claimed {
        self.session.claim(key, claim).await.unwrap()
    }

    pub(crate) async fn take(&self, key: &Key, claim: Claim) {
        assert_eq!(self.claim(key, claim).await, Claimed::Granted);
    }

    pub(crate) async fn fill(&self, key: &Key, token: u64, record: Record) -> bool {
        self.session.fill(key, Token(token), record).await.unwrap()
    }

    pub(crate) async fn release(&self, key: &Key, token: u64) {
        self.session
            .maintain(&Maintenance::Release(key.clone(), Token(token)))
            .await
            .unwrap();
    }

    /// Stores an entry the way a load does, and reads it back.
    pub(crate) async fn plant(&self, key: &Key, record: Record) -> Option<Stored> {
        let token = u64::MAX - unique();
        self.take(key, load(token)).await;
        assert!(self.fill(key, token, record).await);
        self.read(key).await
    }

    pub(crate) async fn stamp(&self, group: &Group, ttl: Duration) -> StampValue {
        let groups = std::slice::from_ref(group);
        self.session.stamps(groups, ttl).await.unwrap()[0]
    }

    pub(crate) async fn write(&self, puts: Vec<Put>, invalidations: Vec<Invalidation>) -> Receipt {
        let write = Write::new(puts, invalidations);
        self.session.write(&write).await.unwrap()
    }

    /// Says whether the put was stored.
    pub(crate) async fn put(&self, key: &Key, guard: Guard, record: Record) -> bool {
        let put = Put::new(key.clone(), guard, record);
        self.write(vec![put], vec![]).await.stored[0]
    }

    pub(crate) async fn evict(&self, target: Target) -> Receipt {
        self.write(vec![], vec![Invalidation::Evict(target)]).await
    }

    pub(crate) async fn purge(&self, target: Target) -> Receipt {
        self.write(vec![], vec![Invalidation::Purge(target)]).await
    }

    /// The events that have come so far.
    pub(crate) fn events(&self) -> Vec<Event> {
        self.events.lock().clone()
    }

    /// Waits for an event that `pick` accepts.
    pub(crate) async fn hear<T>(&self, pick: impl Fn(&Event) -> Option<T>) -> T {
        let deadline = tokio::time::Instant::now() + MAX_WAIT;
        loop {
            let events = self.events();
            if let Some(picked) = events.iter().find_map(&pick) {
                return picked;
            }
            let patient = tokio::time::Instant::now() < deadline;
            assert!(patient, "the event is not among {events:#?}");
            tokio::time::sleep(POLL).await;
        }
    }

    pub(crate) async fn expect(&self, expected: Event) {
        self.hear(|event| (*event == expected).then_some(())).await;
    }

    /// Waits for the echo of a new heartbeat, which every earlier broadcast precedes.
    pub(crate) async fn catch_up(&self) -> Position {
        let sent = HeartbeatRequest::new(unique(), None);
        self.session.heartbeat(sent).await.unwrap();
        self.hear(|event| match event {
            Event::Echo { request, position } if *request == sent => Some(*position),
            _ => None,
        })
        .await
    }

    /// Every write that has been broadcast so far.
    pub(crate) async fn writes(&self) -> Vec<(Position, InstanceId, Vec<Invalidation>)> {
        self.catch_up().await;
        let written = |event| match event {
            Event::Written {
                position,
                writer,
                invalidations,
            } => Some((position, writer, invalidations)),
            _ => None,
        };
        self.events().into_iter().filter_map(written).collect()
    }
}
