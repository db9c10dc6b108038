//! Walks over the keys of every primary, in steps that do not hold Redis up.

use super::inspector::Inspector;
use super::name::ANY_CONTROL;
use super::name::Name;
use crate::connection::{Command, Reply};
use crate::error::{Result, malformed};
use crate::redis_url::Address;

/// How many keys Redis looks at in one step.
const STEP: u64 = 1000;

/// The cursor that starts a scan, and ends it.
const START: &str = "0";

/// A SCAN of each primary in turn. As with SCAN, a key may come twice.
#[derive(Debug)]
pub struct Scan<'a> {
    inspector: &'a Inspector,
    pattern: String,
    /// The primaries that are not done. The cursor belongs to the last.
    remaining: Vec<&'a Address>,
    cursor: String,
    examined: u64,
}

impl Inspector {
    /// Scans the namespace.
    pub fn scan(&self) -> Scan<'_> {
        // An escaped name has none of the characters that are special in a pattern.
        self.scan_for(self.client.keyspace().pattern())
    }

    /// Scans for the control hashes of all namespaces.
    pub fn scan_namespaces(&self) -> Scan<'_> {
        self.scan_for(ANY_CONTROL.to_owned())
    }

    fn scan_for(&self, pattern: String) -> Scan<'_> {
        Scan {
            inspector: self,
            pattern,
            remaining: self.client.primaries(),
            cursor: START.to_owned(),
            examined: 0,
        }
    }

    /// How many keys a scan has to look at. `None` if a primary does not say.
    pub async fn key_count(&self) -> Option<u64> {
        let (command, mut count) = (Command::new("DBSIZE", &[]), 0_u64);
        for address in self.client.primaries() {
            let reply = self.client.call_at(address, &command).await.ok()?;
            count = count.saturating_add(reply.number()?);
        }
        Some(count)
    }
}

impl Scan<'_> {
    /// The keys that the next step finds, which may be none. `None` at the end.
    ///
    /// # Errors
    ///
    /// If a primary fails.
    pub async fn step(&mut self) -> Result<Option<Vec<Name>>> {
        let Some(address) = self.remaining.last() else {
            return Ok(None);
        };
        let args = [
            &*self.cursor,
            "MATCH",
            &self.pattern,
            "COUNT",
            &STEP.to_string(),
        ];
        let command = Command::new("SCAN", &args);
        let reply = self.inspector.client.call_at(address, &command).await?;
        let Some([cursor, Reply::Array(keys)]) = reply.items() else {
            return Err(malformed());
        };
        cursor
            .text()
            .ok_or_else(malformed)?
            .clone_into(&mut self.cursor);
        if self.cursor == START {
            self.remaining.pop();
        } else {
            self.examined += STEP;
        }
        Ok(Some(
            keys.iter()
                .filter_map(|it| Name::parse(it.text()?))
                .collect(),
        ))
    }

    /// About how many keys it has looked at, of any namespace.
    #[must_use]
    pub fn examined(&self) -> u64 {
        self.examined
    }
}
