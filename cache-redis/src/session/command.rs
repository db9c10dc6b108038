//! Turns requests into one command, and its reply into an answer for each.

use std::fmt::Write;

use bytes::{BufMut, Bytes, BytesMut};
use cache_core::store::{Claim, Guard, Intent, Invalidation, Receipt, Record, Target, Token};
use smallvec::{SmallVec, smallvec};

use super::link::Link;
use super::parse;
use super::step::{Answer, Request, Series, SlotStep, StampStep, Step};
use crate::connection::{Command, Reply};
use crate::error::{Result, malformed};
use crate::format::slot::{self, ClaimKind};
use crate::format::{message, millis, write_hex};
use crate::script::Script;
use crate::topology::{self, LARGE, RequestKind, Seen};

/// The script gives all keys of a series to one command, and Lua limits how many that can be.
const MAX_SERIES: usize = 128;

/// Requests whose keys are in one hash slot. Either all are reads, or none is.
pub(super) struct Batch<'a> {
    link: &'a Link,
    requests: &'a [Request],
    /// In the order of the command.
    steps: SmallVec<[Placed<'a>; 1]>,
    /// How far the namespace had come before the command.
    seen: Option<Seen>,
}

struct Placed<'a> {
    series: Series,
    step: &'a Step,
    /// The index of its request, and its own index there.
    from: (usize, usize),
}

