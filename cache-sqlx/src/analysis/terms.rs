//! The operands of equalities, written back as SQL for the key query.

use postgres_protocol::escape::escape_literal;

use super::catalog::{EXTRA_PARAMETER, FIRST_USER_ID, Parsed};
use super::tree::Node;

/// The built-in functions behind the `=` of the types that [`Kind`](crate::tags::Kind) has. None
/// of them finds a NULL.
const EQUALITIES: &str = "int2eq int4eq int8eq int24eq int42eq int28eq int82eq int48eq int84eq texteq \
    bpchareq uuid_eq booleq date_eq timestamp_eq timestamptz_eq numeric_eq byteaeq enum_eq";

/// The functions after which a value has the same tags as before: `lower`, the cast of a `char(n)` to
/// text, and the casts to wider integers.
const KEEP_TAGS: [u32; 5] = [870, 401, 313, 481, 754];

#[derive(Clone)]
pub(super) enum Term {
    Column(ColumnTerm),
    /// It is made of parameters and constants.
    Value(String),
}

#[derive(Clone)]
pub(super) struct ColumnTerm {
    pub(super) scan: usize,
    /// Its position in the table's.
    pub(super) column: usize,
    /// What to write before and after the column's name.
    casts: (String, String),
    /// Whether the rows that fail an equality on it make no difference to those that pass. That is
    /// not so behind a `LIMIT`, say.
    pub(super) can_be_restricted: bool,
}

impl ColumnTerm {
    pub(super) fn new(scan: usize, column: usize) -> Self {
        Self {
            scan,
            column,
            casts: Default::default(),
            can_be_restricted: true,
        }
    }

    pub(super) fn sql(&self, name: &str) -> String {
        [&self.casts.0, name, &self.casts.1].concat()
    }
}

impl Term {
    /// `None` for an expression that is not understood. `leaf` resolves columns and parameters.
    pub(super) fn of(
        node: &Node,
        parsed: &Parsed,
        leaf: &dyn Fn(&Node) -> Option<Self>,
    ) -> Option<Self> {
        let of = |node| Self::of(node, parsed, leaf);
        let values = |field| {
            let values = node.nodes(field).into_iter().map(|it| of(it)?.into_value());
            Some(values.collect::<Option<Vec<_>>>()?.join(", "))
        };
        let cast = || {
            let target = parsed.catalog.types.get(&node.number("resulttype")?)?;
            Some(of(node.node("arg")?)?.wrap("(", &format!(")::{}", target.sql)))
        };
        match &*node.kind {
            "VAR" | "PARAM" => leaf(node),
            "CONST" => constant(node, parsed).map(Self::Value),
            "CASE" | "CASEEXPR" => {
                extra_parameter(node, parsed).map(|it| Self::Value(format!("${it}")))
            }
            "RELABELTYPE" => cast(),
            "COERCEVIAIO" => cast()?.into_value().map(Self::Value),
            "ARRAYCOERCEEXPR" if node.is("resulttypmod", "-1") => {
                cast()?.into_value().map(Self::Value)
            }
            "ARRAY" | "ARRAYEXPR" if node.has("elements") => {
                Some(Self::Value(format!("ARRAY[{}]", values("elements")?)))
            }
            "FUNCEXPR" if !node.flag("funcvariadic") && !node.flag("funcretset") => {
                let id = node.number("funcid").filter(|&it| it < FIRST_USER_ID)?;
                let call = format!(
                    "pg_catalog.\"{}\"(",
                    parsed.catalog.functions.get(&id)?.name
                );
                match node.nodes("args")[..] {
                    [only] if KEEP_TAGS.contains(&id) => Some(of(only)?.wrap(&call, ")")),
                    _ => Some(Self::Value(format!("{call}{})", values("args")?))),
                }
            }
            _ => None,
        }
    }

    pub(super) fn into_value(self) -> Option<String> {
        match self {
            Self::Value(sql) => Some(sql),
            Self::Column(_) => None,
        }
    }

    fn wrap(self, before: &str, after: &str) -> Self {
        match self {
            Self::Value(sql) => Self::Value([before, &sql, after].concat()),
            Self::Column(term) => Self::Column(ColumnTerm {
                casts: (
                    [before, &term.casts.0].concat(),
                    [&term.casts.1, after].concat(),
                ),
                ..term
            }),
        }
    }
}

/// The operator of `node` as SQL, if it is an equality that tags can reproduce.
pub(super) fn equality<'a>(node: &Node, parsed: &'a Parsed) -> Option<&'a str> {
    let operator = parsed.catalog.operators.get(&node.number("opno")?)?;
    let function = parsed.catalog.functions.get(&operator.function)?;
    let is_known = if operator.function < FIRST_USER_ID {
        EQUALITIES.split(' ').any(|it| it == function.name)
    } else {
        function.language == "c" && function.source == "citext_eq"
    };
    // The key query may swap the operands, which is safe under this name.
    (is_known && operator.sql.ends_with(".=)")).then_some(&operator.sql)
}

/// The number of the parameter that this `CASE` stands for, if it is one that the analysis has put in.
fn extra_parameter(case: &Node, parsed: &Parsed) -> Option<usize> {
    let tested = case.nodes("args").first()?.node("expr")?.node("arg")?;
    let literal = constant(tested, parsed)?;
    literal
        .split('\'')
        .nth(1)?
        .strip_prefix(EXTRA_PARAMETER)?
        .parse()
        .ok()
}

/// An integer, a boolean, a UUID or ASCII text.
fn constant(node: &Node, parsed: &Parsed) -> Option<String> {
    (parsed.is_little_endian() && !node.flag("constisnull")).then_some(())?;
    // The server prints each byte as a C `char`, which is signed on some machines.
    let bytes = node
        .words("constvalue")
        .map(|it| Some(it.parse::<i16>().ok()?.to_le_bytes()[0]));
    let bytes: Vec<u8> = bytes.collect::<Option<_>>()?;
    let id = node.number("consttype")?;
    let found = parsed.catalog.types.get(&id)?;
    let text = match id {
        16 => (*bytes.first()? != 0).to_string(),
        20 => i64::from_le_bytes(*bytes.first_chunk()?).to_string(),
        21 => i16::from_le_bytes(*bytes.first_chunk()?).to_string(),
        23 => i32::from_le_bytes(*bytes.first_chunk()?).to_string(),
        2950 => format!("{:032x}", u128::from_be_bytes(*bytes.first_chunk()?)),
        _ if found.is_text => {
            // The header of an uncompressed value is four times its whole length.
            let (header, text) = bytes.split_first_chunk()?;
            let is_plain = usize::try_from(u32::from_le_bytes(*header)) == Ok(4 * bytes.len());
            str::from_utf8(text)
                .ok()
                .filter(|it| is_plain && it.is_ascii())?
                .to_owned()
        }
        _ => return None,
    };
    Some(format!("{}::{}", escape_literal(&text), found.sql))
}
