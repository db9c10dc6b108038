//! Parses the replies of the scripts. Each function gives `None` for a reply of another form.

use std::time::Duration;

use bytes::Bytes;
use cache_core::store::{
    Claimed, InstanceId, Lease, LeaseScope, Position, Receipt, StampValue, StoreTime, Stored, Token,
};

use crate::connection::Reply;
use crate::format::{from_hex, from_micros};
use crate::topology::Identity;
use crate::topology::failover::Record;

fn position(epoch: &Reply, count: &Reply) -> Option<Position> {
    Some(Position::new(from_hex(epoch.text()?)?, count.number()?))
}

/// The reply of `heartbeat.lua`.
pub(super) struct Heartbeat {
    pub(super) outcome: HeartbeatOutcome,
    pub(super) time: StoreTime,
    /// `None` if the namespace has no epoch.
    pub(super) record: Option<Record>,
    /// What the script must be given to tell that the record is still the same.
    pub(super) text: Bytes,
}

pub(super) enum HeartbeatOutcome {
    /// `leases` says whether any instance holds one.
    Done { leases: bool },
    /// The record was not the expected one, so the script did nothing. `server` is `None` if scripts
    /// may not ask for it.
    Differs { server: Option<Identity> },
}

pub(super) fn heartbeat(reply: &Reply) -> Option<Heartbeat> {
    let [time, Reply::Bytes(text), count, born, outcome] = reply.items()? else {
        return None;
    };
    let born = from_micros(born.number()?);
    Some(Heartbeat {
        outcome: match outcome {
            Reply::Bytes(info) => HeartbeatOutcome::Differs {
                server: (!info.is_empty()).then(|| Identity::parse(&String::from_utf8_lossy(info))),
            },
            leases => HeartbeatOutcome::Done {
                leases: leases.number::<u8>()? == 1,
            },
        },
        time: from_micros(time.number()?),
        record: Record::parse(&String::from_utf8_lossy(text), count.number()?, born),
        text: text.clone(),
    })
}

/// The answer of a step in `claim.lua`.
pub(super) fn claimed(reply: Reply) -> Option<Claimed> {
    if let Reply::Bytes(entry) = reply {
        return Some(Claimed::Found(Stored::new(entry, None)));
    }
    Some(
        match reply.items().unwrap_or(std::slice::from_ref(&reply)) {
            [Reply::Integer(0)] => Claimed::Granted,
            [Reply::Integer(1), Reply::Bytes(entry), purged] => {
                let purged = Some(purged.number()?).filter(|micros| *micros != 0);
                Claimed::Found(Stored::new(entry.clone(), purged.map(from_micros)))
            }
            [Reply::Integer(2), token] => Claimed::Loading(Token(from_hex(token.text()?)?)),
            [Reply::Integer(3)] => Claimed::Writing,
            _ => return None,
        },
    )
}

/// The answer of the step that reads a stamp.
pub(super) fn stamp(reply: &Reply) -> Option<StampValue> {
    let [revision, purged, held_millis, id] = reply.items()? else {
        return None;
    };
    let (id, purged_at) = (from_hex(id.text()?)?, from_micros(purged.number()?));
    let held_until = from_micros(held_millis.number::<u64>()?.checked_mul(1000)?);
    Some(StampValue::new(id, revision.number()?, purged_at).with_hold(held_until))
}

/// The receipt of a broadcast. The writer's own lease is left out.
pub(super) fn receipt(reply: &[Reply], writer: InstanceId) -> Option<Receipt> {
    let [epoch, count, age, leases @ ..] = reply else {
        return None;
    };
    let leases = leases.iter().map(lease);
    let mut leases: Vec<Lease> = leases.collect::<Option<_>>()?;
    leases.retain(|lease| lease.holder != writer);
    let (position, age) = (
        position(epoch, count)?,
        Duration::from_micros(age.number()?),
    );
    Some(Receipt::new(position, Vec::new(), leases, age))
}

fn lease(reply: &Reply) -> Option<Lease> {
    let [remaining, holder, scope] = reply.items()? else {
        return None;
    };
    let holder = InstanceId(from_hex(holder.text()?)?);
    let remaining = Duration::from_micros(remaining.number()?);
    let mut lease = Lease::new(holder, remaining);
    lease.scope = scope.text()?.parse().map_or(LeaseScope::ALL, LeaseScope);
    Some(lease)
}
