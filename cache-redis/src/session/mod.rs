//! The store contract, in terms of commands and scripts.

#[cfg(feature = "write-behind")]
mod behind;
mod clock;
mod nonce;
mod reader;
mod write;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use cache_core::store::{
    Beat, Claim, Claimed, Group, InstanceId, Intent, Key, Member, Position, Pulse, Receipt, Record,
    Session, StampValue, StoreError, Stored, Token, Write,
};
use tokio_util::sync::DropGuard;

use crate::connection::{Command, Reply};
use crate::error::{Result, malformed, misconfigured};
use crate::format::{Names, from_hex, from_micros, hex, message, millis, slot};
use crate::script::Script;
use crate::tasks::Tasks;
use crate::topology::{Context, Deployment, Purpose, Request, Router};
use clock::ServerClock;
use nonce::Nonces;
use reader::Reader;

/// How long `close` tries to give up the lease.
const FAREWELL: Duration = Duration::from_millis(250);

pub(crate) struct RedisSession {
    router: Arc<Router>,
    reader: Reader,
    clock: ServerClock,
    nonces: Nonces,
    has_leased: AtomicBool,
    _stop_on_drop: DropGuard,
}

impl RedisSession {
    pub(crate) async fn open(deployment: Arc<Deployment>, member: Member) -> Result<Self> {
        let namespace = member.namespace.filter(|name| !name.is_empty());
        let namespace = namespace.ok_or_else(|| {
            misconfigured(
                "Redis needs a `namespace` in the config, to keep this service's keys apart",
            )
        })?;
        let names = Names::new(namespace, deployment.servers.database);
        let context = Context::new(deployment, names, member.id, member.listener);
        let (tasks, stop_on_drop) = Tasks::default().child();
        let router = Router::open(context, tasks).await?;
        Ok(Self {
            reader: Reader::start(router.clone()),
            router,
            clock: ServerClock::default(),
            nonces: Nonces::default(),
            has_leased: AtomicBool::new(false),
            _stop_on_drop: stop_on_drop,
        })
    }

    fn names(&self) -> &Names {
        &self.router.context.names
    }

    fn instance(&self) -> InstanceId {
        self.router.context.instance
    }

    /// Runs a script on one or more keys of one Cluster slot.
    async fn eval(
        &self,
        script: Script,
        purpose: Purpose,
        keys: Vec<Bytes>,
        args: Vec<Bytes>,
    ) -> Result<Reply> {
        let slot = keys.first().map_or(0, |key| self.router.slot(key));
        let request = Request::Script { script, keys, args };
        self.router.run(slot, purpose, &request).await
    }

    async fn on_slot(&self, script: Script, key: &Key, args: Vec<Bytes>) -> Result<Reply> {
        let keys = vec![self.names().slot(key)];
        self.eval(script, Purpose::Data, keys, args).await
    }

    async fn on_control_node(&self, name: &'static str, args: Vec<Bytes>) -> Result<()> {
        let slot = self.router.slot(&self.names().control());
        let request = Request::Plain(Command { name, args });
        self.router.run(slot, Purpose::Data, &request).await?;
        Ok(())
    }

    async fn settle(&self, key: &Key, token: Token, fill: Option<Record>) -> Result<bool> {
        let mut args = vec![
            hex(token.0).into(),
            self.names().fleet_channel().into(),
            message::settled(key).into(),
        ];
        if let Some(record) = fill {
            args.extend(slot::record(&record));
        }
        Ok(self.on_slot(Script::Settle, key, args).await? == Reply::Integer(1))
    }
}

#[async_trait]
impl Session for RedisSession {
    async fn heartbeat(&self, beat: Beat) -> Result<Pulse> {
        let (names, survey) = (self.names(), self.router.survey()?);
        self.has_leased.fetch_or(beat.lease.is_some(), Relaxed);
        let lost_write_age = survey
            .lost_write
            .map(|at| at.elapsed().as_micros().to_string());
        let args = vec![
            self.nonces.next(),
            survey.primaries.clone().into(),
            lost_write_age.unwrap_or_default().into(),
            hex(self.instance().0).into(),
            beat.lease.map(millis).unwrap_or_default().into(),
            names.instance_channel(self.instance()).into(),
            message::echo(beat).into(),
            names.fleet_channel().into(),
            message::LEASED.into(),
        ];
        let keys = vec![names.control()];
        let reply = self.eval(Script::Heartbeat, Purpose::Heartbeat, keys, args);
        let (pulse, position) = pulse(&reply.await?).ok_or_else(malformed)?;
        self.clock.set(pulse.time);
        self.router.context.found(position);
        self.router.confirm(&survey);
        Ok(pulse)
    }

    async fn read(&self, key: &Key) -> Result<Option<Stored>> {
        let bytes = self.reader.read(self.names().slot(key)).await?;
        Ok(bytes.and_then(|bytes| slot::entry(bytes, || self.clock.now())))
    }

