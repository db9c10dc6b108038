//! Claims, leases and heartbeats between the builds.

use std::collections::HashMap;

use cache_tests::proxy::Imitation;
use cache_tests::rig::seconds;
use cache_tests::server::{Server, wait_until};

use crate::build;
use crate::fleet::{Peer, control, in_both_directions, in_both_directions_on, releases_on};

#[test]
fn a_read_waits_for_a_load_of_a_release_which_does_not_wait_for_ours() {
    in_both_directions("", |holder, waiter, server| {
        holder.expect("hold 7 1", "loading");
        if waiter.is_release {
            waiter.expect("read price 7 2", "2 from origin");
            holder.expect("finish", "1");
            return holder.expect("read price 7 3", "2 from l2");
        }
        waiter.expect("start 7 2", "started");
        wait_until("the slot shows a load's claim with a waiter", || {
            let slot: Vec<u8> = server.command(&["GETRANGE", "shop:prices:7", "2", "3"]);
            slot == b"Lw"
        });
        holder.expect("finish", "1");
        waiter.expect("finish", "1");
    });
}

#[test]
fn a_load_that_the_others_evict_has_passed_is_not_stored() {
    in_both_directions("", |holder, writer, _| {
        holder.expect("hold 7 1", "loading");
        writer.write("evict-prices 7");
        holder.expect("finish", "1");
        writer.expect("read price 7 2", "2 from origin");
    });
}

#[test]
fn a_strict_reader_has_followed_once_the_others_write_returns() {
    in_both_directions("", |writer, reader, _| {
        reader.expect("become-strict", "done");
        for row in 1..20 {
            reader.warm("price 7", row);
            writer.write(&format!("put-price 7 {}", row + 1));
            let level = reader.level_for_the_others_entry();
            reader.expect(
                &format!("read price 7 {}", row + 1),
                &format!("{} from {level}", row + 1),
            );
        }
    });
}

/// Redis's clock, in microseconds.
fn now(server: &Server) -> u64 {
    let (seconds, micros): (u64, u64) = server.command(&["TIME"]);
    seconds * 1_000_000 + micros
}

/// When the one lease of the fleet ends, on Redis's clock.
fn lease_end(server: &Server) -> Option<u64> {
    let mut fields = control(server).into_iter();
    let (_, end) = fields.find(|(name, _)| name.starts_with("lease:"))?;
    Some(end.split('.').next()?.parse().unwrap())
}

#[test]
fn a_write_waits_for_the_others_acknowledgement_or_else_for_its_lease() {
    in_both_directions("", |writer, reader, server| {
        reader.expect("become-strict", "done");
        reader.warm("price 7", 1);
        // A writer that missed the acknowledgement would outwait the lease every time.
        wait_until("a write returns while the lease lasts", || {
            let end = lease_end(server);
            writer.write("evict-prices 7");
            Some(now(server)) < end
        });

        reader.warm("price 7", 1);
        reader.while_frozen(|| {
            let end = lease_end(server);
            writer.write("put-price 7 2");
            assert!(Some(now(server)) >= end, "the write ignored the lease");
        });
        let level = reader.level_for_the_others_entry();
        reader.expect("read price 7 2", &format!("2 from {level}"));
    });
}

/// Returns once two instances have each been sent the echoes of four more heartbeats.
fn await_heartbeats(server: &Server) {
    let mut connection = server.connect().unwrap();
    let mut subscription = connection.as_pubsub();
    subscription.psubscribe("shop:0:*").unwrap();
    subscription.set_read_timeout(Some(seconds(60))).unwrap();
    let mut echoes = HashMap::<String, u32>::new();
    wait_until("both peers have sent heartbeats", || {
        let message = subscription.get_message().unwrap();
        if message.get_payload_bytes().starts_with(b"1 echo ") {
            *echoes.entry(message.get_channel_name().into()).or_default() += 1;
        }
        echoes.values().filter(|&&count| count >= 4).count() == 2
    });
}

#[test]
fn a_mixed_fleet_keeps_its_cache_while_instances_write_join_and_leave() {
    for imitation in [
        Imitation::STOCK,
        Imitation::NO_REPLICATION_ID,
        Imitation::ZERO_REPLICATION_ID,
        Imitation::CONSTANT_REPLICATION_ID,
    ] {
        keeps_its_cache_on(imitation);
    }
}

fn keeps_its_cache_on(imitation: Imitation) {
    in_both_directions_on(imitation, "", |first, second, server| {
        // Without a replication id, the first instance that records a run id starts one epoch.
        await_heartbeats(server);
        let reads = ["price 7", "product acme 7"];
        for read in reads {
            first.warm(read, 1);
            second.warm(read, 1);
        }
        let epoch = || ["epoch", "generation"].map(|field| control(server)[field].clone());
        let epoch_before = epoch();

        for peer in [&mut *first, &mut *second] {
            for write in ["put-price 8 1", "evict-prices 8,9", "evict-tenant other"] {
                peer.write(write);
            }
        }
        for program in releases_on(imitation)
            .iter()
            .chain([&build::working_tree()])
        {
            let mut newcomer = Peer::start(program, &first.url, "");
            for read in reads {
                newcomer.expect(&format!("read {read} 2"), "1 from l2");
            }
            newcomer.stop();
        }
        await_heartbeats(server);

        assert_eq!(epoch(), epoch_before);
        for read in reads {
            first.expect(&format!("read {read} 2"), "1 from l1");
            second.expect(&format!("read {read} 2"), "1 from l1");
        }
    });
}
