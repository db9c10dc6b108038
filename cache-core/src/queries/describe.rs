//! Reads the tags of `cache-sqlx` back as sentences. That crate's `tags` module has their forms.

use std::collections::{BTreeMap, BTreeSet};

/// Which tables, rows and columns an entry with these `tags` depends on, and then what would narrow
/// each statement that depends on a whole table. Other tags are passed over.
#[cfg_attr(not(feature = "cli"), expect(unreachable_pub))]
pub fn describe_rows<'a>(tags: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    // For each table and its key, the hashes of the key's values, and the columns that are used.
    let mut conditions = BTreeMap::<_, (BTreeSet<_>, BTreeSet<_>)>::new();
    let mut advice = BTreeSet::new();
    for tag in tags {
        match tag.split(':').collect::<Vec<_>>()[..] {
            ["sql", "@statement", name, _, table, remedy] => {
                advice.insert(describe_advice(name, table, remedy));
            }
            ["sql", table, "@all", used] => {
                conditions.entry((table, None)).or_default().1.insert(used);
            }
            ["sql", table, key, hash, used] => {
                let (hashes, columns) = conditions.entry((table, Some(key))).or_default();
                hashes.insert(hash);
                columns.insert(used);
            }
            _ => {}
        }
    }
    let conditions = conditions.iter().map(|((table, key), (hashes, used))| {
        let rows = match (key.map(|it| it.replace('+', " and ")), hashes.len()) {
            (None, _) => "every row".to_owned(),
            (Some(key), 1) => format!("the rows with the {key} that it looked for"),
            (Some(key), count) => {
                format!("the rows with the {count} values of {key} that it looked for")
            }
        };
        format!("{table}, {rows}: {}", describe_changes(used))
    });
    conditions.chain(advice).collect()
}

fn describe_changes(used: &BTreeSet<&str>) -> String {
    if used.contains("@any") {
        return "any change".to_owned();
    }
    let columns: Vec<_> = used.iter().copied().filter(|&it| it != "@rows").collect();
    let updates = (!columns.is_empty()).then(|| format!("updates of {}", columns.join(", ")));
    let rows = used.contains("@rows").then_some("inserts and deletes");
    let changes: Vec<_> = rows.into_iter().chain(updates.as_deref()).collect();
    changes.join(", and ")
}

fn describe_advice(statement: &str, table: &str, remedy: &str) -> String {
    let remedy = match (remedy, remedy.strip_prefix("needs-index-on-")) {
        (_, Some(column)) => format!("an index on {column} would narrow that"),
        ("needs-replica-identity-full", _) => "REPLICA IDENTITY FULL would narrow that".to_owned(),
        _ => "it finds those rows neither by a value, nor by a join from a table that it finds by an index".to_owned(),
    };
    format!("The statement {statement} depends on all of {table}: {remedy}")
}
