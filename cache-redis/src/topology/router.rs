//! Takes a request to the primary that has its keys.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::context::Context;
use super::link::{Link, Request};
use super::primary::Primary;
use super::routes::Routes;
use super::scout::Scout;
use super::status::Status;
use crate::connection::{Failure, Reply, hash_slot};
use crate::error::{Result, closed, is_misconfigured, unavailable};
use crate::location::{Address, Topology};
use crate::tasks::{Tasks, ticks};

/// How often the layout is asked for while all is well, while a primary is down, and at most.
const REFRESH: Duration = Duration::from_millis(500);
const REFRESH_IN_TROUBLE: Duration = Duration::from_millis(200);
const REFRESH_AT_MOST: Duration = Duration::from_millis(20);

/// A request chases its slot this many times, and pauses when it has nowhere to go yet.
const HOPS: u32 = 40;
const HOP_PAUSE: Duration = Duration::from_millis(5);

const GUEST_STAY: Duration = Duration::from_secs(10);

/// `open` waits this long for a first answer, and this much longer for the rest.
const TICKS_TO_REACH: u32 = 10;
const TICKS_TO_SET_UP: u32 = 40;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// May use a connection that no heartbeat has checked.
    Heartbeat,
    Data,
    /// Must not be lost without a new epoch.
    Write,
}

pub(crate) struct Router {
    pub(crate) context: Arc<Context>,
    pub(crate) tasks: Tasks,
    routes: Status<Routes>,
    /// Nodes that are importing their first slot, and so are in no layout, with when they came.
    guests: Mutex<HashMap<Address, (Arc<Primary>, Instant)>>,
}

/// What a heartbeat has to tell about the primaries, and will have checked when it is answered.
pub(crate) struct Survey {
    links: Vec<Arc<Link>>,
    /// Empty but for a Cluster: a lone primary is the one that runs the script.
    pub(crate) primaries: String,
    pub(crate) lost_write: Option<Instant>,
}

impl Router {
    /// Starts to connect, and waits a little to see how that goes.
    pub(crate) async fn open(context: Context, tasks: Tasks) -> Result<Arc<Self>> {
        let router = Arc::new(Self {
            context: Arc::new(context),
            tasks,
            routes: Status::pending(),
            guests: Mutex::default(),
        });
        router.tasks.spawn(router.clone().follow_layout());
        let context = &router.context;
        let patience = async {
            ticks(TICKS_TO_REACH).await;
            if context.reached.load(SeqCst) {
                ticks(TICKS_TO_SET_UP).await;
            }
        };
        let attempts = async {
            while router.outcomes().iter().any(Option::is_none) {
                context.progress.notified().await;
            }
        };
        tokio::select! {
            () = patience => {}
            () = attempts => {}
        }
        context.opened.store(true, SeqCst);
        let errors = router.outcomes().into_iter().flatten();
        let mistake = errors.filter_map(Result::err).find(is_misconfigured);
        mistake.map_or(Ok(router), Err)
    }

    fn outcomes(&self) -> Vec<Option<Result<()>>> {
        match self.routes.outcome().map(|_| self.routes.get()) {
            Some(Ok(routes)) => (routes.primaries().map(|primary| primary.outcome()))
                .chain([routes.subscription.connection.outcome()])
                .collect(),
            Some(Err(error)) => vec![Some(Err(error))],
            None => vec![None],
        }
    }

    async fn follow_layout(self: Arc<Self>) {
        let context = &self.context;
        let mut scout = Scout::new(context.clone(), self.tasks.clone());
        loop {
            let layout = scout.layout().await;
            let before = self.routes.get().ok();
            let routes = layout.and_then(|layout| match &before {
                Some(before) if before.layout == layout => Ok(before.clone()),
                _ => Routes::new(layout, before.as_deref(), context, &self.tasks).map(Arc::new),
            });
            // The primaries may be well while nobody can tell us so.
            self.routes.set(routes.or_else(|error| before.ok_or(error)));
            context.progress.notify_one();
            if let Topology::Standalone(_) = context.deployment.topology {
                return;
            }
            (self.guests.lock()).retain(|_, (_, since)| since.elapsed() < GUEST_STAY);

            let in_trouble = || self.outcomes().iter().flatten().any(Result::is_err);
            let pause = if in_trouble() {
                REFRESH_IN_TROUBLE
            } else {
                REFRESH
            };
            tokio::time::sleep(REFRESH_AT_MOST).await;
            let _ = tokio::time::timeout(pause, context.moved.notified()).await;
            if in_trouble() {
                scout.distrust_informant();
            }
        }
    }

