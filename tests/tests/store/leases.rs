//! The leases and acknowledgements behind strict consistency.

use cache_core::store::{Event, Lease, Maintenance, Target};

use crate::matrix::Backend;
use crate::peer::{LONG, Peer, SHORT, key};

contract!(
    a_receipt_lists_the_leases_of_others,
    a_lease_runs_out_unless_it_is_renewed,
    only_a_new_lease_is_announced,
    closing_gives_up_the_lease,
    an_acknowledgement_reaches_the_writer_alone,
);

async fn leases(writer: &Peer) -> Vec<Lease> {
    writer.evict(Target::Key(key(1))).await.leases
}

async fn a_receipt_lists_the_leases_of_others(backend: &Backend) {
    let (writer, holder) = (backend.peer().await, backend.peer().await);
    assert!(!writer.heartbeat(None).await.leases);
    let taken = holder.heartbeat(Some(LONG)).await;
    assert!(taken.leases);
    assert!(holder.heartbeat(None).await.leases);
    writer.heartbeat(Some(LONG)).await;
    // A script that is given its time may be behind by a round trip, which is long on a busy machine.
    for _ in 0..10 {
        writer.outwait(SHORT).await;
        if leases(&writer).await.iter().all(|it| it.remaining < LONG) {
            break;
        }
    }

    let [lease] = leases(&writer).await[..] else {
        panic!("expected one lease");
    };
    let passed = writer.time().await.since(taken.time);
    assert_eq!(lease.holder, holder.id);
    assert!(lease.remaining + passed >= LONG && lease.remaining < LONG);
}

async fn a_lease_runs_out_unless_it_is_renewed(backend: &Backend) {
    let (writer, holder) = (backend.peer().await, backend.peer().await);
    holder.heartbeat(Some(SHORT)).await;
    holder.outwait(SHORT).await;
    assert_eq!(leases(&writer).await, []);
    assert!(!writer.heartbeat(None).await.leases);

    holder.heartbeat(Some(SHORT)).await;
    holder.heartbeat(Some(LONG)).await;
    holder.outwait(SHORT).await;
    assert_eq!(leases(&writer).await.len(), 1);
}

async fn only_a_new_lease_is_announced(backend: &Backend) {
    let (holder, other) = (backend.peer().await, backend.peer().await);
    holder.heartbeat(Some(SHORT)).await;
    holder.outwait(SHORT).await;
    holder.heartbeat(Some(LONG)).await;
    holder.heartbeat(Some(LONG)).await;
    other.catch_up().await;
    let events = other.events();
    assert_eq!(events.iter().filter(|it| **it == Event::Leased).count(), 2);
}

async fn closing_gives_up_the_lease(backend: &Backend) {
    let (writer, holder) = (backend.peer().await, backend.peer().await);
    holder.heartbeat(Some(LONG)).await;
    holder.session.close().await;
    assert_eq!(leases(&writer).await, []);
}

async fn an_acknowledgement_reaches_the_writer_alone(backend: &Backend) {
    let (writer, holder) = (backend.peer().await, backend.peer().await);
    let position = writer.evict(Target::Key(key(1))).await.position;
    let acknowledge = Maintenance::Acknowledge(writer.id, position);
    let sent = holder.session.maintain(&acknowledge);
    sent.await.unwrap();
    let acknowledged = Event::Acknowledged {
        holder: holder.id,
        position,
    };
    writer.expect(acknowledged.clone()).await;
    holder.catch_up().await;
    assert!(!holder.events().contains(&acknowledged));
}
