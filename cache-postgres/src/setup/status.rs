//! The server's settings and the state of the slot, which are cheap enough to read often.

use serde::Deserialize;

use super::name::FeedName;
use crate::error::FeedError;
use crate::wire::{Connection, Lsn, escape_identifier, escape_literal};

#[derive(Deserialize)]
pub(crate) struct Status {
    wal_level: String,
    max_wal_senders: u32,
    application_name: String,
    synchronous_standby_names: String,
    /// The application names of the standbys that are connected.
    standbys: Vec<String>,
    log_end: u64,
    slot: Option<Slot>,
}

#[derive(Deserialize)]
struct Slot {
    /// It is a lasting `pgoutput` slot of this database.
    fits: bool,
    lost: bool,
    holder: Option<i32>,
    confirmed: Option<u64>,
}

const QUERY: &str = "
SELECT json_build_object(
  'wal_level', current_setting('wal_level'),
  'max_wal_senders', current_setting('max_wal_senders')::int,
  'application_name', current_setting('application_name'),
  'synchronous_standby_names', current_setting('synchronous_standby_names'),
  'standbys', CASE WHEN current_setting('synchronous_standby_names') = '' THEN '{}' ELSE
    ARRAY(SELECT DISTINCT application_name FROM pg_stat_replication) END,
  'log_end', pg_current_wal_flush_lsn() - '0/0',
  'slot', (
    SELECT json_build_object(
      'fits', (plugin = 'pgoutput' AND database = current_database() AND NOT temporary) IS TRUE,
      'lost', wal_status IS NOT DISTINCT FROM 'lost',
      'holder', active_pid,
      'confirmed', confirmed_flush_lsn - '0/0')
    FROM pg_replication_slots WHERE slot_name = $feed))";

impl Status {
    pub(crate) async fn read(sql: &mut Connection, feed: &FeedName) -> Result<Self, FeedError> {
        sql.fetch(&QUERY.replace("$feed", &feed.literal())).await
    }

    /// Fails if the feed cannot follow this server, or must not.
    pub(crate) fn check(&self, feed: &FeedName) -> Result<(), FeedError> {
        let mut errors = Vec::new();
        let needs_restart = |problem: &str, setting: &str| {
            FeedError::setup(format!("{problem}, and changing it takes a restart"))
                .with_sql(format!("ALTER SYSTEM SET {setting};"))
        };
        if self.wal_level != "logical" {
            let problem = format!("wal_level is {}", self.wal_level);
            errors.push(needs_restart(&problem, "wal_level = logical"));
        }
        if self.max_wal_senders == 0 {
            errors.push(needs_restart(
                "max_wal_senders is 0",
                "max_wal_senders = 10",
            ));
        }
        if self.slot.as_ref().is_some_and(|it| !it.fits) {
            errors.push(FeedError::setup(format!(
                "the slot {} belongs to another database or program, so give the feed another name",
                feed.as_str(),
            )));
        }
        errors.extend(self.check_not_a_standby().err());
        FeedError::all(errors)
    }

    /// As a synchronous standby the feed would wait for a commit to be visible, while the commit
    /// waits for the feed. If it did not wait, commits would count as replicated when they are not.
    fn check_not_a_standby(&self) -> Result<(), FeedError> {
        let (setting, own) = (&self.synchronous_standby_names, &self.application_name);
        if !lists(setting, own) {
            return Ok(());
        }
        let others = self.standbys.iter().filter(|it| *it != own);
        let mut names: Vec<_> = others.map(|it| escape_identifier(it)).collect();
        if names.is_empty() {
            names.push("your_standby".to_owned());
        }
        let names = names.join(", ");
        let mended = if setting.contains('*') {
            setting.replace("\"*\"", "*").replace('*', &names)
        } else {
            names
        };
        let message = format!(
            "synchronous_standby_names is {setting:?}, so PostgreSQL would take the feed for a \
             standby and commits would wait for it: list only the real standbys",
        );
        Err(FeedError::setup(message).with_sql(format!(
            "ALTER SYSTEM SET synchronous_standby_names = {};\nSELECT pg_reload_conf();",
            escape_literal(&mended),
        )))
    }

    pub(crate) fn has_slot(&self) -> bool {
        self.slot.is_some()
    }

    pub(crate) fn has_usable_slot(&self) -> bool {
        self.slot.as_ref().is_some_and(|it| !it.lost)
    }

    /// The server process that streams the slot.
    pub(crate) fn holder(&self) -> Option<i32> {
        self.slot.as_ref()?.holder
    }

    pub(crate) fn log_end(&self) -> Lsn {
        Lsn(self.log_end)
    }

    /// Every change up to here has been invalidated.
    pub(crate) fn confirmed(&self) -> Lsn {
        Lsn(self.slot.as_ref().and_then(|it| it.confirmed).unwrap_or(0))
    }
}

/// Whether a value of `synchronous_standby_names`, such as `ANY 1 (a, "b")`, matches `name`.
fn lists(setting: &str, name: &str) -> bool {
    let entries = setting.split([',', '(', ')']);
    let mut entries = entries.map(|it| it.trim().trim_matches('"'));
    entries.any(|it| it == "*" || it.eq_ignore_ascii_case(name))
}

#[test]
fn a_star_or_the_feeds_own_name_makes_it_a_standby() {
    for setting in ["*", "ANY 1 (*)", "2 (a,*)", "a, \"*\"", "FIRST 1 (Feed)"] {
        assert!(lists(setting, "feed"), "{setting}");
    }
    for setting in ["", "a", "ANY 1 (feed2, b)"] {
        assert!(!lists(setting, "feed"), "{setting}");
    }
}
