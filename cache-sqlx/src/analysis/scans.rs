//! Finds each scan of a table in a statement, the columns that it uses, and the equalities that
//! restrict it.
//!
//! An equality *restricts* a scan if the result stays the same without the rows that fail it. Views
//! and CTEs are walked anew for each reference, so every scan has one place in the statement.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use super::catalog::Parsed;
use super::refusal::Refusal;
use super::terms::{ColumnTerm, Term, equality};
use super::tree::{Node, Value};
use crate::tags::{Kind, Table};

/// Views and CTEs that use each other twice make a statement grow exponentially.
const MAX_QUERIES: usize = 500;
const MAX_DEPTH: usize = 300;

const ORDERLESS_AGGREGATES: [&str; 7] =
    ["count", "min", "max", "sum", "avg", "bool_and", "bool_or"];

/// The followed tables, by their own ids and those of their partitions.
pub(crate) type Tables = HashMap<u32, Arc<Table>>;

pub(super) struct Scans<'a> {
    pub(super) all: Vec<Scan<'a>>,
    pub(super) equalities: Vec<Equality>,
    /// Two runs on the same data may differ in their rows, even before the outermost `LIMIT`.
    pub(super) has_arbitrary_rows: bool,
}

pub(super) struct Scan<'a> {
    pub(super) table: Arc<Table>,
    /// For each column number of the relation, its position in the table's columns.
    pub(super) positions: Vec<Option<usize>>,
    /// Its place in the range table of the outermost query and its entry there, if it has one.
    pub(super) outermost: Option<(usize, &'a Node)>,
    pub(super) role: Role,
    /// The columns that help to decide which rows the result has, and in which order.
    pub(super) deciding: BTreeSet<usize>,
    /// The other columns that the result depends on.
    pub(super) shown: BTreeSet<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// As in a column of a view that nobody selects.
    Unused,
    /// Only the select list needs it.
    Shown,
    Deciding,
}

pub(super) struct Equality {
    pub(super) restricted: ColumnTerm,
    pub(super) operator: String,
    /// A `COLLATE` clause, or nothing.
    pub(super) collation: String,
    pub(super) other: Term,
    /// `other` is an array, as in `= ANY`.
    pub(super) is_list: bool,
}

/// An output column of a query, or all the rest of that query: what is needed as a whole or not at all.
#[derive(Default)]
struct Part {
    scans: Vec<usize>,
    columns: Vec<(usize, usize)>,
    needs: Vec<usize>,
    /// It may depend on the order in which the server meets rows.
    is_arbitrary: bool,
}

/// A query that has been walked.
struct Walked {
    /// The part that decides its rows.
    body: usize,
    /// The part of each column, and its term if it has one.
    outputs: Vec<(usize, Option<Term>)>,
    scans: Range<usize>,
}

/// A query, as the expressions inside it see it.
struct Level<'a> {
    query: &'a Node,
    outer: Option<usize>,
    /// By their place in the range table, which begins at 1.
    sources: HashMap<usize, Source>,
    /// If not, it is in a function, whose parameters are its own.
    has_statement_parameters: bool,
}

#[derive(Clone)]
enum Source {
    Scan(usize),
    Query(Rc<Walked>),
}

/// Where an expression is.
#[derive(Clone, Copy)]
struct Place {
    level: usize,
    part: usize,
}

struct Walker<'a> {
    parsed: &'a Parsed,
    tables: &'a Tables,
    nulls: &'a [bool],
    found: Scans<'a>,
    levels: Vec<Level<'a>>,
    parts: Vec<Part>,
    /// The part for the body of each function that has been met.
    functions: HashMap<u32, usize>,
    depth: usize,
}

type Step<T = ()> = Result<T, Refusal>;

fn unknown() -> Refusal {
    Refusal::Unknown("the form or the size of this statement".to_owned())
}

impl<'a> Scans<'a> {
    /// `nulls` tells which parameters are NULL, as far as that is known.
    pub(super) fn find(parsed: &'a Parsed, tables: &'a Tables, nulls: &'a [bool]) -> Step<Self> {
        let mut walker = Walker {
            parsed,
            tables,
            nulls,
            found: Self {
                all: Vec::new(),
                equalities: Vec::new(),
                has_arbitrary_rows: false,
            },
            levels: Vec::new(),
            parts: Vec::new(),
            functions: HashMap::new(),
            depth: 0,
        };
        let statement = walker.query(parsed.statement().ok_or_else(unknown)?, None, true, &[])?;
        let mut seen = BTreeSet::new();
        walker.mark(vec![statement.body], Role::Deciding, &mut seen);
        walker.mark(
            statement.outputs.iter().map(|it| it.0).collect(),
            Role::Shown,
            &mut seen,
        );
        Ok(walker.found)
    }
}

