//! Stands between one instance and any store.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cache_core::store::{
    Claim, Claimed, Event, Group, HeartbeatReply, HeartbeatRequest, Key, Listener, Maintenance,
    Member, Position, Receipt, Record, Session, StampValue, Store, StoreError, StoreErrorKind,
    Stored, Token, Write,
};
use parking_lot::Mutex;

use super::Gate;

/// An operation of a [`Session`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is named after its method")]
pub enum Op {
    Heartbeat,
    Read,
    Claim,
    Renew,
    Release,
    Fill,
    Touch,
    Trim,
    Stamps,
    Write,
    Acknowledge,
    AnnounceWait,
}

/// What is wrong with every operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It fails at once, and nothing is heard.
    Dead,
    /// It is never answered, and nothing is heard.
    Frozen,
    /// It takes this long.
    Slow(Duration),
    /// It takes this long, unless it is a heartbeat.
    SlowCalls(Duration),
    /// A write of more invalidations than this is never answered. All else is well.
    Narrow(usize),
    /// Calls are answered one after another, and each takes this long.
    Queue(Duration),
}

/// What becomes of the fleet's messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Hearing {
    /// They arrive.
    #[default]
    Sound,
    /// The next one that tells of a write is lost.
    MissesOneWrite,
    /// They are lost.
    Deaf,
    /// They pile up, and arrive when the hearing changes.
    Lagging,
}

/// Holds, breaks and records what passes between an instance and its store.
#[derive(Clone, Default)]
pub struct Tap(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    fault: Option<Fault>,
    busy_until: Option<tokio::time::Instant>,
    hearing: Hearing,
    listener: Option<Listener>,
    unheard: Vec<Event>,
    requests: Vec<(Op, Gate)>,
    replies: Vec<(Op, Gate)>,
    answered: Vec<Op>,
    written: Option<Position>,
    heard: Option<Position>,
}

impl Tap {
    /// Puts `fault` in force for the operations to come.
    pub fn fail(&self, fault: Fault) {
        self.0.lock().fault = Some(fault);
    }

    /// Changes what becomes of messages.
    pub fn hear(&self, hearing: Hearing) {
        let mut state = self.0.lock();
        state.hearing = hearing;
        let unheard = std::mem::take(&mut state.unheard);
        drop(state);
        for event in unheard {
            self.pass_on(event);
        }
    }

    /// Ends every fault.
    pub fn heal(&self) {
        self.0.lock().fault = None;
        self.hear(Hearing::Sound);
    }

    /// Stops the next `op` before the store has seen it.
    #[must_use]
    pub fn hold_request(&self, op: Op) -> Gate {
        let gate = Gate::default();
        self.0.lock().requests.push((op, gate.clone()));
        gate
    }

    /// Stops the next `op` after the store has done it.
    #[must_use]
    pub fn hold_reply(&self, op: Op) -> Gate {
        let gate = Gate::default();
        self.0.lock().replies.push((op, gate.clone()));
        gate
    }

    /// How often the store has answered `op`.
    #[must_use]
    pub fn count(&self, op: Op) -> usize {
        let state = self.0.lock();
        state.answered.iter().filter(|it| **it == op).count()
    }

    /// Empties the record, and gives the operations that the store answered, less the heartbeats.
    #[expect(clippy::must_use_candidate, reason = "emptying the record is a use")]
    pub fn take_calls(&self) -> Vec<Op> {
        let mut answered = std::mem::take(&mut self.0.lock().answered);
        answered.retain(|op| *op != Op::Heartbeat);
        answered
    }

    /// Whether this instance has heard as far as the latest write of `writer`.
    #[must_use]
    pub fn has_heard(&self, writer: &Self) -> bool {
        let written = writer.0.lock().written;
        let heard = self.0.lock().heard;
        let both = heard.zip(written);
        both.is_some_and(|(heard, it)| heard.epoch == it.epoch && heard.count >= it.count)
    }

    pub(super) fn on(&self, store: impl Store) -> impl Store {
        Tapped(self.clone(), store)
    }

    fn pass_on(&self, event: Event) {
        let mut state = self.0.lock();
        let cut_off = matches!(state.fault, Some(Fault::Dead | Fault::Frozen));
        match (&event, state.hearing) {
            // It comes with a heartbeat's reply, and is no message.
            (Event::Epoch(_), _) => {}
            _ if cut_off => return,
            (_, Hearing::Deaf) => return,
            (_, Hearing::Lagging) => return state.unheard.push(event),
            (Event::Written { .. }, Hearing::MissesOneWrite) => {
                state.hearing = Hearing::Sound;
                return;
            }
            _ => {}
        }
        if let Event::Written { position, .. } | Event::Echo { position, .. } = &event {
            state.heard = Some(*position);
        }
        let listener = state.listener.clone();
        drop(state);
        listener.inspect(|listener| listener(event));
    }

