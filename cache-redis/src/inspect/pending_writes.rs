//! Reads a cache's pending writes, with those scripts of write-behind that change nothing.

use cache_core::store::behind::{Backlog, Item};
use cache_core::store::{Key, StoreTime};

use super::inspector::Inspector;
use crate::connection::{Command, Reply};
use crate::error::{Result, malformed};
use crate::script::Script;
use crate::session::behind::{backlog, items};

#[expect(clippy::missing_errors_doc, reason = "each fails if Redis does")]
impl Inspector {
    /// How much is pending in the cache with this escaped name.
    pub async fn backlog(&self, cache: &str, now: StoreTime) -> Result<Backlog> {
        backlog(&self.eval(Script::Measure, cache, &[], now).await?).ok_or_else(malformed)
    }

    /// The share of `key` in its cache's backlog: `keys` and `dead` are each 0 or 1, and the rest is unset.
    pub async fn backlog_of_key(&self, key: &Key) -> Result<Backlog> {
        let keys = self.keyspace().pending_writes(key.cache());
        let [_rows, _fresh, _retries, waiting, dead, _meta] = &keys[..] else {
            return Err(malformed());
        };
        let mut backlog = Backlog::default();
        for (set, count) in [(waiting, &mut backlog.keys), (dead, &mut backlog.dead)] {
            let score = self.call("ZSCORE", set.clone(), &[key.as_str()]).await?;
            *count = u64::from(score != Reply::Nil);
        }
        Ok(backlog)
    }

    /// The oldest dead letters of a cache, up to `limit`.
    pub async fn dead_letters(&self, cache: &str, limit: u32, now: StoreTime) -> Result<Vec<Item>> {
        let args = ["list", &limit.to_string()];
        items(&self.eval(Script::Dead, cache, &args, now).await?).ok_or_else(malformed)
    }

    /// The script is given its time, which works on every server.
    async fn eval(
        &self,
        script: Script,
        cache: &str,
        args: &[&str],
        now: StoreTime,
    ) -> Result<Reply> {
        let keys = self.keyspace().pending_writes(cache);
        let mut command = Command::new("EVAL", args);
        let head = [script.source(true), keys.len().to_string().into()];
        command
            .args
            .splice(..0, head.into_iter().chain(keys.iter().cloned()));
        command
            .args
            .push((now.as_nanos() / 1000).to_string().into());
        self.router.call(&keys[0], command).await
    }
}
