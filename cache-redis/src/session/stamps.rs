//! Reads of stamps. Those that are ready together share a script, which reads each stamp once.

use std::time::Duration;

use cache_core::store::{Group, StampValue};

use super::batcher::Batched;
use super::parse;
use super::sender::Sender;
use crate::error::{Result, malformed};
use crate::format::millis;
use crate::script::Script;
use crate::topology::RequestKind;

/// A request for more than this many goes alone.
const FEW: usize = 8;

pub(super) struct ReadStamps {
    pub(super) groups: Vec<Group>,
    pub(super) ttl: Duration,
}

impl Batched for ReadStamps {
    type Answer = Vec<StampValue>;

    fn group(&self, _: &Sender) -> Option<u16> {
        (self.groups.len() <= FEW).then_some(0)
    }

    async fn send(sender: &Sender, batch: &[Self]) -> Result<Vec<Result<Self::Answer>>> {
        let mut groups: Vec<&Group> = batch.iter().flat_map(|it| &it.groups).collect();
        groups.sort_unstable();
        groups.dedup();
        let ttl = batch.iter().map(|it| it.ttl).max().unwrap_or_default();
        let mut keys = vec![sender.keyspace().control()];
        for group in &groups {
            keys.push(sender.keyspace().stamp(group)?);
        }
        let args = || {
            let mut args = vec![sender.nonces.next(), millis(ttl).into()];
            args.extend(groups.iter().map(|_| sender.nonces.next()));
            args
        };
        let reply = sender
            .eval_with_retry(Script::Stamps, RequestKind::Data, keys, args)
            .await?;
        let value =
            |group: &Group| parse::stamp(reply.items()?.get(groups.binary_search(&group).ok()?)?);
        let values = |request: &Self| request.groups.iter().map(value).collect::<Option<_>>();
        Ok(batch
            .iter()
            .map(|it| values(it).ok_or_else(malformed))
            .collect())
    }
}
