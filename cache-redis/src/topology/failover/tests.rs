use std::time::Duration;

use cache_core::store::{Position, StoreTime};

use super::decision::Verdict;
use super::*;
use crate::topology::identity::{Identity, ServerId};

const EPOCH: u64 = 7;
const BORN: u64 = 100;
const NOW: u64 = 110;

fn at(seconds: u64) -> StoreTime {
    StoreTime::default() + Duration::from_secs(seconds)
}

/// A record at count 5, with these `name:value` lines.
fn record(fields: &str) -> Record {
    Record::parse(&format!("epoch:{EPOCH}\n{fields}"), 5, at(BORN)).unwrap()
}

fn identity(replication: &str, run: &str) -> Identity {
    Identity {
        id: ServerId {
            replication: replication.into(),
            run: Some(run.into()),
        },
        was_never_promoted: false,
    }
}

/// An instance that has seen count 5, and sees "node=id ..". The run id is the id in capitals, and
/// without an id the node is out of reach. Nodes `a` and `self` have the control hash.
fn sees(primaries: &str) -> Observed {
    let primary = |(node, id): (&str, &str)| {
        let primary = ObservedPrimary {
            slots: vec![1..=2, 8..=9],
            has_control: ["a", "self"].contains(&node),
            identity: (!id.is_empty()).then(|| identity(id, &id.to_uppercase())),
            ..ObservedPrimary::default()
        };
        (node.to_owned(), primary)
    };
    let primaries = primaries.split(' ').filter_map(|it| it.split_once('='));
    Observed {
        primaries: primaries.map(primary).collect(),
        seen: Some(Seen {
            position: Position::new(EPOCH, 5),
            born: at(BORN),
        }),
        ..Observed::default()
    }
}

/// The same under `replay`, with a new connection to `node`.
fn reconnected(primaries: &str, node: &str, edit: impl FnOnce(&mut ObservedPrimary)) -> Observed {
    let mut observed = sees(primaries);
    let primary = observed.primaries.get_mut(node).unwrap();
    (primary.is_new_connection, primary.news) = (true, News::Unreported);
    edit(primary);
    observed.replays = true;
    observed
}

/// The kind of the new epoch and the further losses, as the script is given them.
fn cost(record: &Record, observed: &Observed) -> String {
    let [epoch, losses, ..] = decide(Some(record), observed, at(NOW)).to_arguments();
    format!("{epoch} {losses}").trim().to_owned()
}

/// The first view is on record. Of the later ones, those marked `!` must count as a loss.
fn check(views: &[&str]) -> Record {
    let mut record = record("");
    record.roster = decide(None, &sees(views[0]), at(NOW)).roster.unwrap();
    for (index, view) in views.iter().enumerate() {
        let change = decide(Some(&record), &sees(view), at(NOW));
        let is_loss = change.verdict != Verdict::NothingLost;
        assert_eq!(is_loss, view.starts_with('!'), "view {index}: {view}");
        if let [.., primaries, retired] = change.to_arguments()
            && change.roster.is_some()
        {
            record = self::record(&format!("primaries:{primaries}\nretired:{retired}"));
            assert_eq!(Some(&record.roster), change.roster.as_ref());
        }
    }
    record
}

#[test]
fn a_restart_counts_once() {
    let (before, after) = ("a=a1 b=b1", "a=a1 b=b2");
    check(&[
        before,
        "a=a1 b=",
        "! a=a1 b=b2",
        before,
        after,
        "! a=a1 b=b3",
    ]);
}

#[test]
fn a_failover_counts_once_and_so_does_the_way_back() {
    let (before, after) = ("a=a1 b=b1", "a=a1 c=c1");
    check(&[
        before,
        "a=a1 c=",
        "! a=a1 c=c1",
        before,
        "a=a1 b=",
        after,
        before,
        "! a=a1 b=b2",
    ]);
}

#[test]
fn adding_or_removing_a_primary_does_not_count() {
    let (small, large, other) = ("a=a1 b=b1", "a=a1 b=b1 c=c1", "a=a1 c=c1");
    check(&[
        small,
        large,
        small,
        large,
        other,
        large,
        other,
        "! a=a1 c=c2",
    ]);
}

#[test]
fn a_view_that_differs_for_long_is_believed() {
    let record = check(&["a=a1 b=b1", "! a=a1 c=c1", "a=a1 b=b1"]);
    let change = decide(Some(&record), &sees("a=a1 b=b1"), at(BORN + 31));
    assert_ne!(change.verdict, Verdict::NothingLost);
}

#[test]
fn what_the_server_says_of_itself_is_believed_at_once() {
    let record = check(&["self=a1", "! self=a2", "self=a1"]);
    for (id, expected) in [("a2", ""), ("a1", "clear"), ("a3", "clear")] {
        let mut observed = sees("self=a1");
        observed.update_only_node(identity(id, &id.to_uppercase()));
        assert_eq!(cost(&record, &observed), expected, "{id}");
    }
}

