//! The server's settings and the state of the slot, which are cheap enough to read often.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::name::FeedName;
use super::slot::Slot;
use crate::error::FeedError;
use crate::wire::{Connection, Lsn, escape_identifier, escape_literal};

/// How far the feed may fall behind a log that nothing caps, in multiples of `max_wal_size`.
const MAX_UNCONFIRMED: u64 = 2;

/// How much of such a log a slot may hold, in the same unit. A healthy slot holds more than what is
/// unconfirmed, since it moves on only at a record that the server writes every 15 s and at each
/// checkpoint. However busy the server is, it begins about two checkpoints in each `max_wal_size`.
const MAX_HELD: u64 = 4;

#[derive(Deserialize)]
pub(crate) struct Status {
    wal_level: String,
    max_wal_senders: u32,
    application_name: String,
    synchronous_standby_names: String,
    /// The application names of the standbys that are connected.
    standbys: Vec<String>,
    log_end: u64,
    max_wal_size: u64,
    pub(crate) slot: Option<SlotState>,
    pub(crate) spare: Option<SlotState>,
    /// The slot from which a new one is about to be copied.
    pub(crate) draft: Option<SlotState>,
    /// The [signals](super::locks::Signals) that other instances give about the slot.
    pub(crate) signals: BTreeSet<u32>,
    /// Nobody holds the slot, and an instance is creating it or is about to take it.
    pub(crate) is_claimed: bool,
    /// The feed's other lasting slots that nobody reads.
    pub(crate) idle_slots: Vec<String>,
}

#[derive(Clone, Copy, Deserialize)]
pub(crate) struct SlotState {
    pub(crate) is_lost: bool,
    /// The server process that streams it, or that owns it if it is temporary.
    holder: Option<i32>,
    /// This connection owns it.
    pub(crate) is_own: bool,
    confirmed: Option<u64>,
    /// The server keeps its log from here. An open transaction that has written holds it back.
    restart: Option<u64>,
}

/// It follows a `WITH given (feed, prefix, slot, spare, draft, lock_key, signal_class) AS (...),`.
const QUERY: &str = "
slots AS (
  SELECT slot_name::text, active, temporary, json_build_object(
    'is_lost', wal_status IS NOT DISTINCT FROM 'lost',
    'holder', active_pid,
    'is_own', active_pid IS NOT DISTINCT FROM pg_backend_pid(),
    'restart', restart_lsn - '0/0',
    'confirmed', confirmed_flush_lsn - '0/0') AS state
  FROM pg_replication_slots WHERE plugin = 'pgoutput' AND database = current_database())
SELECT json_build_object(
  'wal_level', current_setting('wal_level'),
  'max_wal_senders', current_setting('max_wal_senders')::int,
  'application_name', current_setting('application_name'),
  'synchronous_standby_names', current_setting('synchronous_standby_names'),
  'standbys', CASE WHEN current_setting('synchronous_standby_names') = '' THEN '{}' ELSE
    ARRAY(SELECT DISTINCT application_name FROM pg_stat_replication) END,
  'log_end', pg_current_wal_flush_lsn() - '0/0',
  'max_wal_size', pg_size_bytes(current_setting('max_wal_size')),
  'slot', (SELECT state FROM slots WHERE slot_name = slot),
  'spare', (SELECT state FROM slots WHERE slot_name = spare),
  'draft', (SELECT state FROM slots WHERE slot_name = draft),
  -- Reading all locks is costly, so whoever gives a signal also holds the lock 0.
  'signals', CASE WHEN slot = '' THEN '{}' WHEN pg_try_advisory_xact_lock(signal_class, 0) THEN '{}'
    ELSE ARRAY(
      SELECT objid::int8 FROM pg_locks
      WHERE locktype = 'advisory' AND classid::int8 = signal_class AND objsubid = 2 AND objid <> 0
        AND pid <> pg_backend_pid()) END,
  'is_claimed', CASE WHEN EXISTS (SELECT FROM slots WHERE slot_name = slot AND active) THEN false
    ELSE NOT pg_try_advisory_xact_lock_shared(lock_key) END,
  -- Earlier releases gave the slot the feed's own name.
  'idle_slots', ARRAY(
    SELECT slot_name FROM slots WHERE NOT active AND NOT temporary AND slot_name <> slot
      AND (slot_name = feed OR slot_name ~ ('^' || prefix || '_[0-9a-f]{16}$'))))
FROM given";

impl SlotState {
    /// Every change up to here has been invalidated.
    pub(crate) fn confirmed(self) -> Lsn {
        Lsn(self.confirmed.unwrap_or(0))
    }
}

impl Status {
    pub(crate) async fn read(
        sql: &mut Connection,
        feed: &FeedName,
        slot: Option<&Slot>,
    ) -> Result<Self, FeedError> {
        let query = format!(
            "WITH given (feed, prefix, slot, spare, draft, lock_key, signal_class) AS \
             (VALUES ({}, '{}', '{}', '{}', '{}', {}::int8, {})),{QUERY}",
            feed.literal(),
            feed.slot_prefix(),
            slot.map(Slot::name).unwrap_or_default(),
            slot.map(Slot::spare_name).unwrap_or_default(),
            slot.map(Slot::draft_name).unwrap_or_default(),
            slot.map_or(feed.lock_class(), Slot::lock_key),
            slot.map_or(0, Slot::signal_class),
        );
        sql.fetch(&query).await
    }

    /// Fails if the feed cannot follow this server, or must not.
    pub(crate) fn check(&self) -> Result<(), FeedError> {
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

    /// The server process that streams the slot.
    pub(crate) fn holder(&self) -> Option<i32> {
        self.slot?.holder
    }

    pub(crate) fn log_end(&self) -> Lsn {
        Lsn(self.log_end)
    }

    /// Every change up to here has been invalidated.
    pub(crate) fn confirmed(&self) -> Lsn {
        self.slot.map_or(Lsn::ZERO, SlotState::confirmed)
    }

    /// Whether a slot that the server does not cap keeps so much log that the feed must give it up.
    pub(crate) fn holds_too_much_log(&self, slot: SlotState) -> bool {
        let trails = |position: Option<u64>, limit: u64| {
            position.is_some_and(|it| self.log_end.saturating_sub(it) / limit > self.max_wal_size)
        };
        trails(slot.confirmed, MAX_UNCONFIRMED) || trails(slot.restart, MAX_HELD)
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
