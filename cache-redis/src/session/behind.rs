//! Pending writes, in terms of the scripts in `script/behind`.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use cache_core::store::behind::{
    Appended, Backlog, Item, Outcome, Part, Pending, PendingWrites, Take, Taken,
};
use cache_core::store::{Key, StoreError};

use super::state::RedisSession;
use crate::connection::{Command, Reply};
use crate::error::{Result, is_misconfigured, malformed, misconfigured};
use crate::script::Script;
use crate::topology::{Request, RequestKind, info_field};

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
        let keys = self.sender.keyspace().pending_writes(cache);
        self.sender
            .eval(script, RequestKind::Data, keys, args)
            .await
    }

    /// Tries the commands that only write-behind needs, in forms that change nothing.
    async fn check_permissions(&self) -> Result<()> {
        let name = &*self.sender.keyspace().probe();
        let hash_slot = self.sender.router.hash_slot(name.as_bytes());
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
                .sender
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

    /// A section of `INFO`, from the primary that has the cache's pending writes.
    async fn info(&self, cache: &str, section: &str) -> Result<String> {
        let keys = self.sender.keyspace().pending_writes(cache);
        let hash_slot = keys
            .first()
            .map_or(0, |key| self.sender.router.hash_slot(key));
        let request = Request::Command(Command::new("INFO", &[section]));
        let reply = self
            .sender
            .router
            .run(hash_slot, RequestKind::Data, &request)
            .await?;
        Ok(reply.text().ok_or_else(malformed)?.to_owned())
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
        let amount = amount.map_or(NO_AMOUNT.into(), arg);
        let args = vec![arg(key.as_str()), bytes, amount, arg(limit)];
        match self
            .eval_on_pending(Script::Append, key.cache(), args)
            .await?
        {
            Reply::Integer(0) => Ok(Appended::Stored),
            Reply::Integer(1) => Ok(Appended::Full),
            Reply::Integer(2) => Ok(Appended::Overflow),
            Reply::Integer(3) => Ok(Appended::OtherKind),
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
        taken(&self.eval_on_pending(Script::Take, cache, args).await?).ok_or_else(malformed)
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
            Outcome::Blamed {
                cause,
                backoff,
                attempts,
                limit,
            } => {
                args.extend(["blamed".into(), arg(cause), arg(backoff.as_micros())]);
                args.extend([arg(attempts), arg(limit)]);
            }
            _ => return Err(StoreError::unsupported()),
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
        let mut risks = Vec::new();
        let memory = self.info(cache, "memory").await?;
        if let Some(policy) = info_field(&memory, "maxmemory_policy")
            && policy != "noeviction"
            && !policy.starts_with("volatile")
        {
            risks.push(format!(
                "Redis may evict them under `maxmemory-policy {policy}`; use `volatile-lru`"
            ));
        }
        if info_field(&self.info(cache, "persistence").await?, "aof_enabled") == Some("0") {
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
        [Reply::Integer(2), token, batch] => Taken::Batch(token.number()?, items(batch)?),
        _ => return None,
    })
}

pub(crate) fn backlog(reply: &Reply) -> Option<Backlog> {
    let [keys, dead, age, oldest, latest] = reply.items()? else {
        return None;
    };
    let mut backlog = Backlog::default();
    backlog.keys = keys.number()?;
    backlog.dead = dead.number()?;
    backlog.age = Duration::from_micros(age.number()?);
    backlog.oldest = oldest.number();
    backlog.latest = latest.number()?;
    Some(backlog)
}
