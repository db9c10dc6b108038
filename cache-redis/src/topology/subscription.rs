//! Keeps the instance subscribed, on the server that publishes the writes.
//!
//! Echoes and acknowledgements arrive on the same connection, so they are ordered with the writes.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use cache_core::store::Event;
use tokio_util::sync::DropGuard;

use super::backoff::Backoff;
use super::context::Context;
use super::last_attempt::LastAttempt;
use super::primary::Primary;
use super::probe;
use super::refusal;
use crate::connection::{CommandError, Connection, Messages};
use crate::error::Result;
use crate::format::message;
use crate::redis_url::Address;
use crate::tasks::{TaskGroup, ticks};

/// How long a new connection waits for the one that it replaces to catch up.
const HAND_OVER_TICKS: u32 = 3;

const PRIMARY_POLL: Duration = Duration::from_millis(10);

pub(super) struct Subscription {
    pub(super) address: Address,
    pub(super) connection: Arc<LastAttempt<Connection>>,
    _stop_on_drop: DropGuard,
}

impl Subscription {
    pub(super) fn start(
        primary: &Arc<Primary>,
        context: &Arc<Context>,
        tasks: &TaskGroup,
    ) -> Arc<Self> {
        let (address, primary) = (primary.address.clone(), Arc::downgrade(primary));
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
                let last_attempt_worked = last_attempt.get().is_ok();
                last_attempt.set(Err(error.clone()));
                context.attempt_ended.notify_one();
                if start.elapsed() > Backoff::STAYED_UP && last_attempt_worked {
                    backoff.reset();
                }
                backoff.wait(&error).await;
                // The first message may show a gap, which drops L1. By then L2 should be readable.
                while primary.upgrade().is_some_and(|it| it.connection().is_err()) {
                    tokio::time::sleep(PRIMARY_POLL).await;
                }
            }
        });
        subscription
    }
}

/// Connects, subscribes and passes messages to the listener, until the connection fails. Before its
/// credentials expire, another connection takes over.
async fn listen(
    address: &Address,
    last_attempt: &LastAttempt<Connection>,
    context: &Context,
    tasks: &TaskGroup,
) -> Result<Infallible> {
    let dialer = &context.options.server_dialer;
    let mut credentials = dialer.login.fetch().await?;
    let mut connection = Arc::new(dialer.dial_subscriber(address, &credentials, tasks).await?);
    let mut messages = subscribe(&connection, context).await?;
    last_attempt.set(Ok(connection.clone()));
    context.attempt_ended.notify_one();
    context.request_heartbeat();

    loop {
        let successor = async {
            loop {
                let next = dialer.login.successor(&credentials).await;
                match dialer.dial_subscriber(address, &next, tasks).await {
                    Ok(connection) => return (Arc::new(connection), next),
                    Err(error) => {
                        tracing::warn!(%error, "Redis did not take the renewed credentials");
                    }
                }
            }
        };
        let (successor, next) = tokio::select! {
            biased;
            never = emit_all(&mut messages, context) => match never {},
            () = connection.closed() => return Err(connection.lost_error()),
            successor = successor => successor,
        };
        let mut later = subscribe(&successor, context).await?;
        last_attempt.set(Ok(successor.clone()));
        // Its echo makes sure that a first message comes.
        context.request_heartbeat();
        tokio::select! {
            () = hand_over(&mut messages, &mut later, context) => {}
            // The next echo shows whether a message was lost.
            () = ticks(HAND_OVER_TICKS) => {}
        }
        (connection, messages, credentials) = (successor, later, next);
    }
}

pub(super) async fn subscribe(connection: &Connection, context: &Context) -> Result<Messages> {
    let keyspace = &context.keyspace;
    let channels = [
        keyspace.fleet_channel(),
        keyspace.instance_channel(context.instance),
    ];
    let subscribed = connection.subscribe(&channels.map(Into::into)).await;
    subscribed.map_err(|error| match error {
        CommandError::Denied { command: false } => probe::denied_channels(context),
        error => refusal::name_command("SUBSCRIBE", error),
    })
}

/// Emits what came only on the `earlier` connection, and then the first message that came on both.
async fn hand_over(earlier: &mut Messages, later: &mut Messages, context: &Context) {
    // Only a message with a position is sure to be like no other.
    let has_position = |message: &Bytes| {
        matches!(
            message::parse(message),
            Some(Event::Written { .. } | Event::Echo { .. })
        )
    };
    let first = loop {
        if let Some(message) = later.next().await.filter(has_position) {
            break message;
        }
    };
    loop {
        let message = earlier.next().await;
        emit(message.as_ref(), context);
        if message.as_ref() == Some(&first) {
            return;
        }
    }
}

async fn emit_all(messages: &mut Messages, context: &Context) -> Infallible {
    loop {
        emit(messages.next().await.as_ref(), context);
    }
}

/// A lost or unreadable message may have been a write, which a heartbeat will show.
fn emit(message: Option<&Bytes>, context: &Context) {
    context.emit(
        message
            .and_then(|it| message::parse(it))
            .unwrap_or(Event::HeartbeatNeeded),
    );
}
