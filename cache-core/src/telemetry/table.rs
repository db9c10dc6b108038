//! Stats as a table for a terminal or a log.

use std::fmt;

use comfy_table::{CellAlignment, Table, presets};

use super::stats::{CacheStats, Stats};

type Column = (&'static str, fn(&CacheStats) -> String);

const COLUMNS: [Column; 12] = [
    ("hit rate", |it| format!("{:.1}%", 100.0 * it.hit_rate())),
    ("L1 hits", |it| it.l1_hits.to_string()),
    ("L2 hits", |it| it.l2_hits.to_string()),
    ("negative", |it| it.negative_hits.to_string()),
    ("stale", |it| it.stale.to_string()),
    ("misses", |it| it.misses.to_string()),
    ("joined", |it| it.joined.to_string()),
    ("loads", |it| it.loads.to_string()),
    ("load errors", |it| it.load_errors.to_string()),
    ("refused", |it| it.refused_fills.to_string()),
    ("store errors", |it| it.store_errors.to_string()),
    ("entries", |it| it.l1_entries.to_string()),
];

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut table = Table::new();
        table.load_style(presets::ASCII_MARKDOWN);
        table.set_header(["cache"].into_iter().chain(COLUMNS.map(|(title, _)| title)));
        for (name, stats) in self.caches() {
            let cells = COLUMNS.map(|(_, cell)| cell(stats));
            table.add_row([name.escape_debug().to_string()].into_iter().chain(cells));
        }
        for column in table.column_iter_mut().skip(1) {
            column.set_cell_alignment(CellAlignment::Right);
        }
        write!(f, "{table}")?;
        for name in self.unused() {
            write!(f, "\n{name:?} is configured but unused")?;
        }
        for (name, _) in self.caches().filter(|(_, stats)| stats.key_conflict) {
            write!(f, "\n{name:?} has two functions with implicit keys")?;
        }
        Ok(())
    }
}