    async fn relay<T>(
        &self,
        op: Op,
        operation: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let request = take_gate(&mut self.0.lock().requests, op);
        let reply = take_gate(&mut self.0.lock().replies, op);
        if let Some(gate) = request {
            gate.pass().await;
        }
        let fault = self.0.lock().fault;
        match fault {
            Some(Fault::Dead) => return Err(StoreError::new(StoreErrorKind::Unavailable, "dead")),
            Some(Fault::Frozen) => std::future::pending().await,
            Some(Fault::SlowCalls(_)) if op == Op::Heartbeat => {}
            Some(Fault::Slow(delay) | Fault::SlowCalls(delay)) => tokio::time::sleep(delay).await,
            Some(Fault::Queue(each)) => {
                let now = tokio::time::Instant::now();
                let idle_from = self.0.lock().busy_until.map_or(now, |it| it.max(now));
                self.0.lock().busy_until = Some(idle_from + each);
                tokio::time::sleep_until(idle_from + each).await;
            }
            Some(Fault::Narrow(_)) | None => {}
        }
        let answer = operation.await?;
        self.0.lock().answered.push(op);
        if let Some(gate) = reply {
            gate.pass().await;
        }
        Ok(answer)
    }
}

fn take_gate(gates: &mut Vec<(Op, Gate)>, op: Op) -> Option<Gate> {
    let index = gates.iter().position(|(held, _)| *held == op)?;
    Some(gates.remove(index).1)
}

impl fmt::Debug for Tap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tap").finish_non_exhaustive()
    }
}

struct Tapped<T>(Tap, T);

#[async_trait]
impl<S: Store> Store for Tapped<S> {
    async fn open(&self, mut member: Member) -> Result<Arc<dyn Session>, StoreError> {
        let tap = self.0.clone();
        let tapped = Arc::new(move |event| tap.pass_on(event));
        self.0.0.lock().listener = Some(std::mem::replace(&mut member.listener, tapped));
        Ok(Arc::new(Tapped(self.0.clone(), self.1.open(member).await?)))
    }
}

#[async_trait]
impl Session for Tapped<Arc<dyn Session>> {
    async fn heartbeat(&self, request: HeartbeatRequest) -> Result<HeartbeatReply, StoreError> {
        self.0.relay(Op::Heartbeat, self.1.heartbeat(request)).await
    }

    async fn read(&self, key: &Key, max_len: Option<usize>) -> Result<Option<Stored>, StoreError> {
        self.0.relay(Op::Read, self.1.read(key, max_len)).await
    }

    async fn claim(&self, key: &Key, claim: Claim) -> Result<Claimed, StoreError> {
        self.0.relay(Op::Claim, self.1.claim(key, claim)).await
    }

    async fn fill(&self, key: &Key, token: Token, record: Record) -> Result<bool, StoreError> {
        let fill = self.1.fill(key, token, record);
        self.0.relay(Op::Fill, fill).await
    }

    async fn stamps(&self, groups: &[Group], ttl: Duration) -> Result<Vec<StampValue>, StoreError> {
        self.0.relay(Op::Stamps, self.1.stamps(groups, ttl)).await
    }

    async fn write(&self, write: &Write) -> Result<Receipt, StoreError> {
        let fault = self.0.0.lock().fault;
        if matches!(fault, Some(Fault::Narrow(most)) if write.invalidations.len() > most) {
            return std::future::pending().await;
        }
        let write = async {
            let receipt = self.1.write(write).await?;
            self.0.0.lock().written = Some(receipt.position);
            Ok(receipt)
        };
        self.0.relay(Op::Write, write).await
    }

    async fn maintain(&self, task: &Maintenance) -> Result<(), StoreError> {
        let op = match task {
            Maintenance::Renew(..) => Op::Renew,
            Maintenance::Release(..) => Op::Release,
            Maintenance::Touch(..) => Op::Touch,
            Maintenance::Trim(..) => Op::Trim,
            Maintenance::Acknowledge(..) => Op::Acknowledge,
            Maintenance::AnnounceWait(_) => Op::AnnounceWait,
        };
        self.0.relay(op, self.1.maintain(task)).await
    }

    fn reaches(&self, key: &Key) -> bool {
        self.1.reaches(key)
    }

    fn trouble(&self) -> Option<StoreError> {
        self.1.trouble()
    }

    async fn close(&self) {
        self.1.close().await;
    }
}
