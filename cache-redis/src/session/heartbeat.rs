//! Sends a heartbeat: one run of `heartbeat.lua`, or more if the control hash has changed or must change.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use bytes::Bytes;
use cache_core::store::{Event, HeartbeatReply, HeartbeatRequest};

use super::parse::{self, HeartbeatOutcome};
use super::state::RedisSession;
use crate::error::{Result, malformed, unavailable};
use crate::format::{hex, message, millis};
use crate::script::Script;
use crate::topology::failover::{Change, Observed, decide};
use crate::topology::{RequestKind, View};

/// Each run after the second means that another instance has changed the record meanwhile.
const MAX_RUNS: usize = 8;

/// A change, and what it assumes of the control hash. The default matches no hash, and so only reads.
#[derive(Default)]
struct Proposal {
    /// The record, as the script gave it.
    expected: Bytes,
    least_count: u64,
    change: Change,
}

impl RedisSession {
    pub(super) async fn send_heartbeat(&self, request: HeartbeatRequest) -> Result<HeartbeatReply> {
        let (router, clock) = (&self.link.router, &self.link.clock);
        let (context, view) = (&router.context, router.view().await?);
        self.has_leased.fetch_or(request.lease.is_some(), Relaxed);
        let observe = || view.observe(context, clock.now());
        let mut proposal = self.propose_no_change(&observe()).unwrap_or_default();
        for _ in 0..MAX_RUNS {
            // This comes before the reading, or a count that has only risen would seem to have gone back.
            let (mut observed, sent) = (observe(), Instant::now());
            let reading = self.run_heartbeat(request, &view, proposal).await?;
            let leases = match reading.outcome {
                HeartbeatOutcome::Done { leases } => leases,
                HeartbeatOutcome::Differs { server } => {
                    if let Some(identity) = server {
                        observed.update_only_node(identity);
                    }
                    proposal = Proposal {
                        expected: reading.text,
                        least_count: reading.record.as_ref().map_or(0, |it| it.position.count),
                        change: decide(reading.record.as_ref(), &observed, reading.time),
                    };
                    continue;
                }
            };
            let record = reading.record.ok_or_else(malformed)?;
            clock.set(reading.time, sent);
            (context.progress).note_heartbeat(record.position, record.born);
            for kept in context.losses.update(record.losses.clone()) {
                context.emit(Event::RolledBack { kept });
            }
            context.report_epoch(record.position);
            view.mark_verified();
            view.record_progress(record.position, context, &router.tasks);
            *self.last_record.lock() = Some((reading.text, record));
            return Ok(HeartbeatReply::new(reading.time, leases));
        }
        Err(unavailable(
            "the record of Redis's primaries keeps changing",
        ))
    }

    /// The usual heartbeat assumes the record of the last one. A change needs a fresh reading instead,
    /// and so does the age of a lost write: both go by the clock of a server that may be new.
    fn propose_no_change(&self, observed: &Observed) -> Option<Proposal> {
        let (expected, mut record) = self.last_record.lock().clone()?;
        let seen = observed.seen?.position;
        record.position.count = seen.count;
        let change = decide(Some(&record), observed, observed.time);
        let is_usual = record.position == seen && !observed.has_lost_write();
        (is_usual && change == Change::default()).then_some(Proposal {
            expected,
            least_count: seen.count,
            change,
        })
    }

    async fn run_heartbeat(
        &self,
        request: HeartbeatRequest,
        view: &View,
        proposal: Proposal,
    ) -> Result<parse::Heartbeat> {
        let (link, keyspace) = (&self.link, self.link.keyspace());
        // A script that is given its time may be given one that is a little behind.
        let lease = (request.lease).map(|it| millis(it + view.clock_error()).to_string());
        let mut args = vec![proposal.expected, proposal.least_count.to_string().into()];
        args.extend(proposal.change.to_arguments().map(Bytes::from));
        args.extend([
            link.nonces.next(),
            hex(link.instance().0).into(),
            lease.unwrap_or_default().into(),
            request.scope.0.to_string().into(),
            keyspace.instance_channel(link.instance()).into(),
            message::echo(request).into(),
            link.fleet_channel.clone(),
            message::LEASED.into(),
        ]);
        let keys = vec![keyspace.control()];
        let reply = link.eval(Script::Heartbeat, RequestKind::Heartbeat, keys, args);
        parse::heartbeat(&reply.await?).ok_or_else(malformed)
    }
}
