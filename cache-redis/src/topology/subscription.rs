//! Keeps the instance subscribed, on the server that publishes the writes.
//!
//! Echoes and acknowledgements come down the same connection, and so in order with the writes.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cache_core::store::Event;
use tokio_util::sync::DropGuard;

use super::context::Context;
use super::probe;
use super::status::{Backoff, Status};
use crate::connection::{Connection, Failure};
use crate::error::Result;
use crate::format::message;
use crate::location::Address;
use crate::tasks::Tasks;

pub(super) struct Subscription {
    pub(super) address: Address,
    pub(super) connection: Arc<Status<Connection>>,
    _stop_on_drop: DropGuard,
}

impl Subscription {
    pub(super) fn start(address: Address, context: &Arc<Context>, tasks: &Tasks) -> Arc<Self> {
        let (tasks, stop_on_drop) = tasks.child();
        let subscription = Arc::new(Self {
            address: address.clone(),
            connection: Arc::new(Status::pending()),
            _stop_on_drop: stop_on_drop,
        });
        let (status, context) = (subscription.connection.clone(), context.clone());
        tasks.clone().spawn(async move {
            let mut backoff = Backoff::default();
            loop {
                let start = Instant::now();
                let Err(error) = listen(&address, &status, &context, &tasks).await;
                status.set(Err(error.clone()));
                context.progress.notify_one();
                if start.elapsed() > Duration::from_secs(1) {
                    backoff.reset();
                }
                backoff.wait(&error).await;
            }
        });
        subscription
    }
}

async fn listen(
    address: &Address,
    status: &Status<Connection>,
    context: &Context,
    tasks: &Tasks,
) -> Result<Infallible> {
    let dialer = &context.deployment.servers;
    let connection = Arc::new(dialer.dial_subscriber(address, tasks).await?);
    let names = &context.names;
    let channels = [
        names.fleet_channel(),
        names.instance_channel(context.instance),
    ];
    let subscribed = connection.subscribe(&channels.map(Into::into)).await;
    let mut messages = subscribed.map_err(|failure| match failure {
        Failure::Denied { command: false } => probe::denied_channels(context),
        failure => probe::blame("SUBSCRIBE", failure),
    })?;
    status.set(Ok(connection.clone()));
    context.progress.notify_one();
    context.doubt();

    loop {
        tokio::select! {
            biased;
            message = messages.next() => {
                let event = message.and_then(|message| message::parse(&message));
                context.tell(event.unwrap_or(Event::Doubt));
            }
            () = connection.closed() => return Err(connection.lost()),
        }
    }
}
