//! A followed table, its keys, and the names of their tags.

use std::collections::BTreeMap;

use cache_core::store::Group;
use cache_postgres::__sql::TableSchema;

use super::kind::Kind;

pub(super) const ROWS: &str = "@rows";
pub(super) const ANY: &str = "@any";

pub(crate) struct Table {
    /// With its schema, and quoted for SQL.
    pub(crate) name: String,
    pub(crate) columns: Vec<Column>,
    /// As positions in `columns`.
    pub(crate) primary_key: Vec<usize>,
    /// The first has no columns, and stands for the whole table.
    pub(super) keys: Vec<Key>,
}

pub(crate) struct Column {
    pub(crate) name: String,
    /// `None` if it cannot be part of a key.
    pub(crate) kind: Option<Kind>,
    pub(super) is_generated: bool,
    pub(super) in_identity: bool,
}

pub(super) struct Key {
    /// As positions in the table's, in the order of their names.
    pub(super) columns: Vec<usize>,
    pub(super) is_unique: bool,
    /// How the names of its tags begin.
    prefix: String,
}

impl Table {
    /// Its keys are each indexed column, and the leading columns of each index.
    pub(crate) fn new(schema: &TableSchema) -> Self {
        let columns = schema.columns.iter().map(|it| Column {
            name: it.name.clone(),
            kind: Kind::of(it),
            is_generated: it.is_generated,
            in_identity: it.in_identity,
        });
        let mut table = Self {
            name: schema.name.clone(),
            columns: columns.collect(),
            primary_key: Vec::new(),
            keys: Vec::new(),
        };
        let primary_key = schema.primary_key.iter().filter_map(|it| table.column(it));
        table.primary_key = primary_key.collect();

        let mut keys = BTreeMap::from([(Vec::new(), false)]);
        for index in &schema.indexes {
            let singles = index.columns.chunks(1);
            let singles = singles.chain(index.expression_columns.chunks(1));
            for names in singles.chain((2..=index.columns.len()).map(|it| &index.columns[..it])) {
                let mut sorted = names.to_vec();
                sorted.sort_unstable();
                sorted.dedup();
                *keys.entry(sorted).or_default() |= index.is_unique && names == index.columns;
            }
        }
        let keys = keys
            .iter()
            .filter_map(|(it, &unique)| table.key(it, unique));
        table.keys = keys.collect();
        table
    }

    pub(crate) fn column(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|it| it.name == name)
    }

    /// Whether `columns` include a key: `Some(true)` if a unique one.
    pub(crate) fn has_key_in(&self, columns: &[usize]) -> Option<bool> {
        let keys = self.keys[1..].iter();
        let keys = keys.filter(|key| key.columns.iter().all(|it| columns.contains(it)));
        keys.map(|it| it.is_unique).max()
    }

    pub(crate) fn is_in_key(&self, column: usize) -> bool {
        self.keys.iter().any(|it| it.columns.contains(&column))
    }

    fn key(&self, names: &[String], is_unique: bool) -> Option<Key> {
        let usable = |name: &String| {
            self.column(name)
                .filter(|&it| self.columns[it].kind.is_some())
        };
        let labels: Vec<_> = names.iter().map(|it| label(it)).collect();
        let labels = if names.is_empty() {
            "@all".to_owned()
        } else {
            labels.join("+")
        };
        Some(Key {
            columns: names.iter().map(usable).collect::<Option<_>>()?,
            is_unique,
            prefix: format!("{}:{labels}", label(&self.name)),
        })
    }
}

impl Key {
    /// How the tags of the rows with these folded `values` begin. The values are hashed, to keep them
    /// out of the store.
    pub(super) fn rows(&self, values: &[impl AsRef<str>]) -> String {
        if self.columns.is_empty() {
            return self.prefix.clone();
        }
        let mut hasher = blake3::Hasher::new();
        for value in values.iter().map(AsRef::as_ref).chain([&*self.prefix]) {
            hasher.update(value.as_bytes()).update(b"\0");
        }
        format!("{}:{}", self.prefix, &hasher.finalize().to_hex()[..16])
    }

    pub(super) fn unknown(&self) -> Group {
        tag(&self.prefix, "@unknown")
    }
}

pub(crate) fn tag(subject: &str, aspect: &str) -> Group {
    Group::Tag(["sql:", subject, ":", aspect].concat().into())
}

/// `name` in the characters that a tag may have. Two names with one label only evict each other.
pub(crate) fn label(name: &str) -> String {
    let is_allowed = |it: char| it.is_ascii_alphanumeric() || ".-".contains(it);
    let kept = name.chars().filter(|&it| it != '"');
    kept.map(|it| if is_allowed(it) { it } else { '_' })
        .collect()
}
