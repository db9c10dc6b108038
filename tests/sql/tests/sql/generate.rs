//! Random queries and writes, over a few small tables of one shape.

use fastrand::Rng;

use crate::rig::{Argument, Query};

/// Every table, view and subquery has these. `v` has no index.
const COLUMNS: [&str; 5] = ["id", "a", "b", "v", "s"];
const TABLES: [&str; 4] = ["t0", "t1", "t2", "parts"];

/// `t2` keeps the default replica identity.
pub(crate) const SCHEMA: &str = "
CREATE TABLE t0 (id int PRIMARY KEY, a int, b int, v int, s text);
CREATE INDEX ON t0 (a, b);
CREATE INDEX ON t0 (s);
CREATE TABLE t1 (LIKE t0 INCLUDING ALL);
CREATE TABLE t2 (LIKE t0 INCLUDING ALL);
CREATE TABLE parts (LIKE t0 INCLUDING ALL) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF parts FOR VALUES FROM (MINVALUE) TO (4);
CREATE TABLE high PARTITION OF parts DEFAULT;
ALTER TABLE t0 REPLICA IDENTITY FULL;
ALTER TABLE t1 REPLICA IDENTITY FULL;
ALTER TABLE low REPLICA IDENTITY FULL;
ALTER TABLE high REPLICA IDENTITY FULL;
CREATE VIEW joined AS SELECT t0.id, t1.a, t0.b, t1.v, t1.s FROM t0 LEFT JOIN t1 ON t1.id = t0.a;
CREATE FUNCTION total(int) RETURNS int LANGUAGE sql AS 'SELECT sum(v)::int FROM t1 WHERE a = $1';
CREATE FUNCTION echo() RETURNS trigger LANGUAGE plpgsql
  AS 'BEGIN UPDATE parts SET v = OLD.b WHERE id = OLD.a; RETURN NULL; END';
CREATE TRIGGER echo AFTER DELETE ON t0 FOR EACH ROW EXECUTE FUNCTION echo();
INSERT INTO t0 SELECT n, n % 3, n % 4, n % 2, chr(97 + n % 3) FROM generate_series(0, 5) n;
INSERT INTO t1 SELECT id, b, a, v, upper(s) FROM t0;
INSERT INTO t2 SELECT id + 1, v, b, a, s FROM t0;
INSERT INTO parts SELECT * FROM t2;
";

pub(crate) struct Generator {
    random: Rng,
    aliases: usize,
}

impl Generator {
    pub(crate) fn new(seed: u64) -> Self {
        Self {
            random: Rng::with_seed(seed),
            aliases: 0,
        }
    }

    /// Its result is the same in every run on the same rows.
    pub(crate) fn query(&mut self) -> Query {
        let sql = match self.random.u8(..10) {
            0 => {
                let (cte, from) = (
                    self.select(1, &[]),
                    self.pick(&["c x JOIN t0 y", "c x LEFT JOIN c y"]),
                );
                let (on, filter) = (
                    self.equality(&["x".into(), "y".into()]),
                    self.equality(&["x".into()]),
                );
                format!("WITH c AS ({cte}) SELECT x.v, y.s FROM {from} ON {on} WHERE {filter}")
            }
            1..4 => self.list(),
            _ => self.select(2, &[]),
        };
        let arguments = vec![
            Argument::Int(Some(self.random.i32(..=5).rem_euclid(6))),
            Argument::Int(self.random.bool().then(|| self.random.i32(0..4))),
            Argument::Ints(vec![self.random.i32(0..6), self.random.i32(0..6)]),
            Argument::Text(self.pick(&["a", "b", "A"]).to_owned()),
        ];
        Query { sql, arguments }
    }

