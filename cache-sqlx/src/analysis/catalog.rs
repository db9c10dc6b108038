//! Has the server parse a statement, and reads from the catalog all that the statement refers to.
//!
//! The server keeps the parse tree of a function with a `BEGIN ATOMIC` body. So the statement is made
//! the body of a temporary function, in a transaction that is rolled back. It is never run.

use std::collections::{BTreeSet, HashMap};

use serde::Deserialize;
use sqlx::error::DatabaseError;
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection, Row, SqlSafeStr};

use super::tree::{Node, Value};
use crate::statement::{Query, Text};

/// The ids of the objects that users make begin here.
pub(super) const FIRST_USER_ID: u32 = 16384;

/// The most arguments that a function can have.
const MAX_ARGUMENTS: usize = 100;

/// Each further parameter becomes a `CASE` of its type, which tests a text of this and its number.
pub(super) const EXTRA_PARAMETER: &str = "cache-sqlx parameter ";

/// A statement's parse tree, and what its ids stand for.
pub(super) struct Parsed {
    /// A list of a probe for the server's byte order, and the statement.
    tree: Value,
    pub(super) catalog: Catalog,
}

#[derive(Default, Deserialize)]
pub(super) struct Catalog {
    pub(super) relations: HashMap<u32, Relation>,
    pub(super) functions: HashMap<u32, Function>,
    pub(super) operators: HashMap<u32, Operator>,
    pub(super) types: HashMap<u32, Type>,
    pub(super) collations: HashMap<u32, Collation>,
}

#[derive(Deserialize)]
pub(super) struct Relation {
    pub(super) name: String,
    /// Its name finds it without a schema.
    pub(super) is_visible: bool,
    pub(super) has_row_security: bool,
    #[serde(deserialize_with = "tree")]
    pub(super) view: Option<Value>,
    /// By their numbers, which begin at 1.
    pub(super) columns: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct Function {
    pub(super) name: String,
    /// `i`mmutable, `s`table or `v`olatile.
    pub(super) volatility: char,
    pub(super) language: String,
    /// It runs as another role, or under settings of its own.
    pub(super) changes_session: bool,
    pub(super) is_temporary: bool,
    pub(super) source: String,
    /// Its name, arguments and result, as `CREATE FUNCTION` takes them.
    head: Option<String>,
    /// `None` unless a user has written it in SQL.
    #[serde(deserialize_with = "tree")]
    pub(super) body: Option<Value>,
    #[serde(deserialize_with = "tree")]
    pub(super) defaults: Option<Value>,
    /// The functions that make up a user's aggregate.
    pub(super) steps: Vec<u32>,
}

#[derive(Deserialize)]
pub(super) struct Operator {
    pub(super) sql: String,
    pub(super) function: u32,
}

#[derive(Deserialize)]
pub(super) struct Type {
    pub(super) sql: String,
    pub(super) is_text: bool,
    /// The value that a text stands for can change, as that of `now` does.
    pub(super) has_moving_input: bool,
}

#[derive(Deserialize)]
pub(super) struct Collation {
    pub(super) sql: String,
    pub(super) is_deterministic: bool,
}

/// A tree that cannot be read becomes a node of no known kind, which is refused.
fn read_tree(text: &str) -> Value {
    let tree = Value::parse(text).or_else(|| Value::parse("{UNREADABLE}"));
    tree.unwrap_or(Value::Null)
}

fn tree<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Value>, D::Error> {
    Ok(Option::<String>::deserialize(from)?
        .as_deref()
        .map(read_tree))
}

impl Parsed {
    pub(super) async fn fetch(connection: &mut PgConnection, query: &Query) -> sqlx::Result<Self> {
        let mut transaction = connection.begin_with("BEGIN READ WRITE").await?;
        let parsed = Self::fetch_inside(&mut transaction, query).await;
        transaction.rollback().await?;
        parsed
    }

    async fn fetch_inside(connection: &mut PgConnection, query: &Query) -> sqlx::Result<Self> {
        let types = argument_types(connection, query).await?;
        let sql = Text(query.sql.as_str()).replace_parameters(|number| {
            let name = types.get(number.checked_sub(1)?);
            let name = name.filter(|_| number > MAX_ARGUMENTS)?;
            Some(format!(
                "(CASE WHEN '{EXTRA_PARAMETER}{number}'::text IS NULL THEN NULL::{name} END)"
            ))
        });
        let arguments = types[..types.len().min(MAX_ARGUMENTS)].join(", ");
        let head = format!("cache_sqlx({arguments}) RETURNS void");
        let body = format!("SELECT 1; {sql}");
        let mut parsed = Self {
            tree: parse_as_function(connection, "cache_sqlx", &head, &body).await?,
            catalog: Catalog::default(),
        };
        // Views and functions can refer to further ones.
        let mut asked = <[BTreeSet<i64>; 5]>::default();
        loop {
            let mut lookup = sqlx::query_scalar(include_str!("catalog.sql"));
            let mut has_new_ids = false;
            for (ids, asked) in parsed.ids().into_iter().zip(&mut asked) {
                let new: Vec<_> = ids.into_iter().filter(|&it| asked.insert(it)).collect();
                has_new_ids |= !new.is_empty();
                lookup = lookup.bind(new);
            }
            if !has_new_ids {
                return Ok(parsed);
            }
            let json: String = lookup.fetch_one(&mut *connection).await?;
            let more = serde_json::from_str(&json).map_err(|it| sqlx::Error::Decode(it.into()))?;
            parsed.catalog.extend(more, connection).await?;
        }
    }

