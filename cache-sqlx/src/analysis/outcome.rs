//! The finished analysis of a statement, and its use in a load.

use std::collections::BTreeSet;
use std::sync::Arc;

use cache_core::__sql::Bodies;
use cache_core::store::Group;
use sqlx::{AssertSqlSafe, Executor, PgConnection, Row, SqlSafeStr, SqlStr};

use super::catalog::{Parsed, is_denied, is_lasting};
use super::narrowing::{Reach, narrow};
use super::page::Page;
use super::plan::Plan;
use super::refusal::{self, Refusal};
use super::scans::{Scans, Tables, has_limit};
use super::session::Session;
use super::terms::Term;
use crate::statement::{Effect, Query, Signature, Text};
use crate::tags::{Advice, Read, label};

/// An entry's further tags are left to its own `tags` and to the body's later statements.
const SHARE_OF_TAGS: (usize, usize) = (2, 3);

pub(crate) struct Analysis {
    pub(crate) effect: Effect,
    pub(crate) outcome: Result<Arc<Followed>, Refusal>,
}

/// How to find the tags of one run of a statement.
pub(crate) struct Followed {
    keys: KeyQuery,
    /// For a statement that takes an array: a row for each element, as if the array had only that.
    keys_by_id: Option<KeyQuery>,
    pub(crate) advice: BTreeSet<Advice>,
    advice_tags: Vec<Group>,
}

struct KeyQuery {
    sql: SqlStr,
    plan: Plan,
}

impl Analysis {
    /// It fails if a later try may do better.
    pub(crate) async fn new(
        connection: &mut PgConnection,
        (query, signature): (&Query, &Signature),
        (tables, session): (&Tables, &Session),
    ) -> Result<Self, Refusal> {
        let is_unchanged = AssertSqlSafe(format!("SELECT {}", session.is_unchanged));
        match sqlx::query_scalar(is_unchanged)
            .fetch_one(&mut *connection)
            .await
        {
            Ok(true) => {}
            Ok(false) => return Err(Refusal::Session),
            Err(_) => return Err(Refusal::Failed),
        }
        let parsed = match Parsed::fetch(connection, query).await {
            Ok(parsed) => parsed,
            // A grant is no migration, so nothing would end a refusal that is remembered.
            Err(error) if is_denied(&error) => return Err(Refusal::Denied),
            // `SELECT INTO` is one such, and so is a statement that fails.
            Err(error) if is_lasting(&error) => {
                let (effect, outcome) = (Effect::Migration, Err(Refusal::NotAQuery));
                return Ok(Self { effect, outcome });
            }
            Err(_) => return Err(Refusal::Failed),
        };
        let outcome = match Candidates::new(&parsed, signature, tables, session) {
            Ok(candidates) => candidates
                .choose(connection, query)
                .await
                .map_err(|_| Refusal::Failed)?
                .map(Arc::new),
            Err(refusal) => Err(refusal),
        };
        Ok(Self {
            effect: refusal::effect(&parsed),
            outcome,
        })
    }
}

/// The key queries that a statement could have.
struct Candidates {
    /// The most precise first.
    keys: Vec<KeyQuery>,
    keys_by_id: Option<KeyQuery>,
}

impl Candidates {
    fn new(
        parsed: &Parsed,
        signature: &Signature,
        tables: &Tables,
        session: &Session,
    ) -> Result<Self, Refusal> {
        let sql = signature.sql.as_str();
        refusal::check(parsed, sql)?;
        let found = Scans::find(parsed, tables, &signature.nulls)?;
        let visible = parsed
            .catalog
            .relations
            .iter()
            .filter(|(_, it)| it.is_visible);
        let visible: BTreeSet<_> = visible
            .map(|(id, _)| format!(" AND pg_table_is_visible({id})"))
            .collect();
        let check = session.is_unchanged.clone()
            + &visible.into_iter().collect::<String>()
            + &has_no_row_security(parsed);
        // sqlx tells its prepared statements apart by their text alone.
        let types = blake3::hash(signature.types.as_bytes()).to_hex();
        let key_query = |plan, sql: &str| {
            let sql = AssertSqlSafe(format!("/* cache-sqlx {} */ {sql}", &types[..16]));
            KeyQuery {
                sql: sql.into_sql_str().clone(),
                plan,
            }
        };

        let is_limited = parsed.statement().is_some_and(has_limit);
        let page = Page::new(parsed, sql)
            .filter(|_| !found.has_arbitrary_rows && needs_page(&found, is_limited));
        let reaches = page.as_ref().map(|_| Reach::Page).into_iter();
        let reaches = reaches.chain([Reach::Joins, Reach::Arguments, Reach::Nothing]);
        let plans = reaches.filter_map(|it| Plan::new(&found, it, page.as_ref(), &check));
        let keys = plans
            .map(|plan| (plan.sql.clone(), plan))
            .map(|(sql, plan)| key_query(plan, &sql));

        let by_id = only_array(&found, signature).filter(|_| !is_limited).and_then(|array| {
            let plan = Plan::new(&found, Reach::Joins, None, &check)?;
            let one = |it| (it == array).then(|| "(ARRAY[\"batch ids\".id])".to_owned());
            let sql = format!(
                "SELECT keys.*, concat(id) FROM (SELECT unnest(${array})) \"batch ids\" (id), LATERAL ({}) keys",
                Text(&plan.sql).replace_parameters(one),
            );
            Some(key_query(plan, &sql))
        });
        Ok(Self {
            keys: keys.collect(),
            keys_by_id: by_id,
        })
    }

