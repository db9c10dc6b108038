//! Taking and ending claims. Those that are ready together share a script.

use bytes::Bytes;
use cache_core::store::{Claim, Claimed, Intent, Record, StoreError, Token};

use super::batcher::{Batched, hash};
use super::parse;
use super::sender::Sender;
use crate::connection::Reply;
use crate::error::Result;
use crate::format::{hex, message, millis, slot};
use crate::script::Script;
use crate::topology::RequestKind;

/// Asks for the claim on a Redis key.
pub(super) struct TakeClaim {
    key: Bytes,
    /// As `claim.lua` takes it.
    request: Bytes,
}

impl TakeClaim {
    pub(super) fn new(key: Bytes, claim: Claim) -> Result<Self> {
        let (kind, basis, seen) = match claim.intent {
            Intent::Load { seen, basis } => ('L', basis, seen),
            Intent::Put => ('P', 0, None),
            _ => return Err(StoreError::unsupported()),
        };
        let (token, ttl) = (claim.token.0, millis(claim.ttl));
        let mut request = format!("{kind}-{token:016x}{basis:016x}{ttl:0>13}").into_bytes();
        request.extend(seen.iter().flat_map(|seen| b"=".iter().chain(seen)));
        Ok(Self {
            key,
            request: request.into(),
        })
    }
}

impl Batched for TakeClaim {
    type Answer = Claimed;

    fn group(&self, sender: &Sender) -> Option<u16> {
        // Its answer may be an entry.
        sender
            .script_group(&self.key)
            .filter(|_| !sender.large_caches.contains(&self.key))
    }

    fn targets(&self) -> impl Iterator<Item = u64> {
        std::iter::once(hash(&self.key))
    }

    async fn send(sender: &Sender, batch: &[Self]) -> Result<Vec<Result<Claimed>>> {
        let keys = batch.iter().map(|it| it.key.clone()).collect();
        let args = || batch.iter().map(|it| it.request.clone()).collect();
        let reply = sender
            .eval_with_retry(Script::Claim, RequestKind::Data, keys, args)
            .await?;
        sender.answers(&reply, parse::claimed)
    }
}

/// Ends a claim, and stores `fill` if there is one. The answer is whether it stored.
pub(super) struct Settle {
    pub(super) key: Bytes,
    pub(super) token: Token,
    pub(super) fill: Option<Record>,
}

impl Batched for Settle {
    type Answer = bool;

    fn group(&self, sender: &Sender) -> Option<u16> {
        sender.script_group(&self.key)
    }

    fn targets(&self) -> impl Iterator<Item = u64> {
        std::iter::once(hash(&self.key))
    }

    fn bytes(&self) -> usize {
        self.fill.as_ref().map_or(0, |it| it.bytes.len())
    }

    async fn send(sender: &Sender, batch: &[Self]) -> Result<Vec<Result<bool>>> {
        let (keyspace, keys) = (
            sender.keyspace(),
            batch.iter().map(|it| it.key.clone()).collect(),
        );
        let args = || {
            let mut args = vec![keyspace.fleet_channel().into(), message::SETTLED.into()];
            for Self { token, fill, .. } in batch {
                args.push(hex(token.0).into());
                args.extend(fill.as_ref().map(slot::record).unwrap_or_default());
            }
            args
        };
        let reply = sender
            .eval_with_retry(Script::Settle, RequestKind::Data, keys, args)
            .await?;
        sender.answers(&reply, |it| Some(*it == Reply::Integer(1)))
    }
}
