//! An instance's L2, put together from its parts.

use std::sync::Arc;

use futures_util::future::join;

use super::claims::Claims;
use super::client::StoreClient;
use super::heartbeat::Heartbeat;
use super::inbox::Inbox;
use super::outbox::Outbox;
use super::subscriber::Subscriber;
use crate::config::Config;
use crate::entry::encryption::Keyring;
use crate::entry::{DependencyList, key};
use crate::runtime::Clock;
use crate::store::{InstanceId, LeaseScope, Member, Store, StoreError};

pub(crate) struct L2 {
    pub(crate) client: Arc<StoreClient>,
    pub(crate) subscriber: Arc<Subscriber>,
    pub(crate) heartbeat: Heartbeat,
    pub(super) claims: Arc<Claims>,
    pub(crate) outbox: Arc<Outbox>,
    pub(crate) keyring: Option<Keyring>,
}

impl L2 {
    /// Joins the namespace. Calls skip the store until a heartbeat has succeeded.
    pub(crate) async fn open(
        store: &dyn Store,
        id: InstanceId,
        config: &Config,
        clock: &Clock,
        inbox: Arc<dyn Inbox>,
        keyring: Option<Keyring>,
    ) -> Result<Self, StoreError> {
        let outbox = Arc::new(Outbox::new(clock, inbox.clone(), config.replays()));
        let subscriber = Arc::new(Subscriber::new(id, clock.clone(), inbox, outbox.clone()));
        let listener = Arc::new({
            let subscriber = subscriber.clone();
            move |event| subscriber.hear(event)
        });
        let namespace = config.namespace_name().map(key::escape);
        let mut member = Member::new(namespace.clone(), id, clock.clone(), listener);
        member.heartbeat_interval = config.interval();
        member.replays = config.replays();
        let session = store.open(member).await?;
        let namespace = namespace.unwrap_or_default();
        let client = Arc::new(StoreClient::new(
            session,
            namespace,
            clock.clone(),
            config.timeout(),
        ));
        Ok(Self {
            heartbeat: Heartbeat::new(
                client.clone(),
                subscriber.clone(),
                outbox.clone(),
                config.interval(),
            ),
            claims: Arc::new(Claims::new(id, outbox.clone())),
            client,
            subscriber,
            outbox,
            keyring,
        })
    }

    /// If `list` makes an entry of the cache with this escaped name strict, has writers wait for this
    /// instance when they name that cache or one that it depends on. It comes before anyone can find
    /// the entry.
    pub(crate) fn require_lease_for(&self, list: &DependencyList, cache: &str) {
        if list.is_strict {
            let scopes = list.caches().into_iter().map(LeaseScope::of);
            self.heartbeat
                .require_lease(scopes.fold(LeaseScope::of(cache), LeaseScope::with));
        }
    }

    /// Its share of the instance's background task. It never ends.
    pub(crate) async fn run(&self) {
        join(
            self.heartbeat.keep_sending(),
            self.outbox.keep_sending(&self.client),
        )
        .await;
    }

    /// Its share of the instance's tick.
    pub(crate) fn tick(&self) {
        self.claims.renew(self.client.clock.mono_time());
        self.outbox.tick();
    }

    /// Sends what is waiting, and leaves the fleet.
    pub(crate) async fn close(&self) {
        self.outbox.send_all(&self.client).await;
        self.heartbeat.stop();
        self.client.breaker.open();
        self.client.session.close().await;
    }
}