    /// Keys for which this is equal can go in one request.
    pub(crate) fn slot(&self, key: &[u8]) -> u16 {
        if self.context.is_cluster() {
            hash_slot(key)
        } else {
            0
        }
    }

    pub(crate) async fn run(
        &self,
        slot: u16,
        purpose: Purpose,
        request: &Request,
    ) -> Result<Reply> {
        let mut primary = self.routes()?.owner(slot)?.clone();
        let mut link = usable(&primary, purpose)?;
        let mut asking = false;
        for _ in 0..HOPS {
            if purpose == Purpose::Write {
                primary.note_write();
            }
            let next = match link.send(request, asking).await {
                Ok(reply) => return Ok(reply),
                Err(Failure::Moved(address)) => self.moved_to(&address, purpose),
                Err(Failure::Ask(address)) => self.importer(address),
                Err(Failure::TryAgain) => None,
                Err(failure) => {
                    if let Failure::ReadOnly = failure {
                        link.connection.close();
                    }
                    return Err(failure.into());
                }
            };
            if let Some(next) = next {
                (primary, link, asking) = next;
                continue;
            }
            tokio::time::sleep(HOP_PAUSE).await;
            let owner = self.routes()?.owner(slot)?.clone();
            // A new owner may need a moment more. The old one will send us on again.
            if let Ok(ready) = usable(&owner, purpose) {
                (primary, link) = (owner, ready);
            }
            asking = false;
        }
        Err(Failure::TryAgain.into())
    }

    fn routes(&self) -> Result<Arc<Routes>> {
        self.routes.get().map_err(|error| {
            if self.tasks.is_stopped() {
                closed()
            } else {
                error
            }
        })
    }

    fn moved_to(&self, address: &Address, purpose: Purpose) -> Option<Hop> {
        self.context.moved.notify_one();
        let primary = self.routes().ok()?.at(address)?.clone();
        let link = usable(&primary, purpose).ok()?;
        Some((primary, link, false))
    }

    /// What a node is importing has just come from one that was checked.
    fn importer(&self, address: Address) -> Option<Hop> {
        let known = self.routes().ok()?.at(&address).cloned();
        let primary = known.unwrap_or_else(|| {
            let mut guests = self.guests.lock();
            let (guest, _) = guests.entry(address).or_insert_with_key(|address| {
                let guest = Primary::start(address.clone(), &self.context, &self.tasks);
                (guest, Instant::now())
            });
            guest.clone()
        });
        let link = primary.link().ok()?;
        Some((primary, link, true))
    }

    /// Comes before a heartbeat, whose echo the subscription must then deliver.
    pub(crate) fn survey(&self) -> Result<Survey> {
        let routes = self.routes()?;
        match routes.subscription.connection.get() {
            Ok(subscriber) => subscriber.expect_message(),
            Err(error) if is_misconfigured(&error) => return Err(error),
            Err(_) => {}
        }
        let (links, mut primaries) = routes.survey();
        if !self.context.is_cluster() {
            primaries.clear();
        }
        Ok(Survey {
            links,
            primaries,
            // After the links: a loss is on record before the link that replaces the loser.
            lost_write: *self.context.lost_write.lock(),
        })
    }

    /// Opens the surveyed connections to data.
    pub(crate) fn confirm(&self, survey: &Survey) {
        let lost_write = &self.context.lost_write;
        (lost_write.lock()).take_if(|lost| Some(*lost) == survey.lost_write);
        for link in &survey.links {
            link.checked.store(true, SeqCst);
        }
    }
}

/// Where to go next, and whether to say ASKING there.
type Hop = (Arc<Primary>, Arc<Link>, bool);

fn usable(primary: &Primary, purpose: Purpose) -> Result<Arc<Link>> {
    let link = primary.link()?;
    if purpose == Purpose::Heartbeat || link.checked.load(SeqCst) {
        return Ok(link);
    }
    let address = &primary.address;
    Err(unavailable(format!(
        "the new connection to Redis at {address} is waiting for a heartbeat"
    )))
}
