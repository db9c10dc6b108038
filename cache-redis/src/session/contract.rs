//! Each operation of a session.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use cache_core::store::{
    Claim, Claimed, Group, HeartbeatReply, HeartbeatRequest, Intent, Key, Maintenance, Receipt,
    Record, Session, StampValue, StoreError, Stored, Token, Write,
};
use futures_util::FutureExt;

use super::parse;
use super::state::RedisSession;
use super::step::{Request, SlotStep, StampStep, Step};
use crate::connection::Reply;
use crate::error::{Result, malformed};
use crate::format::{hex, message, slot};
use crate::topology::LARGE;

/// How long `close` waits for Redis to release the lease.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(250);

/// How long `close` waits for its tasks to end, which they cannot while their runtime stands still.
const TASKS_TIMEOUT: Duration = Duration::from_secs(2);

/// What a step answers if Redis had no memory for it.
const NO_ROOM: Reply = Reply::Integer(-1);

impl RedisSession {
    fn run(&self, key: &Key, step: SlotStep) -> impl Future<Output = Result<Reply>> {
        let answer = self.sender.send(Request::on_slot(key, step));
        answer.map(|answer| self.unless_refused(answer?.replies.pop().ok_or_else(malformed)?))
    }

    fn unless_refused(&self, reply: Reply) -> Result<Reply> {
        match reply {
            NO_ROOM => Err(self.link.router.context.trouble.note_out_of_memory()),
            reply => Ok(reply),
        }
    }

    /// The entry in a slot, or only its first `max_len` bytes.
    async fn read_entry(&self, key: &Key, max_len: Option<usize>) -> Result<Option<Stored>> {
        let slot = match max_len {
            None if self.link.habits.has_large_entries(key) => {
                Box::pin(self.link.read_possibly_large(key)).await?
            }
            _ => {
                let reply = self.run(key, max_len.map_or(SlotStep::Read, SlotStep::ReadStart));
                reply
                    .await?
                    .into_bytes()
                    .filter(|it| max_len.is_none() || !it.is_empty())
            }
        };
        let mut stored = slot.and_then(|it| slot::entry(it, || self.link.clock.now()));
        if let Some(stored) = &mut stored {
            self.note_entry(key, stored);
        }
        Ok(stored)
    }

    fn note_entry(&self, key: &Key, stored: &mut Stored) {
        self.link.habits.note_size(key, stored.bytes.len());
        self.link
            .router
            .context
            .losses
            .mark(stored, || self.link.keyspace().slot(key));
    }

    async fn publish(&self, channel: Bytes, message: String) -> Result<()> {
        Box::pin(
            self.link
                .call_control_node("PUBLISH", vec![channel, message.into()]),
        )
        .await
    }
}

#[async_trait]
impl Session for RedisSession {
    async fn heartbeat(&self, request: HeartbeatRequest) -> Result<HeartbeatReply> {
        self.send_heartbeat(request).await
    }

    async fn read(&self, key: &Key, max_len: Option<usize>) -> Result<Option<Stored>> {
        self.read_entry(key, max_len).await
    }

    async fn claim(&self, key: &Key, claim: Claim) -> Result<Claimed> {
        let (habits, points) = (&self.link.habits, self.link.habits.points(key));
        let is_lookup = matches!(claim.intent, Intent::Load { seen: None, .. });
        // With shards each script runs alone, which costs several times what a read does.
        let reads_first =
            self.link.is_sharded() || points.favor_plain_reads() || habits.has_large_entries(key);
        if is_lookup
            && reads_first
            && let Some(stored) = self.read_entry(key, None).await?
        {
            points.note_lookup(Some(stored.bytes.len()));
            return Ok(Claimed::Found(stored));
        }
        let reply = match self.run(key, SlotStep::Claim(claim)).await {
            // A server that refuses writes fails the whole script for another caller's claim.
            Err(error) if is_lookup && !reads_first => {
                let stored = Box::pin(self.read_entry(key, None)).await?;
                return stored.map(Claimed::Found).ok_or(error);
            }
            reply => reply?,
        };
        let mut claimed = parse::claimed(reply).ok_or_else(malformed)?;
        let mut found = None;
        if let Claimed::Found(stored) = &mut claimed {
            self.note_entry(key, stored);
            found = Some(stored.bytes.len());
        }
        if is_lookup {
            points.note_lookup(found);
        }
        Ok(claimed)
    }

    async fn fill(&self, key: &Key, token: Token, record: Record) -> Result<bool> {
        let len = record.bytes.len();
        self.link.habits.note_size(key, len);
        let is_stored = self.run(key, SlotStep::Fill(token, record)).await? == Reply::Integer(1);
        if !is_stored {
            self.link.handovers.note_refused(len);
        }
        Ok(is_stored)
    }

    async fn stamps(&self, groups: &[Group], ttl: Duration) -> Result<Vec<StampValue>> {
        let steps = groups
            .iter()
            .map(|it| Step::Stamp(it.clone(), StampStep::Read(ttl)));
        let answer = self
            .sender
            .send(Request {
                steps: steps.collect(),
                broadcast: None,
            })
            .await?;
        let value = |reply| parse::stamp(&self.unless_refused(reply)?).ok_or_else(malformed);
        answer.replies.into_iter().map(value).collect()
    }

    async fn write(&self, write: &Write) -> Result<Receipt> {
        self.apply(write).await
    }

    async fn maintain(&self, task: &Maintenance) -> Result<()> {
        let (key, step) = match task {
            Maintenance::Renew(key, token, ttl) => (key, SlotStep::Renew(*token, *ttl)),
            Maintenance::Release(key, token) => (key, SlotStep::Release(*token)),
            Maintenance::Touch(key, ttl) => (key, SlotStep::Touch(*ttl)),
            Maintenance::Trim(key, max_len) => (key, SlotStep::Trim(*max_len)),
            Maintenance::Acknowledge(writer, position) => {
                let channel = self.link.keyspace().instance_channel(*writer);
                let message = message::acknowledged(self.link.instance(), *position);
                return self.publish(channel.into(), message).await;
            }
            Maintenance::AnnounceWait(wait) => {
                return self
                    .publish(self.link.fleet_channel.clone(), message::waiting(wait))
                    .await;
            }
        };
        // A trim says whether a large entry stays.
        if self.run(key, step).await? == Reply::Integer(1) {
            self.link.habits.note_size(key, LARGE);
        }
        Ok(())
    }

    fn reaches(&self, key: &Key) -> bool {
        self.link.router.reaches(self.link.hash_slot(key))
    }

    fn trouble(&self) -> Option<StoreError> {
        self.link.router.context.trouble.get()
    }

    #[cfg(feature = "write-behind")]
    fn pending_writes(&self) -> Option<&dyn cache_core::store::behind::PendingWrites> {
        Some(self)
    }

    async fn close(&self) {
        if self.has_leased.load(Relaxed) {
            let field = format!("lease:{}", hex(self.link.instance().0));
            let give_up = self
                .link
                .call_control_node("HDEL", vec![self.link.keyspace().control(), field.into()]);
            // If this fails, the lease runs out by itself.
            let _ = tokio::time::timeout(CLOSE_TIMEOUT, give_up).await;
        }
        self.link.router.tasks.stop();
        let _ = tokio::time::timeout(TASKS_TIMEOUT, self.link.router.tasks.finished()).await;
    }
}
