//! The server's parse trees, in the text of a `pg_node_tree`.
//!
//! In them every name has been resolved to an id, so nothing is left to guess about aliases, search
//! paths, casts or overloads.

use std::iter::Peekable;
use std::str::FromStr;

/// Deeper trees are refused, since all that reads them recurses.
const MAX_DEPTH: usize = 200;

pub(super) enum Value {
    Node(Node),
    List(Vec<Value>),
    Word(String),
    Null,
}

pub(super) struct Node {
    /// Such as `OPEXPR`.
    pub(super) kind: String,
    fields: Vec<(String, Value)>,
}

impl Value {
    pub(super) fn parse(text: &str) -> Option<Self> {
        parse_value(&mut tokens(text).peekable(), 0)
    }

    /// The outermost nodes in it.
    pub(super) fn nodes(&self) -> Vec<&Node> {
        match self {
            Self::Node(node) => vec![node],
            Self::List(items) => items.iter().flat_map(Self::nodes).collect(),
            Self::Word(_) | Self::Null => Vec::new(),
        }
    }

    /// The nodes in it at every depth.
    pub(super) fn descendants(&self) -> Vec<&Node> {
        let (mut found, mut next) = (self.nodes(), 0);
        while let Some(&node) = found.get(next) {
            found.extend(node.children());
            next += 1;
        }
        found
    }

    fn word(&self) -> Option<&str> {
        match self {
            Self::Word(word) => Some(word),
            _ => None,
        }
    }
}

impl Node {
    fn get(&self, field: &str) -> &Value {
        let found = self.fields.iter().find(|(name, _)| name == field);
        found.map_or(&Value::Null, |(_, value)| value)
    }

    pub(super) fn has(&self, field: &str) -> bool {
        !matches!(self.get(field), Value::Null)
    }

    pub(super) fn word(&self, field: &str) -> Option<&str> {
        self.get(field).word()
    }

    pub(super) fn is(&self, field: &str, word: &str) -> bool {
        self.word(field) == Some(word)
    }

    pub(super) fn flag(&self, field: &str) -> bool {
        self.is(field, "true")
    }

    pub(super) fn number<T: FromStr>(&self, field: &str) -> Option<T> {
        self.word(field)?.parse().ok()
    }

    pub(super) fn node(&self, field: &str) -> Option<&Self> {
        match self.get(field) {
            Value::Node(node) => Some(node),
            _ => None,
        }
    }

    pub(super) fn nodes(&self, field: &str) -> Vec<&Self> {
        self.get(field).nodes()
    }

    pub(super) fn list(&self, field: &str) -> &[Value] {
        match self.get(field) {
            Value::List(items) => items,
            _ => &[],
        }
    }

    pub(super) fn words(&self, field: &str) -> impl Iterator<Item = &str> {
        self.list(field).iter().filter_map(Value::word)
    }

    pub(super) fn children(&self) -> impl Iterator<Item = &Self> {
        self.fields.iter().flat_map(|(_, value)| value.nodes())
    }

    /// The ids of the functions that it calls other than through an operator.
    pub(super) fn functions(&self) -> impl Iterator<Item = u32> {
        let fields = ["funcid", "aggfnoid", "winfnoid"].into_iter();
        fields.filter_map(|it| self.number(it))
    }

    pub(super) fn operators(&self) -> impl Iterator<Item = u32> {
        let several = self.words("opnos").filter_map(|it| it.parse().ok());
        let fields = ["opno", "eqop", "sortop"].into_iter();
        let single = fields.filter_map(|it| self.number(it));
        several.chain(single).filter(|&it| it != 0)
    }
}

/// A bracket is a token by itself, and a backslash makes the next character part of a word.
fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        text = text.trim_start_matches([' ', '\n', '\t']);
        let mut is_escaped = false;
        let end = text.find(|it| {
            let ends = !is_escaped && " \n\t(){}".contains(it);
            is_escaped = !is_escaped && it == '\\';
            ends
        });
        let token;
        (token, text) = text.split_at_checked(end.unwrap_or(text.len()).max(1))?;
        Some(token)
    })
}

fn parse_value<'a>(
    tokens: &mut Peekable<impl Iterator<Item = &'a str>>,
    depth: usize,
) -> Option<Value> {
    (depth < MAX_DEPTH).then_some(())?;
    let list = |tokens: &mut Peekable<_>, end| {
        let mut items = Vec::new();
        while tokens.next_if_eq(&end).is_none() {
            items.push(parse_value(tokens, depth + 1)?);
        }
        Some(Value::List(items))
    };
    Some(match tokens.next()? {
        "<>" => Value::Null,
        "(" => list(tokens, ")")?,
        "{" => {
            let (kind, mut fields) = (tokens.next()?.to_owned(), Vec::new());
            while tokens.next_if_eq(&"}").is_none() {
                let name = tokens.next()?.strip_prefix(':')?.to_owned();
                let mut value = parse_value(tokens, depth + 1)?;
                // A constant is its length, and then its bytes.
                if tokens.next_if_eq(&"[").is_some() {
                    value = list(tokens, "]")?;
                }
                fields.push((name, value));
            }
            Value::Node(Node { kind, fields })
        }
        word => Value::Word(unescape(word)),
    })
}

fn unescape(word: &str) -> String {
    let unquoted = word.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
    let mut characters = unquoted.unwrap_or(word).chars();
    let next = || match characters.next()? {
        '\\' => characters.next(),
        other => Some(other),
    };
    std::iter::from_fn(next).collect()
}