    async fn claim(&self, key: &Key, claim: Claim) -> Result<Claimed> {
        let (kind, basis, seen) = match claim.intent {
            Intent::Load { seen, basis } => ("L", basis, seen),
            Intent::Put => ("P", 0, None),
            _ => return Err(StoreError::unsupported()),
        };
        let (token, ttl) = (hex(claim.token.0), millis(claim.ttl));
        let mut args = vec![kind.into(), token.into(), ttl.into(), hex(basis).into()];
        args.extend(seen);
        claimed(&self.on_slot(Script::Claim, key, args).await?).ok_or_else(malformed)
    }

    async fn renew(&self, key: &Key, token: Token, ttl: Duration) -> Result<()> {
        let args = vec![hex(token.0).into(), millis(ttl).into()];
        self.on_slot(Script::Renew, key, args).await.map(drop)
    }

    async fn touch(&self, key: &Key, ttl: Duration) -> Result<()> {
        let args = vec![millis(ttl).into()];
        self.on_slot(Script::Touch, key, args).await.map(drop)
    }

    async fn trim(&self, key: &Key, max_len: usize) -> Result<()> {
        let args = vec![max_len.min(u32::MAX as usize).to_string().into()];
        self.on_slot(Script::Trim, key, args).await.map(drop)
    }

    async fn release(&self, key: &Key, token: Token) -> Result<()> {
        self.settle(key, token, None).await.map(drop)
    }

    async fn fill(&self, key: &Key, token: Token, record: Record) -> Result<bool> {
        self.settle(key, token, Some(record)).await
    }

    async fn stamps(&self, groups: &[Group], ttl: Duration) -> Result<Vec<StampValue>> {
        let mut keys = vec![self.names().control()];
        let mut args = vec![self.nonces.next(), millis(ttl).into()];
        for group in groups {
            keys.push(self.names().stamp(group)?);
            args.push(self.nonces.next());
        }
        let reply = self.eval(Script::Stamps, Purpose::Data, keys, args).await?;
        let stamps = reply.items().filter(|items| items.len() == groups.len());
        let stamps = stamps.and_then(|items| items.iter().map(stamp).collect());
        stamps.ok_or_else(malformed)
    }

    async fn write(&self, write: &Write) -> Result<Receipt> {
        write::apply(self, write).await
    }

    async fn acknowledge(&self, writer: InstanceId, position: Position) -> Result<()> {
        let channel = self.names().instance_channel(writer);
        let message = message::acknowledged(self.instance(), position);
        self.on_control_node("PUBLISH", vec![channel.into(), message.into()])
            .await
    }

    #[cfg(feature = "write-behind")]
    fn pending_writes(&self) -> Option<&dyn cache_core::store::behind::PendingWrites> {
        Some(self)
    }

    async fn close(&self) {
        if self.has_leased.load(Relaxed) {
            let field = format!("lease:{}", hex(self.instance().0));
            let give_up = self.on_control_node("HDEL", vec![self.names().control(), field.into()]);
            // If this fails, the lease runs out by itself.
            let _ = tokio::time::timeout(FAREWELL, give_up).await;
        }
        self.router.tasks.stop();
        self.router.tasks.finished().await;
    }
}

fn position(epoch: &Reply, count: &Reply) -> Option<Position> {
    Some(Position::new(from_hex(epoch.text()?)?, count.number()?))
}

fn pulse(reply: &Reply) -> Option<(Pulse, Position)> {
    let [time, epoch, count, leases] = reply.items()? else {
        return None;
    };
    let pulse = Pulse::new(from_micros(time.number()?), *leases == Reply::Integer(1));
    Some((pulse, position(epoch, count)?))
}

fn claimed(reply: &Reply) -> Option<Claimed> {
    Some(match reply.items()? {
        [Reply::Integer(0)] => Claimed::Granted,
        [Reply::Integer(1), Reply::Bytes(entry), purged] => {
            let purged = Some(purged.number()?).filter(|micros| *micros != 0);
            Claimed::Found(Stored::new(entry.clone(), purged.map(from_micros)))
        }
        [Reply::Integer(2), token] => Claimed::Loading(Token(from_hex(token.text()?)?)),
        [Reply::Integer(3)] => Claimed::Writing,
        _ => return None,
    })
}

fn stamp(reply: &Reply) -> Option<StampValue> {
    let [revision, purged, held_millis, id] = reply.items()? else {
        return None;
    };
    let (id, purged_at) = (from_hex(id.text()?)?, from_micros(purged.number()?));
    let held_until = from_micros(held_millis.number::<u64>()?.checked_mul(1000)?);
    Some(StampValue::new(id, revision.number()?, purged_at).with_hold(held_until))
}
