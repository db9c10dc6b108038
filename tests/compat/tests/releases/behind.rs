//! Pending writes of one build are read, merged and flushed by the other.

use crate::fleet::in_both_directions;

/// No write is due before a test flushes.
fn config(codec: &str) -> String {
    format!("write_behind = true\nflush_interval = '1h'\ncodec = '{codec}'")
}

#[test]
fn pending_values_are_read_replaced_and_flushed_by_the_other() {
    for codec in ["bincode", "messagepack", "json"] {
        in_both_directions(&config(codec), |writer, worker, _| {
            writer.expect("behind set 1 monday", "done");
            writer.expect("behind set 2 monday", "done");
            worker.expect("behind get 1 stored", "monday");
            worker.expect("behind set 2 tuesday", "done");
            writer.expect("behind get 2 stored", "tuesday");

            worker.expect("behind flush-values", r#"acme/1="monday" acme/2="tuesday""#);
            writer.expect_change("behind get 2 stored", "tuesday", "stored");
            writer.expect("behind flush-values", "");
        });
    }
}

#[test]
fn pending_increments_are_counted_merged_and_flushed_by_the_other() {
    in_both_directions(&config("bincode"), |writer, worker, _| {
        writer.expect("behind add 1 5", "done");
        writer.expect("behind add 2 -3", "done");
        worker.expect("behind total 1 100", "105");
        worker.expect("behind add 1 2", "done");
        writer.expect("behind total 1 100", "107");

        worker.expect("behind flush-counters", "acme/1=7 acme/2=-3");
        writer.expect("behind total 1 107", "107");
        writer.expect("behind flush-counters", "");
    });
}