    pub(crate) fn write(&mut self) -> String {
        let (table, id) = (self.pick(&TABLES), self.random.u8(..7));
        let [a, b, v] = [(); 3].map(|()| self.pick(&["0", "1", "2", "3", "4", "5", "NULL"]));
        let s = self.pick(&["'a'", "'b'", "'A'", "NULL"]);
        match self.random.u8(..10) {
            0..3 => format!(
                "INSERT INTO {table} VALUES ({id}, {a}, {b}, {v}, {s}) ON CONFLICT DO NOTHING"
            ),
            3 => format!("DELETE FROM {table} WHERE id = {id}"),
            4 => format!("UPDATE {table} SET s = {s} WHERE id = {id}"),
            5 => format!(
                "UPDATE {table} SET id = {id} WHERE id = {a} AND NOT EXISTS (SELECT FROM {table} WHERE id = {id})"
            ),
            6 => format!("UPDATE {table} SET b = {b}, v = {v} WHERE a = {a}"),
            _ => format!(
                "UPDATE {table} SET {} = {v} WHERE id = {id}",
                self.pick(&COLUMNS[1..4])
            ),
        }
    }

    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.random.usize(..choices.len())]
    }

    fn column(&mut self, scope: &[String]) -> String {
        let alias = &scope[self.random.usize(..scope.len())];
        format!("{alias}.{}", self.pick(&["id", "id", "a", "a", "b", "v"]))
    }

    fn equality(&mut self, scope: &[String]) -> String {
        let (earlier, last) = scope.split_at(scope.len() - 1);
        match earlier {
            [] => format!(
                "{} = {}",
                self.column(last),
                self.pick(&["$1", "$1", "2", "ANY($3)"])
            ),
            _ => format!("{} = {}", self.column(last), self.column(earlier)),
        }
    }

    fn condition(&mut self, depth: u8, scope: &[String]) -> String {
        let (column, alias) = (self.column(scope), &scope[self.random.usize(..scope.len())]);
        match self.random.u8(..if depth == 0 { 10 } else { 15 }) {
            0..3 => self.equality(std::slice::from_ref(alias)),
            3 => format!("{column} = {}", self.column(scope)),
            4 => format!("($2::int IS NULL OR {column} = $2)"),
            5 => format!("({} OR {})", self.condition(0, scope), self.equality(scope)),
            6 => format!(
                "{column} {}",
                self.pick(&["IS NULL", "< $1", "<> $1", "IN (1, $1)"])
            ),
            7 => format!("{alias}.s = $4"),
            8 => format!("lower({alias}.s) = lower($4)"),
            9 => format!("NOT ({})", self.equality(scope)),
            10..13 => format!(
                "{} ({})",
                self.pick(&["EXISTS", "EXISTS", "NOT EXISTS"]),
                self.select(depth - 1, scope)
            ),
            _ => {
                let (test, inner) = (
                    self.pick(&["IN", "IN", "NOT IN", "= ALL"]),
                    self.pick(&COLUMNS[..4]),
                );
                let outer = if self.random.bool() { scope } else { &[] };
                format!(
                    "{column} {test} (SELECT {inner} FROM ({}) q)",
                    self.select(depth - 1, outer)
                )
            }
        }
    }

    fn value(&mut self, depth: u8, scope: &[String]) -> String {
        match self.random.u8(..if depth == 0 { 12 } else { 17 }) {
            0..11 => self.column(scope),
            11 => format!("coalesce({}, 1)", self.column(scope)),
            12 => format!("total({})", self.column(scope)),
            13 => format!("({})::int", self.condition(depth, scope)),
            _ => format!(
                "(SELECT sum(v)::int FROM ({}) q)",
                self.select(depth - 1, scope)
            ),
        }
    }

    /// `FROM` and `WHERE`, and the aliases that they bring. Their subqueries have less than this `depth`.
    fn source(&mut self, depth: u8, outer: &[String]) -> (String, Vec<String>) {
        let (mut sql, mut own) = (String::from("FROM "), Vec::new());
        for position in 0..[1, 1, 2, 2, 3][self.random.usize(..if depth == 0 { 4 } else { 5 })] {
            let join = self.pick(&[
                "JOIN",
                "JOIN",
                "JOIN",
                "LEFT JOIN",
                "LEFT JOIN",
                "RIGHT JOIN",
                "FULL JOIN",
            ]);
            let item = match self.random.u8(..if depth == 0 { 8 } else { 12 }) {
                0..8 => self
                    .pick(&["t0", "t0", "t1", "t1", "t2", "parts"])
                    .to_owned(),
                8 => "joined".to_owned(),
                9 if position > 0 && !join.starts_with(['R', 'F']) => {
                    format!("LATERAL ({})", self.select(depth - 1, &own))
                }
                _ => format!("({})", self.select(depth - 1, &[])),
            };
            self.aliases += 1;
            let alias = format!("r{}", self.aliases);
            own.push(alias.clone());
            if position == 0 {
                sql = format!("{sql}{item} {alias}");
                continue;
            }
            sql = format!("{sql} {join} {item} {alias} ON {}", self.equality(&own));
            if self.random.u8(..3) == 0 && join != "FULL JOIN" {
                sql = format!("{sql} AND {}", self.condition(0, &own));
            }
        }
        let scope = [outer, &own].concat();
        let mut conditions = vec!["true".to_owned()];
        if self.random.u8(..4) > 0 {
            conditions.push(self.equality(&scope[..=outer.len()]));
        }
        if self.random.bool() {
            conditions.push(self.condition(depth, &scope));
        }
        (format!("{sql} WHERE {}", conditions.join(" AND ")), own)
    }

    /// A query with the columns of a table, which may refer to the aliases of `outer`.
    fn select(&mut self, depth: u8, outer: &[String]) -> String {
        let (source, own) = self.source(depth, outer);
        let [id, a, b] = [(); 3].map(|()| self.column(&own));
        let (v, s) = (self.value(depth, &own), format!("{}.s", own[0]));
        let list = |v: &str| format!("{id} AS id, {a} AS a, {b} AS b, {v} AS v, {s} AS s");
        let (plain, all) = (list(&v), "ORDER BY 1, 2, 3, 4, 5");
        match self.random.u8(..14) {
            0 => format!("SELECT {plain} {source} {all} LIMIT 2"),
            1 => format!("SELECT DISTINCT {plain} {source}"),
            2 => format!("SELECT DISTINCT ON (1) {plain} {source} {all}"),
            3 => format!("SELECT {} {source}", list("(count(*) OVER ())::int")),
            4 => format!(
                "SELECT {id} AS id, {a} AS a, max({b}) AS b, count(*)::int AS v, min({s}) AS s {source} GROUP BY 1, 2"
            ),
            5 => format!(
                "SELECT min({id}) AS id, max({a}) AS a, 1 AS b, count(*)::int AS v, min({s}) AS s {source}"
            ),
            6 => {
                let operation = self.pick(&["UNION", "UNION ALL", "EXCEPT", "INTERSECT"]);
                format!(
                    "SELECT {plain} {source} {operation} ({})",
                    self.select(0, outer)
                )
            }
            _ => format!("SELECT {plain} {source}"),
        }
    }

    /// A page of a join of tables, with subqueries in its select list.
    fn list(&mut self) -> String {
        let (source, own) = self.source(0, &[]);
        let values = [(); 3].map(|()| self.value(1, &own)).join(", ");
        let ids: Vec<_> = own.iter().map(|it| format!("{it}.id")).collect();
        let (first, direction) = (self.column(&own), self.pick(&["ASC", "DESC"]));
        let page = self.pick(&["LIMIT 2", "LIMIT 1 OFFSET $2", "LIMIT $2", "OFFSET 1", ""]);
        format!(
            "SELECT {values}, {}.s {source} ORDER BY {first} {direction}, {} {page}",
            own[0],
            ids.join(", ")
        )
    }
}