impl<'a> Walker<'a> {
    /// Gives `role` to all that `parts` need and that has none yet.
    fn mark(&mut self, mut parts: Vec<usize>, role: Role, seen: &mut BTreeSet<usize>) {
        while let Some(id) = parts.pop() {
            let part = &self.parts[id];
            if !seen.insert(id) {
                continue;
            }
            parts.extend(&part.needs);
            self.found.has_arbitrary_rows |= part.is_arbitrary && role == Role::Deciding;
            part.scans
                .iter()
                .for_each(|&it| self.found.all[it].role = role);
            for &(scan, column) in &part.columns {
                let scan = &mut self.found.all[scan];
                if role == Role::Deciding {
                    scan.deciding.insert(column);
                } else if !scan.deciding.contains(&column) {
                    scan.shown.insert(column);
                }
            }
        }
    }

    fn new_part(&mut self) -> usize {
        self.parts.push(Part::default());
        self.parts.len() - 1
    }

    fn need_all(&mut self, part: usize, walked: &Walked) {
        let outputs = walked.outputs.iter().map(|it| it.0);
        self.parts[part].needs.extend(outputs.chain([walked.body]));
    }

    fn deeper<T>(&mut self, step: impl FnOnce(&mut Self) -> Step<T>) -> Step<T> {
        if self.depth >= MAX_DEPTH || self.levels.len() >= MAX_QUERIES {
            return Err(unknown());
        }
        self.depth += 1;
        let result = step(self);
        self.depth -= 1;
        result
    }

    fn subquery(
        &mut self,
        query: Option<&'a Node>,
        outer: usize,
        also: &[Range<usize>],
    ) -> Step<Walked> {
        let has_parameters = self.levels[outer].has_statement_parameters;
        self.deeper(|it| {
            it.query(
                query.ok_or_else(unknown)?,
                Some(outer),
                has_parameters,
                also,
            )
        })
    }

    /// Its `WHERE` restricts its own scans, and `also` those.
    fn query(
        &mut self,
        query: &'a Node,
        outer: Option<usize>,
        has_statement_parameters: bool,
        also: &[Range<usize>],
    ) -> Step<Walked> {
        let (level, body, first) = (self.levels.len(), self.new_part(), self.found.all.len());
        let (at, sources) = (Place { level, part: body }, HashMap::new());
        self.levels.push(Level {
            query,
            outer,
            sources,
            has_statement_parameters,
        });

        self.parts[body].is_arbitrary = level > 0 && picks_rows(query);

        let is_set_operation = query.has("setOperations");
        for index in (1..=query.list("rtable").len()).filter(|_| is_set_operation) {
            let entry = self.entry(level, index)?;
            if entry.has("subquery") {
                let branch = self.subquery(entry.node("subquery"), level, &[])?;
                self.need_all(body, &branch);
            }
        }
        let from = query.node("jointree").ok_or_else(unknown)?;
        for item in from.nodes("fromlist") {
            self.join_item(item, at)?;
        }
        let scans = first..self.found.all.len();
        let restricted = [also, std::slice::from_ref(&scans)].concat();
        for condition in from.nodes("quals") {
            self.condition(condition, at, &restricted)?;
        }
        for field in [
            "havingQual",
            "limitOffset",
            "limitCount",
            "windowClause",
            "sortClause",
        ] {
            query
                .nodes(field)
                .into_iter()
                .try_for_each(|it| self.expression(it, at))?;
        }

        let mut outputs = Vec::new();
        for entry in query.nodes("targetList") {
            let (part, value) = (self.new_part(), entry.node("expr").ok_or_else(unknown)?);
            self.expression(value, Place { level, part })?;
            // It sorts, groups or multiplies the rows.
            if !entry.is("ressortgroupref", "0") || query.flag("hasTargetSRFs") {
                self.parts[body].needs.push(part);
            }
            let term = self.term(value, level, None);
            outputs.push((part, term.map(|it| self.seen_from_outside(it, query))));
        }
        Ok(Walked {
            body,
            outputs,
            scans,
        })
    }

    fn seen_from_outside(&self, term: Term, query: &Node) -> Term {
        let Term::Column(mut term) = term else {
            return term;
        };
        let mixes_rows = picks_rows(query) || query.has("groupingSets");
        // A group can have several spellings of its key, of which an equality may find only one.
        let is_grouped = query.has("groupClause") || query.has("distinctClause");
        let has_spellings = matches!(self.kind(&term), Some(Kind::Citext | Kind::Collated(_)));
        term.can_be_restricted &= !(mixes_rows || (is_grouped && has_spellings));
        Term::Column(term)
    }

