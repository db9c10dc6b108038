//! The little that is read from a statement's text. The server does all the parsing.

use std::ops::Range;

/// What running a statement may do, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Effect {
    /// It changes no table.
    None,
    Write,
    /// It may also change the catalog.
    Migration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// A keyword or a name without quotes.
    Word,
    Literal,
    Parameter,
    Other,
}

struct Token {
    kind: Kind,
    range: Range<usize>,
    /// How many parentheses are around it.
    depth: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Text<'a>(pub(crate) &'a str);

/// A plain `SELECT`, cut where further columns can be added to it.
pub(crate) struct SelectParts<'a> {
    /// Up to the end of the select list.
    pub(crate) head: &'a str,
    /// From `FROM` on, without `LIMIT`, `OFFSET` and `FETCH`.
    pub(crate) tail: &'a str,
}

impl<'a> Text<'a> {
    /// `None` for a query, of which only the analysis can tell.
    pub(crate) fn effect(self) -> Option<Effect> {
        let mut tokens = self.tokens();
        let first = tokens.find(|it| self.of(it) != "(");
        let mut further = tokens.skip_while(|it| self.of(it) != ";");
        if self.0.contains(';') && further.any(|it| self.of(&it) != ";") {
            return Some(Effect::Migration);
        }
        let is = |words: &str| first.as_ref().is_some_and(|it| self.is_any(it, words));
        if is("select with values table") {
            None
        } else if is("insert update delete merge") {
            Some(Effect::Write)
        } else if is("show set reset listen unlisten notify savepoint release rollback lock") {
            Some(Effect::None)
        } else {
            Some(Effect::Migration)
        }
    }

    pub(crate) fn select_parts(self) -> Option<SelectParts<'a>> {
        let tokens: Vec<_> = self.tokens().filter(|it| it.depth == 0).collect();
        // After these, a reserved word is a label or part of `IS DISTINCT FROM`.
        let is_clause =
            |pair: &&[Token]| self.of(&pair[0]) != "." && !self.is_any(&pair[0], "as distinct");
        let select = tokens.iter().position(|it| self.is_any(it, "select"))?;
        let mut clauses = tokens[select..]
            .windows(2)
            .filter(is_clause)
            .map(|it| &it[1]);
        let from = clauses.find(|it| self.is_any(it, "from"))?.range.start;
        let end = clauses.find(|it| self.is_any(it, "limit offset fetch") || self.of(it) == ";");
        Some(SelectParts {
            head: &self.0[..from],
            tail: &self.0[from..end.map_or(self.0.len(), |it| it.range.start)],
        })
    }

    /// Whether a literal has a word that the server reads as the current time.
    pub(crate) fn may_name_now(self) -> bool {
        let mut literals = self.tokens().filter(|it| it.kind == Kind::Literal);
        literals.any(|literal| {
            let literal = self.of(&literal).to_ascii_lowercase();
            let mut words = literal.split(|it: char| !it.is_ascii_alphabetic());
            words.any(|it| ["now", "today", "tomorrow", "yesterday"].contains(&it))
        })
    }

    /// The number of each parameter, for each time that it is used.
    pub(crate) fn parameters(self) -> impl Iterator<Item = usize> {
        let parameters = self.tokens().filter(|it| it.kind == Kind::Parameter);
        parameters.filter_map(move |it| self.of(&it)[1..].parse().ok())
    }

    /// The text with each parameter for whose number `replace` gives something replaced by that.
    pub(crate) fn replace_parameters(self, replace: impl Fn(usize) -> Option<String>) -> String {
        let (mut text, mut copied) = (String::new(), 0);
        for token in self.tokens().filter(|it| it.kind == Kind::Parameter) {
            if let Some(other) = self.of(&token)[1..].parse().ok().and_then(&replace) {
                text.extend([&self.0[copied..token.range.start], &other]);
                copied = token.range.end;
            }
        }
        text + &self.0[copied..]
    }

    /// The text on one line, without its comments and literals, which may be secret.
    pub(crate) fn redacted(self) -> String {
        let (mut text, mut end) = (String::new(), 0);
        for token in self.tokens() {
            if token.range.start > end && !text.is_empty() {
                text.push(' ');
            }
            let is_literal = token.kind == Kind::Literal;
            text.push_str(if is_literal { "?" } else { self.of(&token) });
            end = token.range.end;
        }
        text
    }

    fn of(self, token: &Token) -> &'a str {
        &self.0[token.range.clone()]
    }

    fn is_any(self, token: &Token, words: &str) -> bool {
        let is_it = |word: &str| self.of(token).eq_ignore_ascii_case(word);
        token.kind == Kind::Word && words.split(' ').any(is_it)
    }

    fn tokens(self) -> impl Iterator<Item = Token> {
        let (mut start, mut depth) = (0, 0_usize);
        std::iter::from_fn(move || {
            loop {
                let rest = self.0.get(start..).filter(|it| !it.is_empty())?;
                let (kind, length) = next_token(rest);
                let range = start..start + length;
                start = range.end;
                depth = depth.saturating_sub(rest.starts_with(')').into());
                let token = kind.map(|kind| Token { kind, range, depth });
                depth += usize::from(rest.starts_with('('));
                if token.is_some() {
                    return token;
                }
            }
        })
    }
}

