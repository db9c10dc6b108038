//! What the analysis has made of each statement.

use serde::Serialize;

use crate::analysis::{Analysis, statement_name};
use crate::statement::Text;

/// What a cached function depends on if it runs one statement. It has no bound value and no literal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct StatementReport {
    /// The statement on one line, with a `?` for each literal.
    pub text: String,
    /// How the tags of an entry name it.
    pub name: String,
    /// For each scan its table, which rows and which columns: `public.brands by id (id, name)`.
    pub conditions: Vec<String>,
    /// A sentence for each table that it depends on as a whole, with the SQL that would narrow that.
    pub advice: Vec<String>,
    /// Why its results are not stored, and the remedy.
    pub refusal: Option<String>,
}

impl StatementReport {
    pub(crate) fn new(sql: &str, analysis: &Analysis) -> Self {
        let (text, followed) = (Text(sql).redacted(), analysis.outcome.as_ref());
        Self {
            name: statement_name(&text),
            text,
            conditions: followed.map(|it| it.conditions()).unwrap_or_default(),
            advice: followed
                .iter()
                .flat_map(|it| &it.advice)
                .map(ToString::to_string)
                .collect(),
            refusal: followed.err().map(ToString::to_string),
        }
    }
}
