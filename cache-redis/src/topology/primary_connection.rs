//! A connection to a primary that is ready for requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use bytes::Bytes;
use cache_core::store::Position;
use futures_util::future::try_join_all;
use parking_lot::Mutex;

use super::clock::{ServerClock, parse_time};
use super::context::Context;
#[cfg(feature = "write-behind")]
use super::durability::Durability;
use super::identity::{Identity, info, info_field};
use super::large::{LARGE, LargeConnection};
use super::probe;
use super::refusal;
use crate::connection::{Command, CommandError, Connection, Reply};
use crate::error::{Result, malformed};
use crate::redis_url::Address;
use crate::script::Script;
use crate::tasks::TaskGroup;

/// A command, or a script with its keys and arguments.
pub(crate) enum Request {
    Command(Command),
    /// One whose reply is known to be large.
    LargeRead(Command),
    Script {
        script: Script,
        keys: Vec<Bytes>,
        args: Vec<Bytes>,
    },
}

pub(super) struct PrimaryConnection {
    pub(super) inner: Arc<Connection>,
    #[cfg(feature = "write-behind")]
    pub(super) durability: Arc<Durability>,
    pub(super) identity: Mutex<Identity>,
    /// The time to give to scripts, on a server that does not serve TIME to them.
    pub(super) given_time: Option<ServerClock>,
    /// Whether a heartbeat has compared this server's identity with the one on record. Until
    /// then it may hold evicted values that a restart or a failover brought back.
    pub(super) verified: AtomicBool,
    /// The identity that a heartbeat last reported.
    pub(super) reported: Mutex<Option<Identity>>,
    /// What this instance last wrote to the server's progress key, and when.
    pub(super) recorded_progress: Mutex<Option<(Position, Instant)>>,
    /// How long the server had run at some time.
    uptime: Option<(Duration, Instant)>,
    large: LargeConnection,
    /// The SHA-1 of each script, in the order of [`Script::ALL`]. A read-only session has none.
    digests: Vec<Bytes>,
}

impl PrimaryConnection {
    /// Connects, finds out what the server is and what it can do, and loads the scripts.
    pub(super) async fn open(
        address: &Address,
        context: &Arc<Context>,
        tasks: &TaskGroup,
    ) -> Result<Self> {
        let connection = Arc::new(context.options.server_dialer.dial(address, tasks).await?);
        context.reached.store(true, SeqCst);
        // First and alone, since a replica is asked this again and again.
        let info = info(&connection).await?;
        let identity = Identity::of_primary(&info, address, context.is_cluster())?;
        let uptime = info_field(&info, "uptime_in_seconds").and_then(|it| it.parse::<u32>().ok());
        let uptime = uptime.map(|it| (Duration::from_secs(it.into()), Instant::now()));
        let (digests, has_time) = if context.is_read_only {
            (Vec::new(), true)
        } else {
            prepare_scripts(&connection, context).await?
        };
        let this = Self {
            digests,
            identity: Mutex::new(identity),
            given_time: (!has_time).then(ServerClock::default),
            verified: AtomicBool::new(context.is_read_only),
            reported: Mutex::default(),
            recorded_progress: Mutex::default(),
            uptime,
            large: LargeConnection::new(context),
            #[cfg(feature = "write-behind")]
            durability: Durability::new(&connection, &info, context),
            inner: connection,
        };
        this.read_clock().await?;
        Ok(this)
    }

    pub(super) fn uptime(&self) -> Option<Duration> {
        self.uptime.map(|(then, at)| then + at.elapsed())
    }

    /// Brings [`Self::given_time`] up to date, if there is one.
    pub(super) async fn read_clock(&self) -> Result<()> {
        if let Some(clock) = &self.given_time {
            let sent = Instant::now();
            let reply = self.inner.call("TIME", &[]).await?;
            clock.set(parse_time(&reply).ok_or_else(malformed)?, sent);
        }
        Ok(())
    }

    /// Sends a request, after ASKING if `asking`. On NOSCRIPT it sends the source of the script.
    pub(super) async fn send(
        &self,
        request: &Request,
        asking: bool,
    ) -> Result<Reply, CommandError> {
        match request {
            Request::Command(command) => {
                self.call(command.name, &command.args, asking, false).await
            }
            Request::LargeRead(command) => {
                self.call(command.name, &command.args, asking, true).await
            }
            Request::Script { script, keys, args } => {
                let digest = self.digests[*script as usize].clone();
                let mut eval_args =
                    [&[digest, keys.len().to_string().into()], &keys[..], args].concat();
                let micros =
                    |clock: &ServerClock| (clock.now().as_nanos() / 1000).to_string().into();
                eval_args.extend(self.given_time.as_ref().map(micros));
                let is_large = args.iter().any(|it| it.len() >= LARGE);
                match self.call("EVALSHA", &eval_args, asking, is_large).await {
                    Err(CommandError::NoScript) => {
                        eval_args[0] = script.source(self.given_time.is_some());
                        self.call("EVAL", &eval_args, asking, is_large).await
                    }
                    reply => reply,
                }
            }
        }
    }

    /// `None` if a second connection could not be told to reach the same server.
    fn known_identity(&self) -> Option<Identity> {
        Some(self.identity.lock().clone()).filter(|it| !it.is_blank())
    }

    async fn call(
        &self,
        name: &'static str,
        args: &[Bytes],
        asking: bool,
        is_large: bool,
    ) -> Result<Reply, CommandError> {
        if asking {
            self.inner.call_asking(name, args).await
        } else if is_large && let Some(identity) = self.known_identity() {
            Box::pin(
                self.large
                    .call((&self.inner, identity), name, args.to_vec()),
            )
            .await
        } else {
            self.inner.call(name, args).await
        }
    }
}

/// Finds out what the server can do, and loads the scripts. Gives their digests, and whether they can
/// read the clock.
async fn prepare_scripts(connection: &Connection, context: &Context) -> Result<(Vec<Bytes>, bool)> {
    let shards = async {
        if !context.is_cluster() {
            probe::shards(connection, context).await;
        }
    };
    let (commands, has_time, ()) = tokio::join!(
        probe::commands(connection, context),
        probe::has_time_in_scripts(connection, context),
        shards
    );
    commands?;
    let digests = Script::ALL
        .iter()
        .map(|script| load_script(connection, script.source(!has_time)));
    Ok((try_join_all(digests).await?, has_time))
}

async fn load_script(connection: &Connection, source: Bytes) -> Result<Bytes> {
    let args = ["LOAD".into(), source];
    let reply = connection.call("SCRIPT", &args).await;
    let digest = reply.map_err(|error| refusal::name_command("SCRIPT|LOAD", error))?;
    digest.into_bytes().ok_or_else(malformed)
}
