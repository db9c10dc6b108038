//! Pending writes, in terms of the scripts in `script/behind`.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use cache_core::store::Key;
use cache_core::store::behind::{
    Appended, Backlog, Item, Outcome, Part, Pending, PendingWrites, Take, Taken,
};

use super::state::RedisSession;
use crate::connection::{Command, Reply};
use crate::error::{Result, is_misconfigured, malformed, misconfigured, refused, unavailable};
use crate::script::Script;
use crate::topology::{Durability, Request, RequestKind};

/// Sent as the amount of a write that sets a value, and so adds to no counter.
const NO_AMOUNT: &str = "-";

impl RedisSession {
    /// Runs a script on the keys that hold a cache's pending writes.
    async fn eval_on_pending(
        &self,
        script: Script,
        cache: &str,
        args: Vec<Bytes>,
    ) -> Result<Reply> {
        let keys = self.link.keyspace().pending_writes(cache);
        self.link.eval(script, RequestKind::Data, keys, args).await
    }

    /// Tries the commands that only write-behind needs, in forms that change nothing.
    async fn check_permissions(&self) -> Result<()> {
        let name = &*self.link.keyspace().probe();
        let hash_slot = self.link.router.hash_slot(name.as_bytes());
        for probe in [
            Command::new("HGET", &[name, ""]),
            Command::new("HMGET", &[name, ""]),
            Command::new("HINCRBY", &[name, "", "no number"]),
            Command::new("ZADD", &[name, "XX", "0", ""]),
            Command::new("ZREM", &[name, ""]),
            Command::new("ZCARD", &[name]),
            Command::new("ZSCORE", &[name, ""]),
            Command::new("ZRANGE", &[name, "0", "0"]),
        ] {
            let (command, request) = (probe.name.to_lowercase(), Request::Command(probe));
            match self
                .link
                .router
                .run(hash_slot, RequestKind::Data, &request)
                .await
            {
                Err(error) if is_misconfigured(&error) => {
                    return Err(misconfigured(format!("{error}: add +{command}")));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// What the primary with the cache's pending writes can promise of them.
    async fn durability(&self, cache: &str) -> Result<Arc<Durability>> {
        let router = &self.link.router;
        let key = self.link.keyspace().unused_beside_pending_writes(cache);
        router.durability(router.hash_slot(&key)).await
    }

    /// Runs a script that says how many replicas must have its change, and takes the pause of
    /// `replicas.lua` after its `args`.
    async fn eval_for_replicas(
        &self,
        script: Script,
        cache: &str,
        mut args: Vec<Bytes>,
        server: &Durability,
    ) -> Result<(Reply, Arc<Durability>)> {
        let (router, keys) = (
            &self.link.router,
            self.link.keyspace().pending_writes(cache),
        );
        let hash_slot = keys.first().map_or(0, |key| router.hash_slot(key));
        args.push(arg(server.failover_notice().as_micros()));
        router
            .run_with_durability(hash_slot, &Request::Script { script, keys, args })
            .await
    }

    async fn await_replicas(
        &self,
        cache: &str,
        server: Arc<Durability>,
        replicas: &Reply,
    ) -> Result<()> {
        match replicas.number().ok_or_else(malformed)? {
            0 => Ok(()),
            replicas => {
                let key = self.link.keyspace().unused_beside_pending_writes(cache);
                server.await_replicas(replicas, key).await
            }
        }
    }
}

#[async_trait]
impl PendingWrites for RedisSession {
    async fn append(
        &self,
        key: &Key,
        bytes: Bytes,
        amount: Option<i64>,
        limit: u64,
    ) -> Result<Appended> {
        let (cache, amount) = (key.cache(), amount.map_or(NO_AMOUNT.into(), arg));
        let owner = self.durability(cache).await?;
        let facts = owner.facts().await?;
        if facts.may_evict {
            return Ok(Appended::MayEvict);
        }
        let args = vec![
            arg(key.as_str()),
            bytes,
            amount,
            arg(limit),
            facts.run_id.into(),
        ];
        let (reply, server) = self
            .eval_for_replicas(Script::Append, cache, args, &owner)
            .await?;
        match reply {
            Reply::Array(replicas) => {
                // A redirect has led to a server that was not asked before the write.
                if !Arc::ptr_eq(&server, &owner)
                    && !server.facts().await.is_ok_and(|it| !it.may_evict)
                {
                    return Err(unavailable(
                        "the write has reached a Cluster node that may not keep it",
                    ));
                }
                let replicas = replicas.first().ok_or_else(malformed)?;
                self.await_replicas(cache, server, replicas).await?;
                Ok(Appended::Stored)
            }
            Reply::Integer(1) => Ok(Appended::Full),
            Reply::Integer(2) => Ok(Appended::Overflow),
            Reply::Integer(3) => Ok(Appended::OtherKind),
            Reply::Integer(4) => Err(refused(
                "a replica has just left Redis, and may be its new primary; try again soon",
            )),
            Reply::Integer(5) => Err(refused(
                "Redis has restarted or failed over, and the key's earlier increments must be \
                 flushed first; if they are a dead letter, replay or discard that",
            )),
            _ => Err(malformed()),
        }
    }

    async fn pending(&self, key: &Key) -> Result<Pending> {
        let args = vec![arg(key.as_str())];
        let reply = self
            .eval_on_pending(Script::Pending, key.cache(), args)
            .await?;
        pending(&reply).ok_or_else(malformed)
    }

    async fn take(&self, cache: &str, take: Take) -> Result<Taken> {
        let args = vec![
            arg(take.limit),
            arg(take.delay.as_micros()),
            arg(take.lease.as_micros()),
            arg(take.rate.unwrap_or(0)),
            arg(u8::from(take.retries_first)),
        ];
        let owner = self.durability(cache).await?;
        // A batch that could not be confirmed is not to be claimed at all.
        owner.facts().await?;
        let (reply, server) = self
            .eval_for_replicas(Script::Take, cache, args, &owner)
            .await?;
        let taken = taken(&reply).ok_or_else(malformed)?;
        // A successor that did not know of the batch would merge new increments into its sums, and
        // send those again under a higher sequence.
        if let (Taken::Batch(token, items), Some([.., replicas])) = (&taken, reply.items())
            && let Err(error) = self.await_replicas(cache, server, replicas).await
        {
            // If this fails too, the batch waits until its lease ends.
            let keys: Vec<_> = items.iter().map(|item| item.key.clone()).collect();
            let release = Outcome::Split(keys.len() as u64);
            _ = self.settle(cache, *token, &keys, &release).await;
            return Err(error);
        }
        Ok(taken)
    }

    async fn settle(
        &self,
        cache: &str,
        token: u64,
        keys: &[Key],
        outcome: &Outcome,
    ) -> Result<u64> {
        let mut args = vec![arg(token)];
        match outcome {
            Outcome::Confirmed => args.push("confirmed".into()),
            Outcome::Split(width) => args.extend(["split".into(), arg(width)]),
            Outcome::Postponed(pause) => args.extend(["postponed".into(), arg(pause.as_micros())]),
            Outcome::Blamed {
                cause,
                backoff,
                attempts,
                limit,
            } => {
                args.extend(["blamed".into(), arg(cause), arg(backoff.as_micros())]);
                args.extend([arg(attempts), arg(limit)]);
            }
        }
        // The script expects the keys from `ARGV[7]` on.
        args.resize(6, Bytes::new());
        args.extend(keys.iter().map(|key| arg(key.as_str())));
        let reply = self
            .eval_on_pending(Script::SettleBatch, cache, args)
            .await?;
        reply.number().ok_or_else(malformed)
    }

    async fn measure(&self, cache: &str) -> Result<Backlog> {
        backlog(
            &self
                .eval_on_pending(Script::Measure, cache, Vec::new())
                .await?,
        )
        .ok_or_else(malformed)
    }

    async fn dead_letters(&self, cache: &str, limit: u64) -> Result<Vec<Item>> {
        let args = vec!["list".into(), arg(limit.min(u32::MAX.into()))];
        items(&self.eval_on_pending(Script::Dead, cache, args).await?).ok_or_else(malformed)
    }

    async fn replay(&self, cache: &str, limit: u64) -> Result<u64> {
        let args = vec!["replay".into(), arg(limit.min(u32::MAX.into()))];
        let reply = self.eval_on_pending(Script::Dead, cache, args).await?;
        reply.number().ok_or_else(malformed)
    }

    async fn discard(&self, key: &Key, sequence: u64) -> Result<bool> {
        let args = vec!["discard".into(), arg(key.as_str()), arg(sequence)];
        Ok(self
            .eval_on_pending(Script::Dead, key.cache(), args)
            .await?
            == Reply::Integer(1))
    }

    async fn risks(&self, cache: &str) -> Result<Vec<String>> {
        self.check_permissions().await?;
        let facts = self.durability(cache).await?.facts().await?;
        let mut risks = Vec::new();
        if facts.may_evict {
            let risk =
                "Redis may evict them, so new ones are refused; use the policy `volatile-lru`";
            risks.push(risk.to_owned());
        }
        if !facts.has_append_only_file {
            risks.push("Redis forgets them in a restart; set `appendonly yes`".to_owned());
        }
        Ok(risks)
    }
}

#[expect(clippy::needless_pass_by_value, reason = "most are numbers")]
fn arg(value: impl ToString) -> Bytes {
    value.to_string().into()
}

fn part(reply: &Reply) -> Option<Part> {
    let [sequence, Reply::Bytes(bytes), amount] = reply.items()? else {
        return None;
    };
    let amount = amount.text().and_then(|amount| amount.parse().ok());
    Some(Part::new(
        sequence.number().unwrap_or(0),
        bytes.clone(),
        amount,
    ))
}

fn pending(reply: &Reply) -> Option<Pending> {
    let [confirmations, parts] = reply.items()? else {
        return None;
    };
    let parts = parts.items()?.iter().map(part).collect::<Option<_>>()?;
    Some(Pending::new(parts, confirmations.number()?))
}

fn item(reply: &Reply) -> Option<Item> {
    let [strikes, key, cause, sent] = reply.items()? else {
        return None;
    };
    let (key, cause) = (Key::new(key.text()?), cause.text().unwrap_or_default());
    Some(Item::new(
        key,
        part(sent)?,
        strikes.number()?,
        cause.to_owned(),
    ))
}

pub(crate) fn items(reply: &Reply) -> Option<Vec<Item>> {
    reply.items()?.iter().map(item).collect()
}

fn taken(reply: &Reply) -> Option<Taken> {
    Some(match reply.items()? {
        [Reply::Integer(0)] => Taken::Empty,
        [Reply::Integer(1), wait] => Taken::Wait(Duration::from_micros(wait.number()?)),
        [Reply::Integer(2), token, batch, _replicas] => {
            Taken::Batch(token.number()?, items(batch)?)
        }
        _ => return None,
    })
}

pub(crate) fn backlog(reply: &Reply) -> Option<Backlog> {
    let [keys, dead, age, oldest, latest] = reply.items()? else {
        return None;
    };
    Some(Backlog {
        keys: keys.number()?,
        dead: dead.number()?,
        age: Duration::from_micros(age.number()?),
        oldest: oldest.number(),
        latest: latest.number()?,
    })
}
