//! The query for the *page*: the keys of the rows that are in a statement's result.
//!
//! A list of the newest articles depends on every article's date, but on the titles and the counts of
//! twenty. The statement itself finds those twenty, with their keys added to its select list.

use postgres_protocol::escape::escape_identifier;

use super::catalog::Parsed;
use super::scans::Scans;
use super::terms::Term;
use super::tree::Node;
use crate::statement::{SelectParts, Text};

pub(super) struct Page<'a> {
    parsed: &'a Parsed,
    query: &'a Node,
    text: SelectParts<'a>,
}

impl<'a> Page<'a> {
    /// `None` unless each row of the result is made from one row of the join.
    pub(super) fn new(parsed: &'a Parsed, sql: &'a str) -> Option<Self> {
        let query = parsed.statement()?;
        let clauses = [
            "groupClause",
            "groupingSets",
            "havingQual",
            "distinctClause",
            "setOperations",
        ];
        let flags = ["hasAggs", "hasWindowFuncs", "hasTargetSRFs"];
        let mixes_rows =
            clauses.iter().any(|it| query.has(it)) || flags.iter().any(|it| query.flag(it));
        let text = Text(sql).select_parts().filter(|_| !mixes_rows)?;
        Some(Self {
            parsed,
            query,
            text,
        })
    }

    /// Gives each of `columns`, which is a scan and a position in its table, under its name. It has all
    /// the rows that tie with one in the result, since another run may break the tie differently.
    pub(super) fn sql(
        &self,
        found: &Scans<'_>,
        columns: &[((usize, usize), String)],
    ) -> Option<String> {
        let mut added = Vec::new();
        for ((scan, column), name) in columns {
            let scan = &found.all[*scan];
            let number = scan.positions.iter().position(|it| *it == Some(*column))?;
            added.push(format!(
                "{} AS {name}",
                reference(scan.outermost?.1, number)?
            ));
        }
        let names: Vec<_> = columns.iter().map(|(_, name)| &**name).collect();
        let names = names.join(", ");

        let offset = self.count("limitOffset", "0");
        let fetch = self.count("limitCount", "2000000000").zip(offset.as_ref());
        let fetch = fetch.filter(|_| self.query.has("sortClause") && self.query.has("limitCount"));
        let fetch =
            fetch.map(|(count, offset)| format!("FETCH FIRST ({count} + {offset}) ROWS WITH TIES"));
        let order = self
            .order(found)
            .filter(|_| fetch.is_some() && self.query.has("limitOffset"));
        let (sorted, order): (Vec<_>, Vec<_>) = order.into_iter().flatten().unzip();
        added.extend(sorted);

        let (SelectParts { head, tail }, fetch) = (&self.text, fetch.unwrap_or_default());
        let rows = format!("({head}\n, {} {tail}\n{fetch}) r", added.join(", "));
        if order.is_empty() {
            return Some(format!("SELECT {names} FROM {rows}"));
        }
        // The window counts up to the last row that ties with the current one.
        Some(format!(
            "SELECT {names} FROM (SELECT {names}, count(*) OVER (ORDER BY {}) AS last FROM {rows}) r \
             WHERE last > {}",
            order.join(", "),
            offset?,
        ))
    }

    /// The value of `LIMIT` or `OFFSET`. `None` if it is not understood.
    fn count(&self, field: &str, default: &str) -> Option<String> {
        let Some(node) = self.query.node(field) else {
            return Some(default.to_owned());
        };
        let parameter = |it: &Node| Some(Term::Value(format!("${}", it.word("paramid")?)));
        let count = Term::of(node, self.parsed, &parameter)?.into_value()?;
        Some(format!("least(coalesce({count}, {default}), 2000000000)"))
    }

    /// For each sort key, an item for the select list and how to sort by that. `None` unless all are columns.
    fn order(&self, found: &Scans<'_>) -> Option<Vec<(String, String)>> {
        let targets = self.query.nodes("targetList");
        let key = |(position, clause): (usize, &Node)| {
            let is_target =
                |it: &&&Node| it.word("ressortgroupref") == clause.word("tleSortGroupRef");
            let var = targets.iter().find(is_target)?.node("expr")?;
            let mut entries = found.all.iter().filter_map(|it| it.outermost);
            let (_, entry) = entries.find(|(index, _)| var.number("varno") == Some(*index))?;
            let column = reference(entry, var.number::<usize>("varattno")?.checked_sub(1)?)?;
            let operator = &self
                .parsed
                .catalog
                .operators
                .get(&clause.number("sortop")?)?
                .sql;
            let nulls = if clause.flag("nulls_first") {
                "FIRST"
            } else {
                "LAST"
            };
            let name = format!("\"sort {position}\"");
            Some((
                format!("{column} AS {name}"),
                format!("{name} USING {operator} NULLS {nulls}"),
            ))
        };
        self.query
            .nodes("sortClause")
            .into_iter()
            .enumerate()
            .map(key)
            .collect()
    }
}

/// How the statement refers to the column of `entry` at this position.
fn reference(entry: &Node, position: usize) -> Option<String> {
    let alias = entry.node("eref")?;
    let (table, column) = (
        alias.word("aliasname")?,
        alias.words("colnames").nth(position)?,
    );
    Some(format!(
        "{}.{}",
        escape_identifier(table),
        escape_identifier(column)
    ))
}