    fn kind(&self, term: &ColumnTerm) -> Option<Kind> {
        self.found.all[term.scan].table.columns[term.column].kind
    }

    fn entry(&self, level: usize, index: usize) -> Step<&'a Node> {
        match self.levels[level]
            .query
            .list("rtable")
            .get(index.wrapping_sub(1))
        {
            Some(Value::Node(entry)) => Ok(entry),
            _ => Err(unknown()),
        }
    }

    fn level_above(&self, level: usize, steps: Option<usize>) -> Step<usize> {
        let mut levels = std::iter::successors(Some(level), |&it| self.levels[it].outer);
        steps.and_then(|it| levels.nth(it)).ok_or_else(unknown)
    }

    fn join_item(&mut self, item: &'a Node, at: Place) -> Step {
        if item.kind == "RANGETBLREF" {
            let index = item.number("rtindex").ok_or_else(unknown)?;
            let source = self.source(index, at)?;
            if let Some(Source::Query(walked)) = &source {
                self.parts[at.part].needs.push(walked.body);
            }
            self.levels[at.level]
                .sources
                .extend(source.map(|it| (index, it)));
            return Ok(());
        }
        let mut side = |field| {
            let first = self.found.all.len();
            self.deeper(|it| it.join_item(item.node(field).ok_or_else(unknown)?, at))?;
            Ok(first..self.found.all.len())
        };
        let (left, right) = (side("larg")?, side("rarg")?);
        // An outer join keeps the rows of its other side whether or not they pass.
        let restricted = match item.word("jointype") {
            Some("0") => vec![left, right],
            Some("1") => vec![right],
            Some("3") => vec![left],
            _ => Vec::new(),
        };
        item.nodes("quals")
            .into_iter()
            .try_for_each(|it| self.condition(it, at, &restricted))
    }

    /// `None` if its columns stand for no table's.
    fn source(&mut self, index: usize, at: Place) -> Step<Option<Source>> {
        let entry = self.entry(at.level, index)?;
        let walked = match entry.word("rtekind") {
            Some("0") => return self.relation((index, entry), at).map(Some),
            Some("1") => self.subquery(entry.node("subquery"), at.level, &[])?,
            Some("6") if entry.flag("self_reference") => return Ok(None),
            Some("6") => {
                let owner = self.level_above(at.level, entry.number("ctelevelsup"))?;
                let mut ctes = self.levels[owner].query.nodes("cteList").into_iter();
                let cte = ctes.find(|it| it.word("ctename") == entry.word("ctename"));
                self.subquery(cte.and_then(|it| it.node("ctequery")), owner, &[])?
            }
            // Functions, and `VALUES`.
            Some("3" | "5") => return self.expression(entry, at).map(|()| None),
            _ => return Err(unknown()),
        };
        Ok(Some(Source::Query(Rc::new(walked))))
    }

    fn relation(&mut self, (index, entry): (usize, &'a Node), at: Place) -> Step<Source> {
        let id = entry.number("relid").ok_or_else(unknown)?;
        let relation = self.parsed.catalog.relations.get(&id).ok_or_else(unknown)?;
        if let Some(view) = &relation.view {
            let walked = self.subquery(view.nodes().first().copied(), at.level, &[])?;
            return Ok(Source::Query(Rc::new(walked)));
        }
        let table = self.tables.get(&id);
        let table = table.ok_or_else(|| Refusal::Unfollowed(relation.name.clone()))?;
        self.found.all.push(Scan {
            table: Arc::clone(table),
            positions: relation.columns.iter().map(|it| table.column(it)).collect(),
            outermost: (at.level == 0).then_some((index, entry)),
            role: Role::Unused,
            deciding: BTreeSet::new(),
            shown: BTreeSet::new(),
        });
        let scan = self.found.all.len() - 1;
        self.parts[at.part].scans.push(scan);
        Ok(Source::Scan(scan))
    }

    /// A condition that each row must pass, and that may restrict the scans in `restricted`.
    fn condition(&mut self, node: &'a Node, at: Place, restricted: &[Range<usize>]) -> Step {
        let mut operands = node.nodes("args");
        match (&*node.kind, node.word("boolop")) {
            (_, Some("and")) => {
                let mut each = operands.into_iter();
                return each
                    .try_for_each(|one| self.deeper(|it| it.condition(one, at, restricted)));
            }
            // As in `$1 IS NULL OR author = $1`.
            (_, Some("or")) => {
                if operands
                    .iter()
                    .any(|it| self.truth(it, at.level) == Some(true))
                {
                    return Ok(());
                }
                operands.retain(|it| self.truth(it, at.level).is_none());
                if let [only] = operands[..] {
                    return self.deeper(|it| it.condition(only, at, restricted));
                }
            }
            ("SUBLINK", _) => return self.sublink(node, at, restricted),
            _ => self.add_equalities(node, at.level, None, restricted),
        }
        self.expression(node, at)
    }

    /// The value of a test whether a parameter is NULL.
    fn truth(&self, node: &Node, level: usize) -> Option<bool> {
        let is_test = node.kind == "NULLTEST" && !node.flag("argisrow");
        let mut tested = node.node("arg").filter(|_| is_test)?;
        while tested.kind == "RELABELTYPE" {
            tested = tested.node("arg")?;
        }
        let is_null = *self
            .nulls
            .get(self.parameter(tested, level)?.checked_sub(1)?)?;
        Some(is_null == node.is("nulltesttype", "0"))
    }

    fn parameter(&self, node: &Node, level: usize) -> Option<usize> {
        let is_bound = node.is("paramkind", "0") && self.levels[level].has_statement_parameters;
        node.number("paramid").filter(|_| is_bound)
    }

    /// `EXISTS` and `IN` restrict the scans around them, as a join would, if they are conditions.
    fn sublink(&mut self, node: &'a Node, at: Place, restricted: &[Range<usize>]) -> Step {
        let query = node.node("subselect").ok_or_else(unknown)?;
        let is_exists = node.is("subLinkType", "0");
        // An aggregate gives a row even if none passes.
        let may_make_row =
            query.flag("hasAggs") || query.has("havingQual") || query.has("groupingSets");
        let also = if is_exists && !may_make_row {
            restricted
        } else {
            &[]
        };
        let walked = self.subquery(Some(query), at.level, also)?;
        if is_exists {
            self.parts[at.part].needs.push(walked.body);
            return Ok(());
        }
        self.need_all(at.part, &walked);
        let Some(test) = node.node("testexpr") else {
            return Ok(());
        };
        // Elsewhere a NULL among the subquery's rows changes the answer, as it does for `NOT IN`.
        if node.is("subLinkType", "2") && !restricted.is_empty() {
            let both = [restricted, std::slice::from_ref(&walked.scans)].concat();
            self.add_equalities(test, at.level, Some(&walked), &both);
        }
        self.expression(test, at)
    }

    fn add_equalities(
        &mut self,
        node: &Node,
        level: usize,
        subquery: Option<&Walked>,
        restricted: &[Range<usize>],
    ) {
        let is_list = node.kind == "SCALARARRAYOPEXPR" && node.flag("useOr");
        let operator = equality(node, self.parsed).filter(|_| is_list || node.kind == "OPEXPR");
        let terms = node
            .nodes("args")
            .into_iter()
            .map(|it| self.term(it, level, subquery));
        let terms: Vec<_> = terms.collect();
        let (Some(operator), [Some(left), Some(right)]) = (operator, &terms[..]) else {
            return;
        };
        let collation_id = node.number("inputcollid").unwrap_or_default();
        let collation = self.parsed.catalog.collations.get(&collation_id);
        for (one, other) in [(left, right), (right, left)] {
            let Term::Column(one) = one else { continue };
            let is_reproducible = self.kind(one).is_some_and(|kind| {
                collation.is_none_or(|it| it.is_deterministic)
                    || kind == Kind::Collated(collation_id)
            });
            if is_reproducible
                && one.can_be_restricted
                && restricted.iter().any(|it| it.contains(&one.scan))
                && !(is_list && matches!(other, Term::Column(_)))
            {
                self.found.equalities.push(Equality {
                    restricted: one.clone(),
                    operator: operator.to_owned(),
                    collation: collation
                        .map(|it| format!(" COLLATE {}", it.sql))
                        .unwrap_or_default(),
                    other: other.clone(),
                    is_list,
                });
            }
        }
    }

    /// In the test of an `IN`, parameters of a kind of their own stand for the columns of `subquery`.
    fn term(&self, node: &Node, level: usize, subquery: Option<&Walked>) -> Option<Term> {
        let output =
            |walked: &Walked, number: usize| walked.outputs.get(number.checked_sub(1)?)?.1.clone();
        Term::of(node, self.parsed, &|leaf| {
            if leaf.is("paramkind", "2") {
                return output(subquery?, leaf.number("paramid")?);
            }
            if leaf.kind == "PARAM" {
                return Some(Term::Value(format!("${}", self.parameter(leaf, level)?)));
            }
            let (level, index, number) = self.locate(leaf, level).ok()?;
            match self.levels[level].sources.get(&index) {
                Some(&Source::Scan(scan)) => {
                    let column = self.found.all[scan].positions.get(number.checked_sub(1)?)?;
                    Some(Term::Column(ColumnTerm::new(scan, (*column)?)))
                }
                Some(Source::Query(walked)) => output(walked, number),
                None => {
                    match aliases(self.entry(level, index).ok()?).get(number.checked_sub(1)?)? {
                        Value::Node(alias) => self.term(alias, level, None),
                        _ => None,
                    }
                }
            }
        })
    }

    /// The level of a column reference, its place in that range table, and its number. 0 is the whole row.
    fn locate(&self, var: &Node, level: usize) -> Step<(usize, usize, usize)> {
        let level = self.level_above(level, var.number("varlevelsup"))?;
        let (index, number) = var
            .number("varno")
            .zip(var.number("varattno"))
            .ok_or_else(unknown)?;
        Ok((level, index, number))
    }

    fn expression(&mut self, node: &'a Node, at: Place) -> Step {
        self.deeper(|walker| match &*node.kind {
            "VAR" => walker.column(node, at),
            "SUBLINK" => walker.sublink(node, at, &[]),
            kind => {
                let aggregate = node
                    .number("aggfnoid")
                    .and_then(|it| walker.parsed.catalog.functions.get(&it));
                let is_orderless =
                    aggregate.is_some_and(|it| ORDERLESS_AGGREGATES.contains(&&*it.name));
                walker.parts[at.part].is_arbitrary |= kind == "AGGREF" && !is_orderless;
                for function in walker.parsed.catalog.callees(node) {
                    walker.function(function, at.part)?;
                }
                node.children().try_for_each(|it| walker.expression(it, at))
            }
        })
    }

    fn column(&mut self, var: &Node, at: Place) -> Step {
        let (level, index, number) = self.locate(var, at.level)?;
        let is_meant = |position: usize| number == 0 || number == position + 1;
        match self.levels[level].sources.get(&index).cloned() {
            Some(Source::Scan(scan)) => {
                let positions = self.found.all[scan].positions.iter().enumerate();
                let meant = positions.filter_map(|(it, column)| column.filter(|_| is_meant(it)));
                self.parts[at.part]
                    .columns
                    .extend(meant.map(|it| (scan, it)));
            }
            Some(Source::Query(walked)) => {
                let meant = walked
                    .outputs
                    .iter()
                    .enumerate()
                    .filter(|(it, _)| is_meant(*it));
                self.parts[at.part].needs.extend(meant.map(|(_, it)| it.0));
            }
            None => {
                let aliases = aliases(self.entry(level, index)?).iter().enumerate();
                for alias in aliases
                    .filter(|(it, _)| is_meant(*it))
                    .flat_map(|(_, it)| it.nodes())
                {
                    self.expression(alias, Place { level, ..at })?;
                }
            }
        }
        Ok(())
    }

    /// Its body is walked once, with arguments of which nothing is known.
    fn function(&mut self, id: u32, caller: usize) -> Step {
        let function = self.parsed.catalog.functions.get(&id).ok_or_else(unknown)?;
        if let Some(&part) = self.functions.get(&id) {
            self.parts[caller].needs.push(part);
            return Ok(());
        }
        let part = self.new_part();
        self.functions.insert(id, part);
        self.parts[caller].needs.push(part);
        for query in function.body.iter().flat_map(Value::nodes) {
            let walked = self.deeper(|it| it.query(query, None, false, &[]))?;
            self.need_all(part, &walked);
        }
        // A default refers to no column and has no subquery, so any level will do.
        for default in function.defaults.iter().flat_map(Value::nodes) {
            self.expression(default, Place { level: 0, part })?;
        }
        function
            .steps
            .iter()
            .try_for_each(|&step| self.deeper(|it| it.function(step, part)))
    }
}

/// The expressions that the columns of a join stand for, or from version 18 those of a grouping.
fn aliases(entry: &Node) -> &[Value] {
    let field = if entry.has("groupexprs") {
        "groupexprs"
    } else {
        "joinaliasvars"
    };
    entry.list(field)
}

/// Whether what becomes of a row depends on its place among the others.
fn picks_rows(query: &Node) -> bool {
    has_limit(query) || query.flag("hasWindowFuncs") || query.flag("hasDistinctOn")
}

pub(super) fn has_limit(query: &Node) -> bool {
    query.has("limitCount") || query.has("limitOffset")
}