impl<'a> Batch<'a> {
    pub(super) fn new(link: &'a Link, requests: &'a [Request]) -> Self {
        let mut steps = SmallVec::with_capacity(requests.len());
        for (request, Request { steps: own, .. }) in requests.iter().enumerate() {
            steps.extend(own.iter().enumerate().map(|(at, step)| Placed {
                series: step.series(),
                step,
                from: (request, at),
            }));
        }
        steps.sort_by_key(|it: &Placed<'_>| it.series);
        Self {
            link,
            requests,
            steps,
            seen: link.router.context.progress.seen(),
        }
    }

    /// Sends it, waiting for a connection, and once more if that fails.
    pub(super) async fn send(self) -> Result<Vec<Answer>> {
        let router = &self.link.router;
        let reply = router.run_with_retry(self.hash_slot(), self.kind(), || self.command());
        self.answers(reply.await?)
    }

    /// `None` if there is no connection now, or if that fails.
    pub(super) async fn send_if_connected(self) -> Option<Result<Vec<Answer>>> {
        let (router, command) = (&self.link.router, self.command());
        let reply = router
            .run_if_connected(self.hash_slot(), self.kind(), &command)
            .await?;
        Some(reply.and_then(|it| self.answers(it)))
    }

    fn is_read(&self) -> bool {
        self.requests.first().is_some_and(Request::is_read)
    }

    fn broadcasts(&self) -> bool {
        self.requests.iter().any(|it| it.broadcast.is_some())
    }

    fn kind(&self) -> RequestKind {
        if self.broadcasts() || self.steps.iter().any(|it| it.step.is_write()) {
            RequestKind::Write
        } else {
            RequestKind::Data
        }
    }

    fn hash_slot(&self) -> u16 {
        match self.steps.first().map(|it| it.step) {
            Some(Step::Slot(key, _)) => self.link.hash_slot(key),
            _ => self.link.control_slot(),
        }
    }

    /// It has new nonces each time, since an id that was used twice would revive the entries that
    /// recorded it.
    fn command(&self) -> topology::Request {
        let (keyspace, mut words) = (self.link.keyspace(), Words::for_steps(self.steps.len()));
        let mut needs_control = self.broadcasts();
        for Placed { step, .. } in &self.steps {
            match step {
                Step::Slot(key, _) => words.add(|out| keyspace.write_slot(out, key)),
                Step::Stamp(group, _) => {
                    words.list.push(keyspace.stamp(group));
                    needs_control = true;
                }
            }
        }
        let mut keys = std::mem::take(&mut words.list);
        if self.is_read() {
            // Even for one key: MGET gives nil for a key of another type, where GET fails.
            return topology::Request::Command(Command::mget(keys));
        }
        keys.extend(needs_control.then(|| keyspace.control()));
        words.list.reserve(3 + 2 * self.steps.len());
        // A Cluster node relays a message to the subscribers' node on a link with Nagle's algorithm, where
        // it can wait for 40 ms.
        let may_publish = self.broadcasts() || !self.link.router.context.is_cluster();
        words.list.push(if may_publish {
            self.link.fleet_channel.clone()
        } else {
            Bytes::new()
        });
        let message = self
            .broadcasts()
            .then(|| message::written(self.link.instance(), self.written()));
        words.list.push(message.unwrap_or_default().into());
        words.add(|out| self.write_plan(out));
        for Placed { step, .. } in &self.steps {
            self.add_arguments(&mut words, step);
        }
        topology::Request::Script {
            script: Script::Steps,
            keys,
            args: words.list,
        }
    }

    fn written(&self) -> impl Iterator<Item = &Invalidation> {
        self.requests.iter().flat_map(|it| &it.broadcast).flatten()
    }

    /// `steps/start.lua` describes it.
    fn write_plan(&self, out: &mut BytesMut) {
        write_hex(out, self.link.nonces.number());
        let clears = self.written().any(|it| *it.target() == Target::Namespace);
        out.put_u8(if clears { b'c' } else { b'-' });
        out.put_u8(if self.link.handovers.has_room() {
            b'h'
        } else {
            b'-'
        });
        let share_a_header = |a: &Placed<'_>, b: &Placed<'_>| {
            a.series == b.series && a.step.claim_ttl() == b.step.claim_ttl()
        };
        for steps in self
            .steps
            .chunk_by(share_a_header)
            .flat_map(|it| it.chunks(MAX_SERIES))
        {
            let Placed { series, step, .. } = steps[0];
            let (name, arity) = series.header();
            let claim_ttl = step
                .claim_ttl()
                .map_or(0, |it| millis(it.saturating_add(Claim::LINGER)));
            let claim_len = claim_of(step).map_or(0, |(.., basis)| slot::claim_len(basis));
            out.put_slice(name.as_bytes());
            for number in [steps.len() as u64, arity, claim_ttl, claim_len as u64] {
                out.put_u8(b',');
                write_number(out, number);
            }
            out.put_u8(b':');
            for (kind, token, basis) in steps.iter().filter_map(|it| claim_of(it.step)) {
                slot::write_claim(out, kind, token, basis);
            }
        }
    }

    fn add_arguments(&self, words: &mut Words, step: &Step) {
        match step {
            Step::Slot(_, step) => words.slot_arguments(step),
            Step::Stamp(_, StampStep::Read(ttl)) => {
                words.id(self.link.nonces.number());
                words.number(millis(*ttl));
            }
            Step::Stamp(_, StampStep::Evict(hold)) => {
                words.number(if hold.is_zero() { 0 } else { millis(*hold) });
            }
            Step::Stamp(_, StampStep::Purge) => {}
        }
    }

    fn answers(&self, reply: Reply) -> Result<Vec<Answer>> {
        let (replies, receipt) = match reply {
            Reply::Array(values) if self.is_read() => (values, None),
            Reply::Array(mut parts) => {
                let rest = parts.get(1..).unwrap_or_default();
                let receipt = self.broadcasts().then(|| self.receipt(rest));
                if let [Reply::Array(messages)] = rest {
                    messages
                        .iter()
                        .cloned()
                        .filter_map(Reply::into_bytes)
                        .for_each(|it| self.link.publish_later(it));
                }
                let Some(Reply::Array(replies)) = parts.first_mut() else {
                    return Err(malformed());
                };
                (std::mem::take(replies), receipt.transpose()?)
            }
            _ => return Err(malformed()),
        };
        if replies.len() < self.steps.len() {
            return Err(malformed());
        }
        let blank = |request: &Request| Answer {
            replies: smallvec![Reply::Nil; request.steps.len()],
            receipt: request
                .broadcast
                .as_ref()
                .and_then(|_| receipt.clone().map(Box::new)),
        };
        let mut answers: Vec<_> = self.requests.iter().map(blank).collect();
        for (
            &Placed {
                from: (request, at),
                ..
            },
            reply,
        ) in self.steps.iter().zip(replies)
        {
            answers[request].replies[at] = reply;
        }
        Ok(answers)
    }

    fn receipt(&self, reply: &[Reply]) -> Result<Receipt> {
        let context = &self.link.router.context;
        let receipt = parse::receipt(reply, context.instance).ok_or_else(malformed)?;
        if context.progress.note_write(self.seen, receipt.position) {
            context.request_heartbeat();
        }
        Ok(receipt)
    }
}

/// The claim that a step asks for, with its basis, or the one that it ends.
fn claim_of(step: &Step) -> Option<(ClaimKind, Token, Option<u64>)> {
    let (kind, token, basis) = match step {
        Step::Slot(_, SlotStep::Claim(Claim { token, intent, .. })) => match intent {
            Intent::Load { basis, .. } => (ClaimKind::Load, token, Some(*basis)),
            Intent::Put => (ClaimKind::Put, token, Some(0)),
        },
        Step::Slot(_, SlotStep::Fill(token, _)) => (ClaimKind::Load, token, None),
        Step::Slot(_, SlotStep::Put(Guard::Token(token), _)) => (ClaimKind::Put, token, None),
        _ => return None,
    };
    Some((kind, *token, basis))
}

fn write_number(out: &mut BytesMut, number: u64) {
    out.put_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// The words of a command, which share one allocation.
struct Words {
    buffer: BytesMut,
    list: Vec<Bytes>,
}

impl Words {
    fn for_steps(steps: usize) -> Self {
        Self {
            buffer: BytesMut::with_capacity(64 * (steps + 2)),
            list: Vec::with_capacity(steps + 1),
        }
    }

    fn add(&mut self, write: impl FnOnce(&mut BytesMut)) {
        write(&mut self.buffer);
        self.list.push(self.buffer.split().freeze());
    }

    fn number(&mut self, number: u64) {
        self.add(|out| write_number(out, number));
    }

    fn id(&mut self, id: u64) {
        self.add(|out| write_hex(out, id));
    }

    fn record(&mut self, record: &Record) {
        self.number(millis(record.ttl));
        self.list.push(record.bytes.clone());
        if let Some(version) = record.row_version {
            self.add(|out| _ = write!(out, "{version:020}"));
        }
    }

    fn slot_arguments(&mut self, step: &SlotStep) {
        match step {
            SlotStep::Read | SlotStep::Purge | SlotStep::Evict => {}
            SlotStep::ReadStart(len) => {
                self.number(slot::PREFIX_LEN.saturating_add(*len) as u64 - 1);
            }
            SlotStep::Claim(claim) => {
                if let Intent::Load { seen, .. } = &claim.intent {
                    self.list.extend(seen.clone());
                }
            }
            SlotStep::Fill(_, record) | SlotStep::Put(Guard::Token(_), record) => {
                self.record(record);
            }
            SlotStep::Put(Guard::Before(deadline), record) => {
                self.record(record);
                self.list
                    .extend(record.row_version.is_none().then(Bytes::new));
                self.number(deadline.as_nanos() / 1000);
            }
            SlotStep::Release(token) => self.id(token.0),
            SlotStep::Renew(token, ttl) => {
                self.id(token.0);
                self.number(millis(*ttl));
            }
            SlotStep::Touch(span) | SlotStep::HoldOff(span) => self.number(millis(*span)),
            SlotStep::Trim(max_len) => {
                self.number((*max_len).min(u32::MAX as usize) as u64);
                self.number(LARGE as u64);
            }
        }
    }
}
