//! Each operation of a session.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use cache_core::store::{
    Beat, Claim, Claimed, Event, Group, InstanceId, Key, LoadWait, Position, Pulse, Receipt,
    Record, Session, StampValue, StoreError, Stored, Token, Write,
};

use super::claims::{Settle, TakeClaim};
use super::parse;
use super::reads::{Read, ReadStart, read_with_care};
use super::stamps::ReadStamps;
use super::state::RedisSession;
use super::write::Apply;
use crate::connection::Reply;
use crate::error::{Result, malformed};
use crate::format::{hex, message, millis, slot};
use crate::script::Script;
use crate::topology::{LARGE, RequestKind};

/// How long `close` waits for Redis to release the lease.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(250);

impl RedisSession {
    /// The entry in what was read of the slot of `key`.
    fn entry_in(&self, key: &Key, bytes: Option<Bytes>) -> Option<Stored> {
        let mut stored = slot::entry(bytes?, || self.sender.clock.now())?;
        self.sender.mark_losses(&mut stored, key);
        Some(stored)
    }
}

#[async_trait]
impl Session for RedisSession {
    async fn heartbeat(&self, beat: Beat) -> Result<Pulse> {
        let (context, view) = (
            &self.sender.router.context,
            self.sender.router.view().await?,
        );
        let (keyspace, sent) = (self.sender.keyspace(), Instant::now());
        self.has_leased.fetch_or(beat.lease.is_some(), Relaxed);
        // A script that is given its time may be given one that is a little behind.
        let lease = beat.lease.map(|lease| millis(lease + view.clock_error()));
        let args = vec![
            self.sender.nonces.next(),
            view.as_argument().into(),
            context.progress.as_argument(self.sender.clock.now()).into(),
            context.losses.as_argument().into(),
            if context.replays { "replay" } else { "" }.into(),
            hex(self.sender.instance().0).into(),
            lease.unwrap_or_default().into(),
            format!("{:x}", beat.scope.0).into(),
            keyspace.instance_channel(self.sender.instance()).into(),
            message::echo(beat).into(),
            keyspace.fleet_channel().into(),
            message::LEASED.into(),
        ];
        let keys = vec![keyspace.control()];
        let reply = self
            .sender
            .eval(Script::Heartbeat, RequestKind::Heartbeat, keys, args)
            .await?;
        let reply = parse::heartbeat(&reply).ok_or_else(malformed)?;
        self.sender.clock.set(reply.pulse.time, sent);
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
        view.record_progress(reply.position, context, &self.sender.router.tasks);
        Ok(reply.pulse)
    }

    async fn read(&self, key: &Key) -> Result<Option<Stored>> {
        let name = self.sender.keyspace().slot(key);
        let bytes = if self.sender.large_caches.contains(&name) {
            Box::pin(read_with_care(&self.sender, name)).await?
        } else {
            self.reads.run(Read(name)).await?
        };
        Ok(self.entry_in(key, bytes))
    }

    async fn read_start(&self, key: &Key, len: usize) -> Result<Option<Stored>> {
        let (name, len) = (
            self.sender.keyspace().slot(key),
            slot::PREFIX_LEN.saturating_add(len),
        );
        Ok(self.entry_in(key, self.starts.run(ReadStart { name, len }).await?))
    }

    async fn claim(&self, key: &Key, claim: Claim) -> Result<Claimed> {
        let claim = TakeClaim::new(self.sender.keyspace().slot(key), claim)?;
        let mut claimed = self.claims.run(claim).await?;
        if let Claimed::Found(stored) = &mut claimed {
            self.sender.mark_losses(stored, key);
        }
        Ok(claimed)
    }

    async fn renew(&self, key: &Key, token: Token, ttl: Duration) -> Result<()> {
        let args = vec![hex(token.0).into(), millis(ttl).into()];
        self.sender
            .eval_on_key(Script::Renew, key, args)
            .await
            .map(drop)
    }

    async fn touch(&self, key: &Key, ttl: Duration) -> Result<()> {
        let args = vec![millis(ttl).into()];
        self.sender
            .eval_on_key(Script::Touch, key, args)
            .await
            .map(drop)
    }

    async fn trim(&self, key: &Key, max_len: usize) -> Result<()> {
        let args = [max_len.min(u32::MAX as usize), LARGE].map(|it| it.to_string().into());
        if self
            .sender
            .eval_on_key(Script::Trim, key, args.into())
            .await?
            == Reply::Integer(1)
        {
            self.sender
                .large_caches
                .note(&self.sender.keyspace().slot(key), LARGE);
        }
        Ok(())
    }

    async fn release(&self, key: &Key, token: Token) -> Result<()> {
        let (key, fill) = (self.sender.keyspace().slot(key), None);
        self.settles
            .run(Settle { key, token, fill })
            .await
            .map(drop)
    }

    async fn fill(&self, key: &Key, token: Token, record: Record) -> Result<bool> {
        let key = self.sender.keyspace().slot(key);
        self.sender.large_caches.note(&key, record.bytes.len());
        self.settles
            .run(Settle {
                key,
                token,
                fill: Some(record),
            })
            .await
    }

    async fn stamps(&self, groups: &[Group], ttl: Duration) -> Result<Vec<StampValue>> {
        let groups = groups.to_vec();
        self.stamps.run(ReadStamps { groups, ttl }).await
    }

    async fn write(&self, write: &Write) -> Result<Receipt> {
        self.writes.run(Apply(write.clone())).await
    }

    fn reaches(&self, key: &Key) -> bool {
        self.sender.router.reaches(
            self.sender
                .router
                .hash_slot(&self.sender.keyspace().slot(key)),
        )
    }

    fn trouble(&self) -> Option<StoreError> {
        self.sender.router.context.trouble.get()
    }

    async fn acknowledge(&self, writer: InstanceId, position: Position) -> Result<()> {
        let channel = self.sender.keyspace().instance_channel(writer);
        let message = message::acknowledged(self.sender.instance(), position);
        self.sender
            .call_control_node("PUBLISH", vec![channel.into(), message.into()])
            .await
    }

    async fn announce_wait(&self, wait: &LoadWait) -> Result<()> {
        let channel = self.sender.keyspace().fleet_channel();
        self.sender
            .call_control_node(
                "PUBLISH",
                vec![channel.into(), message::waiting(wait).into()],
            )
            .await
    }

    #[cfg(feature = "write-behind")]
    fn pending_writes(&self) -> Option<&dyn cache_core::store::behind::PendingWrites> {
        Some(self)
    }

    async fn close(&self) {
        if self.has_leased.load(Relaxed) {
            let field = format!("lease:{}", hex(self.sender.instance().0));
            let give_up = self
                .sender
                .call_control_node("HDEL", vec![self.sender.keyspace().control(), field.into()]);
            // If this fails, the lease runs out by itself.
            let _ = tokio::time::timeout(CLOSE_TIMEOUT, give_up).await;
        }
        self.sender.router.tasks.stop();
        self.sender.router.tasks.finished().await;
    }
}
