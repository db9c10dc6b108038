//! Reads of slots. Those that are ready together share an MGET.

use bytes::Bytes;

use super::batcher::Batched;
use super::sender::Sender;
use crate::connection::{Command, Reply};
use crate::error::{Result, malformed};
use crate::script::Script;
use crate::topology::{Request, RequestKind};

/// How much of a value that may be large is asked for on the shared connection.
const FIRST_PART: usize = 64 << 10;

/// Of this Redis key.
pub(super) struct Read(pub(super) Bytes);

impl Batched for Read {
    type Answer = Option<Bytes>;

    fn group(&self, sender: &Sender) -> Option<u16> {
        Some(sender.router.hash_slot(&self.0))
    }

    /// Uses MGET even for one key: for a key of another type it returns nil, where GET fails.
    async fn send(sender: &Sender, batch: &[Self]) -> Result<Vec<Result<Self::Answer>>> {
        let hash_slot = batch.first().map_or(0, |it| sender.router.hash_slot(&it.0));
        let request =
            || Request::Command(Command::mget(batch.iter().map(|it| it.0.clone()).collect()));
        let reply = sender
            .router
            .run_with_retry(hash_slot, RequestKind::Data, request);
        let Reply::Array(values) = reply.await? else {
            return Err(malformed());
        };
        let answer = |(Self(key), value): (&Self, Reply)| {
            Ok(value
                .into_bytes()
                .inspect(|it| sender.large_caches.note(key, it.len())))
        };
        Ok(batch.iter().zip(values).map(answer).collect())
    }
}

/// Of the first `len` bytes of the Redis key `name`.
pub(super) struct ReadStart {
    pub(super) name: Bytes,
    pub(super) len: usize,
}

impl Batched for ReadStart {
    type Answer = Option<Bytes>;

    fn group(&self, sender: &Sender) -> Option<u16> {
        sender.script_group(&self.name)
    }

    async fn send(sender: &Sender, batch: &[Self]) -> Result<Vec<Result<Self::Answer>>> {
        let keys = batch.iter().map(|it| it.name.clone()).collect();
        let lengths = || batch.iter().map(|it| it.len.to_string().into()).collect();
        let reply = sender.eval_with_retry(Script::Starts, RequestKind::Data, keys, lengths);
        let Reply::Array(starts) = reply.await? else {
            return Err(malformed());
        };
        let answer = |start: Reply| Ok(start.into_bytes().filter(|it| !it.is_empty()));
        Ok(starts.into_iter().map(answer).collect())
    }
}

/// Reads the start of a value on the shared connection, and a long one again on the other.
pub(super) async fn read_with_care(sender: &Sender, key: Bytes) -> Result<Option<Bytes>> {
    let (router, hash_slot) = (&sender.router, sender.router.hash_slot(&key));
    let args = vec![key.clone(), "0".into(), FIRST_PART.to_string().into()];
    let start = Request::Command(Command {
        name: "GETRANGE",
        args,
    });
    // It fails for a key of another type, which MGET then gives as nil.
    if let Ok(Reply::Bytes(start)) = router.run(hash_slot, RequestKind::Data, &start).await
        && start.len() <= FIRST_PART
    {
        return Ok(Some(start).filter(|it| !it.is_empty()));
    }
    let whole = Request::LargeRead(Command::mget(vec![key]));
    match router.run(hash_slot, RequestKind::Data, &whole).await? {
        Reply::Array(mut values) => Ok(values.pop().and_then(Reply::into_bytes)),
        _ => Err(malformed()),
    }
}