    /// Takes the first that the server accepts. The role may read a view, say, and not its tables.
    async fn choose(
        self,
        connection: &mut PgConnection,
        query: &Query,
    ) -> sqlx::Result<Result<Followed, Refusal>> {
        let keys_by_id = first_accepted(self.keys_by_id, connection, query).await?;
        let Some(keys) = first_accepted(self.keys, connection, query).await? else {
            return Ok(Err(Refusal::Failed));
        };
        let advice: BTreeSet<_> = keys.plan.reads.iter().filter_map(Read::advice).collect();
        let name = statement_name(&Text(query.sql.as_str()).redacted());
        let advice_tags = advice.iter().map(|it| it.tag(&name)).collect();
        Ok(Ok(Followed {
            keys,
            keys_by_id,
            advice,
            advice_tags,
        }))
    }
}

/// Each load checks, since the feed notices a migration only later, and not at all if it is undone at once.
/// The key query reads a partition through its root, whose policies would hide join keys.
fn has_no_row_security(parsed: &Parsed) -> String {
    let ids: BTreeSet<_> = parsed.catalog.relations.keys().collect();
    let with_root = |id| format!("{id}::oid, pg_partition_root({id}::oid)::oid");
    let ids: Vec<_> = ids.into_iter().map(with_root).collect();
    format!(
        " AND NOT EXISTS (SELECT FROM pg_catalog.pg_class WHERE relrowsecurity AND oid = ANY (ARRAY[{}]::oid[]))",
        ids.join(", ")
    )
}

async fn first_accepted(
    candidates: impl IntoIterator<Item = KeyQuery>,
    connection: &mut PgConnection,
    query: &Query,
) -> sqlx::Result<Option<KeyQuery>> {
    for candidate in candidates {
        let explain = AssertSqlSafe(format!("EXPLAIN {}", candidate.sql.as_str()));
        match connection
            .execute(query.with_sql(explain.into_sql_str(), false))
            .await
        {
            Ok(_) => return Ok(Some(candidate)),
            Err(error) if is_lasting(&error) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(None)
}

/// Whether the result may have far fewer rows than the equalities leave.
fn needs_page(found: &Scans<'_>, is_limited: bool) -> bool {
    let order = narrow(found, Reach::Joins);
    let mut outermost = found
        .all
        .iter()
        .enumerate()
        .filter(|(_, it)| it.outermost.is_some());
    outermost.any(|(index, scan)| {
        let equalities = order.iter().filter(|it| it.0 == index).flat_map(|it| &it.1);
        let columns: Vec<_> = equalities.map(|it| it.restricted.column).collect();
        scan.table
            .has_key_in(&columns)
            .is_none_or(|is_unique| is_limited && !is_unique)
    })
}

/// The number of the parameter in `= ANY($1)`, if the statement has one such, and uses it nowhere else.
fn only_array(found: &Scans<'_>, signature: &Signature) -> Option<usize> {
    let lists = found.equalities.iter().filter(|it| it.is_list);
    let lists = lists.filter_map(|it| match &it.other {
        Term::Value(sql) if !sql.contains("ARRAY[") => Some(Text(sql).parameters()),
        _ => None,
    });
    let numbers: Vec<_> = lists.flatten().collect();
    let uses = |number| {
        Text(signature.sql.as_str())
            .parameters()
            .filter(|it| *it == number)
            .count()
    };
    let &first = numbers.first()?;
    (numbers.iter().all(|it| *it == first) && uses(first) == numbers.len()).then_some(first)
}

/// A hash of a statement's redacted `text`, and its first words.
pub(crate) fn statement_name(text: &str) -> String {
    let (hash, label) = (blake3::hash(text.as_bytes()).to_hex(), label(text));
    let words: Vec<_> = label.split('_').filter(|it| !it.is_empty()).collect();
    let head: String = words.join("_").chars().take(48).collect();
    format!("{}-{head}", &hash[..8])
}

impl Followed {
    /// Makes `bodies` depend on all that `query` reads. It may come before or after that.
    pub(crate) async fn record(
        &self,
        connection: &mut PgConnection,
        query: &Query,
        bodies: &Bodies,
    ) -> Result<(), Refusal> {
        let budget = || bodies.room_for_tags() * SHARE_OF_TAGS.0 / SHARE_OF_TAGS.1;
        let tags = |keys: &KeyQuery, row: &_| match keys.plan.tags(row, budget()) {
            Ok(tags) => tags.ok_or(Refusal::Session),
            Err(_) => Err(Refusal::Failed),
        };
        let mut is_recorded = false;
        if let Some(keys) = self.keys_by_id.as_ref().filter(|_| bodies.is_new_batch()) {
            let rows = connection
                .fetch_all(query.with_sql(keys.sql.clone(), true))
                .await;
            let by_id = rows.map_err(|_| Refusal::Failed)?.into_iter().map(|row| {
                let id = row.try_get(row.len() - 1).map_err(|_| Refusal::Failed)?;
                Ok((id, tags(keys, &row)?))
            });
            is_recorded = bodies.depend_by_id(by_id.collect::<Result<_, _>>()?);
        }
        if !is_recorded {
            let row = connection
                .fetch_one(query.with_sql(self.keys.sql.clone(), true))
                .await;
            bodies.depend_on(&tags(&self.keys, &row.map_err(|_| Refusal::Failed)?)?);
        }
        bodies.depend_on(&self.advice_tags);
        Ok(())
    }

    pub(crate) fn conditions(&self) -> Vec<String> {
        self.keys.plan.reads.iter().map(Read::describe).collect()
    }
}
