//! The store contract, in terms of commands and scripts.

#[cfg(feature = "write-behind")]
mod behind;
mod large_caches;
mod nonce;
mod parse;
mod read_batcher;
mod state;
mod write;

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use cache_core::store::{
    Beat, Claim, Claimed, Event, Group, InstanceId, Intent, Key, Position, Pulse, Receipt, Record,
    Session, StampValue, StoreError, Stored, Token, Write,
};

pub(crate) use state::RedisSession;

use crate::connection::Reply;
use crate::error::{Result, malformed};
use crate::format::{hex, message, millis, slot};
use crate::script::Script;
use crate::topology::{LARGE, RequestKind};

/// How long `close` waits for Redis to release the lease.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(250);

#[async_trait]
impl Session for RedisSession {
    async fn heartbeat(&self, beat: Beat) -> Result<Pulse> {
        let (context, view) = (&self.router.context, self.router.view().await?);
        let (keyspace, sent) = (self.keyspace(), Instant::now());
        self.has_leased.fetch_or(beat.lease.is_some(), Relaxed);
        // A script that is given its time may be given one that is a little behind.
        let lease = beat.lease.map(|lease| millis(lease + view.clock_error()));
        let args = vec![
            self.nonces.next(),
            view.as_argument().into(),
            context.progress.as_argument(self.clock.now()).into(),
            context.losses.as_argument().into(),
            if context.replays { "replay" } else { "" }.into(),
            hex(self.instance().0).into(),
            lease.unwrap_or_default().into(),
            format!("{:x}", beat.scope.0).into(),
            keyspace.instance_channel(self.instance()).into(),
            message::echo(beat).into(),
            keyspace.fleet_channel().into(),
            message::LEASED.into(),
        ];
        let keys = vec![keyspace.control()];
        let reply = self
            .eval(Script::Heartbeat, RequestKind::Heartbeat, keys, args)
            .await?;
        let reply = parse::heartbeat(&reply).ok_or_else(malformed)?;
        self.clock.set(reply.pulse.time, sent);
        context.progress.note_heartbeat(reply.position, reply.born);
        for kept in reply
            .losses
            .into_iter()
            .flat_map(|it| context.losses.update(it))
        {
            context.emit(Event::RolledBack { kept });
        }
        context.report_epoch(reply.position);
        view.mark_verified();
        view.record_progress(reply.position, context, &self.router.tasks);
        Ok(reply.pulse)
    }

    async fn read(&self, key: &Key) -> Result<Option<Stored>> {
        let bytes = self.read_batcher.read(self.keyspace().slot(key)).await?;
        let mut stored = bytes.and_then(|bytes| slot::entry(bytes, || self.clock.now()));
        if let Some(stored) = &mut stored {
            self.mark_losses(stored, key);
        }
        Ok(stored)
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
        let reply = self.eval_on_key(Script::Claim, key, args).await?;
        let mut claimed = parse::claimed(&reply).ok_or_else(malformed)?;
        if let Claimed::Found(stored) = &mut claimed {
            self.mark_losses(stored, key);
        }
        Ok(claimed)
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
        let args = [max_len.min(u32::MAX as usize), LARGE].map(|it| it.to_string().into());
        if self.eval_on_key(Script::Trim, key, args.into()).await? == Reply::Integer(1) {
            self.read_batcher
                .note_length(&self.keyspace().slot(key), LARGE);
        }
        Ok(())
    }

    async fn release(&self, key: &Key, token: Token) -> Result<()> {
        self.settle(key, token, None).await.map(drop)
    }

    async fn fill(&self, key: &Key, token: Token, record: Record) -> Result<bool> {
        self.read_batcher
            .note_length(&self.keyspace().slot(key), record.bytes.len());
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

    fn reaches(&self, key: &Key) -> bool {
        self.router
            .reaches(self.router.hash_slot(&self.keyspace().slot(key)))
    }

    fn trouble(&self) -> Option<StoreError> {
        self.router.context.trouble.get()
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
