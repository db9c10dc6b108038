//! Reads of stamps. Those that are ready together share a script, which reads each stamp once.

use std::collections::BTreeMap;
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
        let mut ttls: BTreeMap<&Group, Duration> = BTreeMap::new();
        for request in batch {
            for group in &request.groups {
                let longest = ttls.entry(group).or_default();
                *longest = request.ttl.max(*longest);
            }
        }
        let mut keys = vec![sender.keyspace().control()];
        for group in ttls.keys() {
            keys.push(sender.keyspace().stamp(group)?);
        }
        let args = || {
            let mut args = vec![sender.nonces.next()];
            for &ttl in ttls.values() {
                args.extend([sender.nonces.next(), millis(ttl).into()]);
            }
            args
        };
        let reply = sender
            .eval_with_retry(Script::Stamps, RequestKind::Data, keys, args)
            .await?;
        let answers = sender.answers(&reply, parse::stamp)?;
        let answers: BTreeMap<_, _> = ttls.into_keys().zip(answers).collect();
        let value = |group: &Group| answers.get(group).ok_or_else(malformed)?.clone();
        let values = |request: &Self| request.groups.iter().map(value).collect();
        Ok(batch.iter().map(values).collect())
    }
}
