//! The store contract, in terms of commands and scripts.

#[cfg(feature = "write-behind")]
mod behind;
mod nonce;
mod parse;
mod read_batcher;
mod state;
mod write;

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use cache_core::store::{
    Beat, Claim, Claimed, Group, InstanceId, Intent, Key, Position, Pulse, Receipt, Record,
    Session, StampValue, StoreError, Stored, Token, Write,
};

pub(crate) use state::RedisSession;

use crate::error::{Result, malformed};
use crate::format::{hex, message, millis, slot};
use crate::script::Script;
use crate::topology::RequestKind;

/// How long `close` waits for Redis to release the lease.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(250);

#[async_trait]
impl Session for RedisSession {
    async fn heartbeat(&self, beat: Beat) -> Result<Pulse> {
        let (keyspace, snapshot) = (self.keyspace(), self.router.snapshot()?);
        let (progress, sent) = (&self.router.context.progress, Instant::now());
        self.has_leased.fetch_or(beat.lease.is_some(), Relaxed);
        let lost_write_age = snapshot
            .lost_write
            .map(|at| at.elapsed().as_micros().to_string());
        let args = vec![
            self.nonces.next(),
            snapshot.primaries.clone().into(),
            lost_write_age.unwrap_or_default().into(),
            hex(self.instance().0).into(),
            // A script that is given its time may be given one that is a little behind.
            beat.lease
                .map(|lease| millis(lease + snapshot.clock_error))
                .unwrap_or_default()
                .into(),
            keyspace.instance_channel(self.instance()).into(),
            message::echo(beat).into(),
            keyspace.fleet_channel().into(),
            message::LEASED.into(),
            snapshot.runs.clone().into(),
            progress.as_argument().into(),
        ];
        let keys = vec![keyspace.control()];
        let reply = self.eval(Script::Heartbeat, RequestKind::Heartbeat, keys, args);
        let (pulse, position, born) = parse::pulse(&reply.await?).ok_or_else(malformed)?;
        self.clock.set(pulse.time, sent);
        progress.note_heartbeat(position, born);
        self.router.context.report_epoch(position);
        self.router.mark_verified(&snapshot);
        Ok(pulse)
    }

    async fn read(&self, key: &Key) -> Result<Option<Stored>> {
        let bytes = self.read_batcher.read(self.keyspace().slot(key)).await?;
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
        parse::claimed(&self.eval_on_key(Script::Claim, key, args).await?).ok_or_else(malformed)
    }

    async fn renew(&self, key: &Key, token: Token, ttl: Duration) -> Result<()> {
        let args = vec![hex(token.0).into(), millis(ttl).into()];
        self.eval_on_key(Script::Renew, key, args).await.map(drop)
    }

    async fn touch(&self, key: &Key, ttl: Duration) -> Result<()> {
        let args = vec![millis(ttl).into()];
        self.eval_on_key(Script::Touch, key, args).await.map(drop)
    }

    async fn trim(&self, key: &Key, max_len: usize) -> Result<()> {
        let args = vec![max_len.min(u32::MAX as usize).to_string().into()];
        self.eval_on_key(Script::Trim, key, args).await.map(drop)
    }

    async fn release(&self, key: &Key, token: Token) -> Result<()> {
        self.settle(key, token, None).await.map(drop)
    }

    async fn fill(&self, key: &Key, token: Token, record: Record) -> Result<bool> {
        self.settle(key, token, Some(record)).await
    }

    async fn stamps(&self, groups: &[Group], ttl: Duration) -> Result<Vec<StampValue>> {
        let mut keys = vec![self.keyspace().control()];
        for group in groups {
            keys.push(self.keyspace().stamp(group)?);
        }
        let args = || {
            let mut args = vec![self.nonces.next(), millis(ttl).into()];
            args.extend(groups.iter().map(|_| self.nonces.next()));
            args
        };
        let reply = self
            .eval_with_retry(Script::Stamps, RequestKind::Data, keys, args)
            .await?;
        let stamps = reply.items().filter(|items| items.len() == groups.len());
        let stamps = stamps.and_then(|items| items.iter().map(parse::stamp).collect());
        stamps.ok_or_else(malformed)
    }

    async fn write(&self, write: &Write) -> Result<Receipt> {
        write::apply(self, write).await
    }

    async fn acknowledge(&self, writer: InstanceId, position: Position) -> Result<()> {
        let channel = self.keyspace().instance_channel(writer);
        let message = message::acknowledged(self.instance(), position);
        self.call_control_node("PUBLISH", vec![channel.into(), message.into()])
            .await
    }

    #[cfg(feature = "write-behind")]
    fn pending_writes(&self) -> Option<&dyn cache_core::store::behind::PendingWrites> {
        Some(self)
    }

    async fn close(&self) {
        if self.has_leased.load(Relaxed) {
            let field = format!("lease:{}", hex(self.instance().0));
            let give_up =
                self.call_control_node("HDEL", vec![self.keyspace().control(), field.into()]);
            // If this fails, the lease runs out by itself.
            let _ = tokio::time::timeout(CLOSE_TIMEOUT, give_up).await;
        }
        self.router.tasks.stop();
        self.router.tasks.finished().await;
    }
}
