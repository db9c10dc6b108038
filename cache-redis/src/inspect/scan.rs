//! Walks over the keys of every primary, in steps that do not hold Redis up.

use std::fmt;
use std::sync::Arc;

use super::inspector::Inspector;
use super::name::{ANY_CONTROL, Name};
use crate::connection::{Command, Connection, Reply};
use crate::error::{Result, malformed};
use crate::topology::call_at;

/// How many keys Redis looks at in one step.
const STEP: u64 = 1000;

/// The cursor that starts a scan, and ends it.
const START: &str = "0";

/// A SCAN of each primary in turn. As with SCAN, a key may come twice.
pub struct Scan {
    pattern: String,
    /// The primaries that are not done, or why one cannot be reached. The cursor belongs to the last.
    remaining: Result<Vec<Arc<Connection>>>,
    cursor: String,
    examined: u64,
}

impl Inspector {
    /// Scans the namespace.
    #[must_use]
    pub fn scan(&self) -> Scan {
        // An escaped name has none of the characters that are special in a pattern.
        self.scan_for(self.keyspace().pattern())
    }

    /// Scans for the control hashes of all namespaces.
    #[must_use]
    pub fn scan_namespaces(&self) -> Scan {
        self.scan_for(ANY_CONTROL.to_owned())
    }

    fn scan_for(&self, pattern: String) -> Scan {
        Scan {
            pattern,
            remaining: self.router.connections(),
            cursor: START.to_owned(),
            examined: 0,
        }
    }

    /// How many keys a scan has to look at. `None` if a primary does not say.
    pub async fn key_count(&self) -> Option<u64> {
        let mut count = 0_u64;
        for primary in self.router.connections().ok()? {
            let reply = call_at(&primary, Command::new("DBSIZE", &[])).await.ok()?;
            count = count.saturating_add(reply.number()?);
        }
        Some(count)
    }
}

impl Scan {
    /// The keys that the next step finds, which may be none. `None` at the end.
    ///
    /// # Errors
    ///
    /// If a primary fails.
    pub async fn step(&mut self) -> Result<Option<Vec<Name>>> {
        let remaining = self.remaining.as_mut().map_err(|it| it.clone())?;
        let Some(primary) = remaining.last() else {
            return Ok(None);
        };
        let args = [
            &*self.cursor,
            "MATCH",
            &self.pattern,
            "COUNT",
            &STEP.to_string(),
        ];
        let reply = call_at(primary, Command::new("SCAN", &args)).await?;
        let Some([cursor, Reply::Array(keys)]) = reply.items() else {
            return Err(malformed());
        };
        cursor
            .text()
            .ok_or_else(malformed)?
            .clone_into(&mut self.cursor);
        if self.cursor == START {
            remaining.pop();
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

impl fmt::Debug for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scan").finish_non_exhaustive()
    }
}