#[test]
fn a_first_replica_loses_nothing_and_a_promotion_does() {
    for (was_never_promoted, expected) in [(true, ""), (false, "clear")] {
        let mut observed = sees("self=a1");
        observed.update_only_node(Identity {
            was_never_promoted,
            ..identity("a2", "A1")
        });
        assert_eq!(cost(&record("primaries:self=a1/A1"), &observed), expected);
    }
}

#[test]
fn version_1_of_the_record_still_tells_a_restart() {
    let record = record("primaries:a=a1 b=b0\nservers_for:a=a1 b=b0\nservers:a=a1/A1 b=b1/B1");
    assert_eq!(cost(&record, &sees("a=a1 b=b1")), "");
    assert_eq!(cost(&record, &sees("a=a1 b=b2")), "110000000,1-2+8-9,");
}

#[test]
fn without_a_run_id_on_record_a_server_must_be_older_than_the_epoch() {
    for (id, uptime, expected) in [("a1", 60, ""), ("a1", 3, "clear"), ("00", 60, "clear")] {
        let mut observed = sees(&format!("a={id}"));
        observed.primaries.get_mut("a").unwrap().uptime = Some(Duration::from_secs(uptime));
        assert_eq!(
            cost(&record(&format!("primaries:a={id}")), &observed),
            expected
        );
    }
}

#[test]
fn the_control_node_is_replayed_only_by_an_instance_that_can_tell_what_was_lost() {
    let (record, restarted) = (record("primaries:a=a1/A1"), || {
        reconnected("a=a2", "a", |_| ())
    });
    assert_eq!(
        cost(&record, &restarted()),
        "replay 110000000,*,0000000000000007/5"
    );

    let mut cannot = [restarted(), restarted(), restarted(), restarted()];
    cannot[0].replays = false;
    cannot[1].seen = None;
    cannot[2].seen.as_mut().unwrap().position.count = u64::MAX;
    cannot[3].primaries.get_mut("a").unwrap().is_new_connection = false;
    for observed in &cannot {
        assert_eq!(cost(&record, observed), "clear");
    }
}

#[test]
fn a_count_that_has_gone_back_is_a_loss() {
    let mut observed = sees("a=a1");
    observed.seen.as_mut().unwrap().position.count = 6;
    assert_eq!(cost(&record("primaries:a=a1/A1"), &observed), "clear");
}

#[test]
fn an_instance_from_an_earlier_epoch_clears_unless_its_writes_are_replayed() {
    let mut observed = reconnected("a=a1", "a", |_| ());
    observed.seen.as_mut().unwrap().position.epoch = 6;
    for (losses, expected) in [("", ""), ("1,*,6/2", ""), ("1,*,5/2", "clear")] {
        let record = record(&format!("primaries:a=a1/A1\nlosses:{losses}"));
        assert_eq!(cost(&record, &observed), expected, "{losses}");
    }
    // The server has gone back to an epoch before the instance's.
    observed.seen.as_mut().unwrap().born = at(BORN + 1);
    assert_eq!(cost(&record("primaries:a=a1/A1"), &observed), "clear");
}

#[test]
fn a_shard_is_replayed_from_its_progress_key_if_that_is_of_this_epoch() {
    let record = record("primaries:a=a1/A1 b=b1/B1");
    for (epoch, kept) in [(EPOCH, "0000000000000007/3"), (6, "")] {
        let mut observed = reconnected("a=a1 b=b2", "b", |it| {
            it.kept = Some(Position::new(epoch, 3));
        });
        // The former primary's clock was ahead.
        observed.time = at(120);
        assert_eq!(
            cost(&record, &observed),
            format!("120000000,1-2+8-9,{kept}")
        );
    }
}

#[test]
fn a_write_to_a_replaced_primary_costs_nothing_if_the_loss_was_noticed_later() {
    for (node, losses, written, expected) in [
        ("a", "", 99, ""),
        ("a", "", 101, "replay 110000000,*,0000000000000007/5"),
        ("b", "", 99, ""),
        ("b", "", 101, "clear"),
        ("b", "105000000,1-2+8-9,", 104, ""),
        ("b", "105000000,1-2+8-9,", 106, "clear"),
        (
            "b",
            "105000000,1-2+8-9,7/3",
            106,
            "110000000,1-2+8-9,0000000000000007/3",
        ),
        ("b", "105000000,1-2,", 99, "clear"),
    ] {
        let record = record(&format!("primaries:a=a1/A1 b=b1/B1\nlosses:{losses}"));
        let age = Some(Duration::from_secs(NOW - written));
        let observed = reconnected("a=a1 b=b1", node, |it| it.lost_write_age = age);
        assert_eq!(
            cost(&record, &observed),
            expected,
            "{node} {losses} {written}"
        );
    }
}

#[test]
fn a_loss_that_is_too_long_to_list_clears() {
    let primaries = "primaries:a=a1/A1 b=b1/B1";
    let scattered = reconnected("a=a1 b=b2", "b", |it| it.slots = vec![1..=1; 33]);
    assert_eq!(cost(&record(primaries), &scattered), "clear");

    let full = record(&format!("{primaries}\nlosses:{}", "1,3-4, ".repeat(585)));
    assert_eq!(cost(&full, &sees("a=a1 b=b2")), "clear");
}