/// The kind and the length of the token that `text` begins with. Space and comments have no kind.
fn next_token(text: &str) -> (Option<Kind>, usize) {
    let is_in_word = |it: char| it.is_ascii_alphanumeric() || it == '_' || !it.is_ascii();
    let run = |from: usize, belongs: &dyn Fn(char) -> bool| {
        let end = text[from..].find(|it| !belongs(it));
        end.map_or(text.len(), |it| from + it)
    };
    match text.as_bytes() {
        [b'-', b'-', ..] => (None, run(2, &|it| it != '\n' && it != '\r')),
        [b'/', b'*', ..] => (None, comment_length(text.as_bytes())),
        [first, ..] if first.is_ascii_whitespace() => (None, 1),
        [b'\'', ..] => (Some(Kind::Literal), quoted_length(text, 0, false)),
        [b'e' | b'E', b'\'', ..] => (Some(Kind::Literal), quoted_length(text, 1, true)),
        [b'"', ..] => (Some(Kind::Other), quoted_length(text, 0, false)),
        [b'$', b'0'..=b'9', ..] => (Some(Kind::Parameter), run(1, &|it| it.is_ascii_digit())),
        [b'$', ..] if text[run(1, &is_in_word)..].starts_with('$') => {
            let (quote, rest) = text.split_at(run(1, &is_in_word) + 1);
            let end = rest.find(quote).map(|it| it + 2 * quote.len());
            (Some(Kind::Literal), end.unwrap_or(text.len()))
        }
        [b'0'..=b'9', ..] => (
            Some(Kind::Literal),
            run(1, &|it| it.is_ascii_digit() || it == '.'),
        ),
        _ if text.starts_with(is_in_word) => {
            (Some(Kind::Word), run(0, &|it| is_in_word(it) || it == '$'))
        }
        _ => (Some(Kind::Other), 1),
    }
}

/// Up to the end of the text whose opening quote is at `open`.
fn quoted_length(text: &str, open: usize, has_escapes: bool) -> usize {
    let (bytes, mut at) = (text.as_bytes(), open + 1);
    while let Some(&byte) = bytes.get(at) {
        let is_quote = byte == bytes[open];
        if is_quote && bytes.get(at + 1) != Some(&byte) {
            return at + 1;
        }
        at += if is_quote || (has_escapes && byte == b'\\') {
            2
        } else {
            1
        };
    }
    text.len()
}

fn comment_length(bytes: &[u8]) -> usize {
    let (mut at, mut depth) = (2, 1);
    while depth > 0 && at < bytes.len() {
        (at, depth) = match &bytes[at..] {
            [b'/', b'*', ..] => (at + 2, depth + 1),
            [b'*', b'/', ..] => (at + 2, depth - 1),
            _ => (at + 1, depth),
        };
    }
    at
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_comments_hide_keywords() {
        let sql = "WITH c AS (SELECT 1 FROM t LIMIT 1) SELECT a IS DISTINCT FROM b, x.from, E'\\' from', \
                   $q$ from $q$ AS from /* /* from */ from */ FROM \"limit\" -- limit\n LIMIT $1;";
        let parts = Text(sql).select_parts().unwrap();
        assert_eq!(parts.tail, "FROM \"limit\" -- limit\n ");
        assert_eq!(Text(sql).effect(), None);
        assert_eq!(
            Text("select ';'; drop table t").effect(),
            Some(Effect::Migration)
        );
        assert_eq!(Text("/* x */ Update t").effect(), Some(Effect::Write));
    }

    #[test]
    fn literals_stay_out_of_the_redacted_text() {
        let sql = "SELECT 'it''s', 42 -- secret\n FROM t2 WHERE a = $1";
        assert_eq!(Text(sql).redacted(), "SELECT ?, ? FROM t2 WHERE a = $1");
    }

    #[test]
    fn no_cut_of_a_text_makes_it_panic() {
        let sql = "é$é$ $ E'\\é' \"é\"\" /* é */ $1 ) $$";
        for (cut, _) in sql.char_indices() {
            for part in [&sql[..cut], &sql[cut..]] {
                assert_eq!(Text(part).replace_parameters(|_| None), part);
                assert!(Text(part).redacted().len() <= part.len());
            }
        }
    }
}
