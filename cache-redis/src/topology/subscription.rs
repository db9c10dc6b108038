//! Keeps the instance subscribed, on the server that publishes the writes.
//!
//! Echoes and acknowledgements arrive on the same connection, so they are ordered with the writes.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cache_core::store::Event;
use tokio_util::sync::DropGuard;

use super::backoff::Backoff;
use super::context::Context;
use super::last_attempt::LastAttempt;
use super::probe;
use crate::connection::{CommandError, Connection};
use crate::error::Result;
use crate::format::message;
use crate::redis_url::Address;
use crate::tasks::TaskGroup;

pub(super) struct Subscription {
    pub(super) address: Address,
    pub(super) connection: Arc<LastAttempt<Connection>>,
    _stop_on_drop: DropGuard,
}

impl Subscription {
    pub(super) fn start(address: Address, context: &Arc<Context>, tasks: &TaskGroup) -> Arc<Self> {
        let (tasks, stop_on_drop) = tasks.child();
        let subscription = Arc::new(Self {
            address: address.clone(),
            connection: Arc::new(LastAttempt::pending()),
            _stop_on_drop: stop_on_drop,
        });
        let (last_attempt, context) = (subscription.connection.clone(), context.clone());
        tasks.clone().spawn(async move {
            let mut backoff = Backoff::default();
            loop {
                let start = Instant::now();
                let Err(error) = listen(&address, &last_attempt, &context, &tasks).await;
                last_attempt.set(Err(error.clone()));
                context.attempt_ended.notify_one();
                if start.elapsed() > Duration::from_secs(1) {
                    backoff.reset();
                }
                backoff.wait(&error).await;
            }
        });
        subscription
    }
}

/// Connects, subscribes and passes messages to the listener, until the connection fails.
async fn listen(
    address: &Address,
    last_attempt: &LastAttempt<Connection>,
    context: &Context,
    tasks: &TaskGroup,
) -> Result<Infallible> {
    let dialer = &context.options.server_dialer;
    let connection = Arc::new(dialer.dial_subscriber(address, tasks).await?);
    let keyspace = &context.keyspace;
    let channels = [
        keyspace.fleet_channel(),
        keyspace.instance_channel(context.instance),
    ];
    let subscribed = connection.subscribe(&channels.map(Into::into)).await;
    let mut messages = subscribed.map_err(|error| match error {
        CommandError::Denied { command: false } => probe::denied_channels(context),
        error => probe::name_command("SUBSCRIBE", error),
    })?;
    last_attempt.set(Ok(connection.clone()));
    context.attempt_ended.notify_one();
    context.request_heartbeat();

    loop {
        tokio::select! {
            biased;
            message = messages.next() => {
                // A lost or unreadable message may have been a write, which a heartbeat will show.
                let event = message.and_then(|message| message::parse(&message));
                context.emit(event.unwrap_or(Event::Doubt));
            }
            () = connection.closed() => return Err(connection.lost_error()),
        }
    }
}