    pub(super) fn statement(&self) -> Option<&Node> {
        match self.tree.nodes()[..] {
            [_, statement] => Some(statement),
            _ => None,
        }
    }

    /// Constants are in the server's own byte order.
    pub(super) fn is_little_endian(&self) -> bool {
        let probe = || {
            let entries = self.tree.nodes().first()?.nodes("targetList");
            entries.first()?.node("expr")?.words("constvalue").next()
        };
        probe() == Some("1")
    }

    /// Those of the statement, and of the views and functions that it uses.
    pub(super) fn nodes(&self) -> impl Iterator<Item = &Node> {
        let views = self.catalog.relations.values().flat_map(|it| &it.view);
        let functions = self.catalog.functions.values();
        let bodies = functions.flat_map(|it| it.body.iter().chain(&it.defaults));
        let trees = [&self.tree].into_iter().chain(views).chain(bodies);
        trees.flat_map(Value::descendants)
    }

    /// In the order of the parameters of `catalog.sql`.
    fn ids(&self) -> [Vec<i64>; 5] {
        let mut ids = <[Vec<u32>; 5]>::default();
        let [relations, functions, operators, types, collations] = &mut ids;
        for node in self.nodes() {
            relations.extend(
                node.number::<u32>("relid")
                    .filter(|_| node.is("rtekind", "0")),
            );
            functions.extend(node.functions());
            operators.extend(node.operators());
            types.extend(
                ["resulttype", "consttype"]
                    .iter()
                    .filter_map(|it| node.number::<u32>(it)),
            );
            collations.extend(node.number::<u32>("inputcollid"));
        }
        functions.extend(self.catalog.functions.values().flat_map(|it| &it.steps));
        ids.map(|it| it.into_iter().map(i64::from).collect())
    }
}

impl Catalog {
    /// The functions that `node` calls, also through operators.
    pub(super) fn callees(&self, node: &Node) -> Vec<u32> {
        let operators = node.operators().filter_map(|it| self.operators.get(&it));
        node.functions()
            .chain(operators.map(|it| it.function))
            .collect()
    }

    /// It also parses the SQL functions whose bodies the catalog has only as text.
    async fn extend(&mut self, mut more: Self, connection: &mut PgConnection) -> sqlx::Result<()> {
        more.functions
            .retain(|id, _| !self.functions.contains_key(id));
        for function in more.functions.values_mut() {
            let is_text = function.language == "sql" && function.body.is_none();
            let Some(head) = function.head.as_ref().filter(|_| is_text) else {
                continue;
            };
            let mut savepoint = connection.begin().await?;
            let body = parse_as_function(&mut savepoint, &function.name, head, &function.source);
            function.body = match body.await {
                Err(error) if !is_lasting(&error) => return Err(error),
                body => body.ok(),
            };
            savepoint.rollback().await?;
        }
        self.relations.extend(more.relations);
        self.functions.extend(more.functions);
        self.operators.extend(more.operators);
        self.types.extend(more.types);
        self.collations.extend(more.collations);
        Ok(())
    }
}

/// Whether the server would refuse the same text again, whatever the arguments, until a migration.
pub(super) fn is_lasting(error: &sqlx::Error) -> bool {
    let code = error.as_database_error().and_then(DatabaseError::code);
    code.is_some_and(|code| ["42", "0A", "54"].iter().any(|it| code.starts_with(it)))
}

pub(super) fn is_denied(error: &sqlx::Error) -> bool {
    const INSUFFICIENT_PRIVILEGE: &str = "42501";
    let code = error.as_database_error().and_then(DatabaseError::code);
    code.is_some_and(|it| it == INSUFFICIENT_PRIVILEGE)
}

/// sqlx tells only the server which types it has bound.
async fn argument_types(connection: &mut PgConnection, query: &Query) -> sqlx::Result<Vec<String>> {
    let types = (1..=query.argument_count()).map(|it| format!("format_type(pg_typeof(${it}), -1)"));
    let sql = format!(
        "SELECT ARRAY[{}]::text[]",
        types.collect::<Vec<_>>().join(", ")
    );
    let query = query.with_sql(AssertSqlSafe(sql).into_sql_str(), false);
    connection.fetch_one(query).await?.try_get(0)
}

async fn parse_as_function(
    connection: &mut PgConnection,
    name: &str,
    head: &str,
    body: &str,
) -> sqlx::Result<Value> {
    // As a prepared statement it is one command, whatever `body` holds.
    let create = format!("CREATE FUNCTION pg_temp.{head} LANGUAGE sql BEGIN ATOMIC {body}\n; END");
    let create = sqlx::query(AssertSqlSafe(create)).persistent(false);
    create.execute(&mut *connection).await?;
    let tree = "SELECT prosqlbody::text FROM pg_proc \
                WHERE proname = $1::name AND pronamespace = pg_my_temp_schema() ORDER BY age(xmin) LIMIT 1";
    let tree: String = sqlx::query_scalar(tree)
        .bind(name)
        .fetch_one(connection)
        .await?;
    Ok(read_tree(&tree))
}
