//! Turns the messages of the log into a batch of evicts and clears.
//!
//! It passes over a table that the catalog does not list as followed. That is another version's, which
//! has a slot of its own, or else the catalog has changed and this slot is about to be replaced.

use std::collections::HashMap;

use cache_core::store::{Invalidation, Target};

use super::batch::Batch;
use super::clears::Reason;
use super::feed::Feed;
use super::overload::{Overload, RowAction};
use super::projection::Projection;
use crate::error::FeedError;
use crate::follower::Rule;
use crate::setup::{Catalog, Marker, Slot};
use crate::wire::pgoutput::{Change, Message, Oid};
use crate::wire::{Event, Lsn};

/// A follower's rule gets so many rows of a table before the feed must have caught up. After that it
/// outdates the whole table, which costs the same for any number of rows.
const MAX_ROWS_FOR_RULE: usize = 5000;

pub(super) struct Decoder<'a> {
    feed: &'a Feed,
    slot: &'a Slot,
    /// The server process that sends the messages.
    pid: i32,
    pub(super) batch: Batch,
    pub(super) overload: Overload,
    /// Whether it has read that the slot is new.
    pub(super) has_new_slot: bool,
    /// The transaction whose changes are arriving.
    xid: Option<u32>,
    position: Lsn,
    projections: HashMap<Oid, Vec<Projection>>,
    rules: HashMap<Oid, Box<dyn Rule>>,
    /// How many rows each rule has had since the feed last caught up.
    rows_for_rules: HashMap<Oid, usize>,
}

impl<'a> Decoder<'a> {
    pub(super) fn new(feed: &'a Feed, slot: &'a Slot, pid: i32) -> Self {
        Self {
            feed,
            slot,
            pid,
            batch: Batch::default(),
            overload: Overload::new(feed.tables.len()),
            has_new_slot: false,
            xid: None,
            position: Lsn::ZERO,
            projections: HashMap::new(),
            rules: HashMap::new(),
            rows_for_rules: HashMap::new(),
        }
    }

    /// Every transaction that committed before this position has been taken in whole.
    pub(super) fn position(&self) -> Lsn {
        self.position
    }

    pub(super) fn is_in_transaction(&self) -> bool {
        self.xid.is_some()
    }

    pub(super) fn note_caught_up(&mut self) {
        self.overload.note_caught_up();
        self.rows_for_rules.clear();
    }

    pub(super) fn take_in(&mut self, event: Event, catalog: &Catalog) -> Result<(), FeedError> {
        match event {
            // This lets the slot pass the changes to other tables and databases.
            Event::Progress(position) if self.xid.is_none() => {
                self.position = self.position.max(position);
            }
            Event::Progress(_) | Event::Message(Message::Other) => {}
            Event::Message(Message::Begin { xid }) => self.xid = Some(xid),
            Event::Message(Message::Commit { end }) => (self.xid, self.position) = (None, end),
            Event::Message(message)
                if self.feed.follower.is_some() && !self.is_marker(&message) =>
            {
                self.add_for_follower(message, catalog)?;
            }
            Event::Message(Message::Relation(oid, columns)) => {
                let project = |it| Projection::new(it, &self.feed.tables[it], &columns, catalog);
                let projections = catalog.tables_of(oid).into_iter().map(project);
                self.projections.insert(oid, projections.collect());
            }
            Event::Message(Message::Change(oid, change)) => self.add_change(oid, &change)?,
            Event::Message(Message::Truncate(oids)) => {
                self.batch
                    .count_change(self.xid.ok_or_else(out_of_order)?, 0);
                for table in oids.into_iter().flat_map(|it| catalog.tables_of(it)) {
                    self.batch.clears.add_namespace(Reason::Truncated(table));
                }
            }
            Event::Message(Message::Emitted { prefix, content }) => {
                match Marker::parse(self.slot.name(), &prefix, &content) {
                    Some(Marker::NewSlot) => {
                        self.has_new_slot = true;
                        self.batch.clears.add_namespace(Reason::NewSlot);
                    }
                    Some(Marker::Undelivered(leader)) if leader != self.pid => {
                        self.batch.clears.add_namespace(Reason::Undelivered);
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn is_marker(&self, message: &Message) -> bool {
        matches!(message, Message::Emitted { prefix, .. } if prefix == self.slot.name())
    }

    fn add_for_follower(&mut self, message: Message, catalog: &Catalog) -> Result<(), FeedError> {
        match message {
            Message::Relation(oid, columns) => {
                let known = self.feed.follower.as_ref().zip(catalog.table_schema(oid));
                let rule = known.map(|(follower, table)| (oid, follower.rule(&table, &columns)));
                self.rules.extend(rule);
            }
            Message::Change(oid, change) => {
                let xid = self.xid.ok_or_else(out_of_order)?;
                self.batch.count_change(xid, change.bytes);
                let rows = self.rows_for_rules.entry(oid).or_default();
                *rows += 1;
                if let Some(rule) = self.rules.get(&oid) {
                    let row = (*rows <= MAX_ROWS_FOR_RULE).then_some(&change);
                    rule.add_outdated(row, &mut self.batch.tags);
                }
            }
            Message::Truncate(oids) => {
                self.batch
                    .count_change(self.xid.ok_or_else(out_of_order)?, 0);
                for rule in oids.iter().filter_map(|it| self.rules.get(it)) {
                    rule.add_outdated(None, &mut self.batch.tags);
                }
            }
            Message::Emitted { prefix, content } if prefix == self.feed.name.as_str() => {
                self.batch.requests.push(content);
            }
            _ => {}
        }
        Ok(())
    }

    fn add_change(&mut self, oid: Oid, message: &Change) -> Result<(), FeedError> {
        let (xid, projections) = self
            .xid
            .zip(self.projections.get(&oid))
            .ok_or_else(out_of_order)?;
        self.batch.count_change(xid, message.bytes);
        for projection in projections {
            let (index, clears) = (projection.table, &mut self.batch.clears);
            let table = &self.feed.tables[index];
            let Some(change) = projection.change(message) else {
                clears.add_namespace(Reason::MissingColumn(index));
                continue;
            };
            let Some(mut outdated) =
                table.outdated_by(&change, &projection.spellings, &self.feed.caches)
            else {
                clears.add_namespace(Reason::UnusableRow(index));
                continue;
            };
            for invalidation in &outdated.in_any_spelling {
                clears.add_around(invalidation, Reason::Spelling(index));
            }
            let action = match table.covered[..] {
                [] => RowAction::Evict,
                _ => self.overload.action(index, xid),
            };
            for cache in table.covered.iter().filter(|_| action == RowAction::Clear) {
                clears.add_cache(cache, Reason::BulkLoad(index));
            }
            if action != RowAction::Evict {
                // A clear has no hold-off, so it cannot stand in for one.
                outdated.exactly.retain(|it| match it {
                    Invalidation::Evict(Target::Key(key))
                    | Invalidation::Purge(Target::Key(key)) => {
                        !table.covered.iter().any(|cache| **cache == *key.cache())
                    }
                    _ => true,
                });
            }
            self.batch.add_evicts(outdated.exactly);
        }
        Ok(())
    }
}

fn out_of_order() -> FeedError {
    FeedError::malformed("a change out of order")
}
