//! Finds what a result depends on besides the rows of followed tables.
//!
//! It goes by lists of what is known to be safe, so whatever a later PostgreSQL adds is refused.

use super::catalog::{FIRST_USER_ID, Function, Parsed};
use super::tree::Node;
use crate::statement::{Effect, Text};

/// The kinds of node that read nothing but their children, their functions and their relations.
const PURE_NODES: &str = "AGGREF ALIAS ARRAY ARRAYCOERCEEXPR ARRAYEXPR BOOLEANTEST BOOLEXPR CASE CASEEXPR \
    CASETESTEXPR CASEWHEN COALESCE COALESCEEXPR COERCETODOMAIN COERCEVIAIO COLLATE COLLATEEXPR COMMONTABLEEXPR \
    CONST CONVERTROWTYPEEXPR DISTINCTEXPR FIELDSELECT FROMEXPR FUNCEXPR GROUPINGFUNC GROUPINGSET JOINEXPR \
    JSONCONSTRUCTOREXPR JSONFORMAT JSONISPREDICATE JSONRETURNING JSONVALUEEXPR MINMAX MINMAXEXPR NAMEDARGEXPR \
    NULLIFEXPR NULLTEST OPEXPR PARAM QUERY RANGETBLENTRY RANGETBLFUNCTION RANGETBLREF RELABELTYPE ROW \
    ROWCOMPARE ROWCOMPAREEXPR ROWEXPR RTE RTEPERMISSIONINFO SCALARARRAYOPEXPR SETOPERATIONSTMT SORTGROUPCLAUSE \
    SUBLINK SUBSCRIPTINGREF TARGETENTRY VAR WHEN WINDOWCLAUSE WINDOWFUNC";

/// How the names begin of the built-in functions that are only stable because they read settings such
/// as the time zone, or a type's definition.
const PURE_STABLE_FUNCTIONS: &str = "anytextcat array_to_ concat convert date enum_ extract format \
    generate_series in_range interval_ json length make_timestamptz overlaps phraseto_tsquery plainto_tsquery \
    quote_ row_to_json textanycat timestamp timezone to_char to_date to_json to_number to_timestamp to_tsquery \
    to_tsvector ts_headline ts_match_ websearch_to_tsquery";

/// Why the result of a statement goes to its own caller alone. The text names the remedy.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("it is no plain query; run it outside the cached function")]
    NotAQuery,
    #[error("it locks rows; leave out FOR UPDATE or FOR SHARE")]
    Locks,
    #[error(
        "it reads the time or the current role; bind that as an argument, and add it to the key"
    )]
    Ambient,
    #[error(
        "it calls {0}(), which depends on more than rows; bind its value as an argument, and add that \
         to the key"
    )]
    Function(String),
    #[error(
        "it calls {0}(), whose body cannot be analysed; write that in LANGUAGE sql, without SET, \
         SECURITY DEFINER or polymorphic arguments"
    )]
    OpaqueFunction(String),
    #[error("it casts text to a time or a catalog name, such as 'now'; bind a value of that type")]
    MovingInput,
    #[error("it reads a system column such as ctid or xmin; leave that out")]
    SystemColumn,
    #[error(
        "{0} has row-level security, so the result may depend on who asks; cache a query of tables \
         without it"
    )]
    RowSecurity(String),
    #[error(
        "the changes to {0} cannot be followed; that takes a logged table with a primary key, from \
         which no table inherits, and which the role owns or an administrator has added to the feed's \
         publication"
    )]
    Unfollowed(String),
    #[error("the analysis does not know {0}; write the query without it")]
    Unknown(String),
    #[error(
        "its connection has another role, search_path, time zone or date style than at its login, or a \
         temporary table hides one that it reads, or one has row-level security; log in as that role, \
         and set search_path in the URL"
    )]
    Session,
    #[error("it runs in a transaction; query through the `Db` itself")]
    Transaction,
    #[error("its `Db` was connected with another cache manager; connect it with this one")]
    OtherManager,
    #[error(
        "the role lacks a right that its analysis needs; grant TEMPORARY on the database, and let no \
         event trigger forbid a temporary function"
    )]
    Denied,
    #[error("it or its analysis failed; have the cached function return the error")]
    Failed,
}

/// What running the statement may do.
pub(super) fn effect(parsed: &Parsed) -> Effect {
    let is_opaque_writer = |(&id, it): (&u32, &Function)| {
        id >= FIRST_USER_ID && it.volatility == 'v' && it.body.is_none()
    };
    let is_unseen = |it: &Node| is_write(it) || it.kind == "UNREADABLE";
    if parsed.nodes().any(is_unseen) || parsed.catalog.functions.iter().any(is_opaque_writer) {
        Effect::Write
    } else {
        Effect::None
    }
}

/// Whether tables are followed is checked where they are scanned.
pub(super) fn check(parsed: &Parsed, sql: &str) -> Result<(), Refusal> {
    let catalog = &parsed.catalog;
    if let Some(it) = catalog.relations.values().find(|it| it.has_row_security) {
        return Err(Refusal::RowSecurity(it.name.clone()));
    }
    let sources = catalog.functions.values().map(|it| &*it.source);
    let may_name_now = sources.chain([sql]).any(|it| Text(it).may_name_now());
    for node in parsed.nodes() {
        let has_moving_input = |field| {
            let found = node.number(field).and_then(|it| catalog.types.get(&it));
            found.is_none_or(|it| it.has_moving_input)
        };
        match &*node.kind {
            _ if is_write(node) => return Err(Refusal::NotAQuery),
            "ROWMARKCLAUSE" => return Err(Refusal::Locks),
            "SQLVALUEFUNCTION" => return Err(Refusal::Ambient),
            "CONST" if may_name_now && has_moving_input("consttype") => {
                return Err(Refusal::Ambient);
            }
            "COERCEVIAIO" if has_moving_input("resulttype") => return Err(Refusal::MovingInput),
            "VAR" if node.number::<u16>("varattno").is_none() => return Err(Refusal::SystemColumn),
            kind if !PURE_NODES.split(' ').any(|it| it == kind) => {
                return Err(Refusal::Unknown(kind.to_owned()));
            }
            _ => {}
        }
    }
    catalog
        .functions
        .iter()
        .try_for_each(|(&id, it)| check_function(id, it))
}

fn is_write(node: &Node) -> bool {
    node.kind == "QUERY" && !node.is("commandType", "1")
}

/// What a user has declared of a function counts only if it is compiled: many that read tables are
/// marked `IMMUTABLE`.
fn check_function(id: u32, function: &Function) -> Result<(), Refusal> {
    let name = &function.name;
    let is_compiled = id < FIRST_USER_ID || matches!(&*function.language, "c" | "internal");
    let is_pure_stable = || {
        let mut beginnings = PURE_STABLE_FUNCTIONS.split(' ');
        id < FIRST_USER_ID && beginnings.any(|it| name.starts_with(it))
    };
    match function.volatility {
        'i' if is_compiled => Ok(()),
        's' if is_pure_stable() => Ok(()),
        _ if is_compiled => Err(Refusal::Function(name.clone())),
        _ if function.body.is_some() && !function.changes_session && !function.is_temporary => {
            Ok(())
        }
        _ => Err(Refusal::OpaqueFunction(name.clone())),
    }
}
