//! The `name = value` and `flag` list inside an attribute's parentheses.

use proc_macro2::TokenStream;
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::{Error, Expr, ExprLit, Ident, Lit, LitStr, Pat, Result, Stmt, Token};

/// The arguments that have not been taken yet. Each name that is asked for is recorded in `known`,
/// so that the error for an unknown argument can list the valid ones.
pub(crate) struct Arguments {
    given: Vec<(Ident, Option<Expr>)>,
    known: Vec<&'static str>,
}

impl Arguments {
    pub(crate) fn parse(tokens: TokenStream) -> Result<Self> {
        let list = |input: ParseStream<'_>| input.parse_terminated(parse_argument, Token![,]);
        let mut given: Vec<(Ident, Option<Expr>)> = Vec::new();
        for (name, value) in list.parse2(tokens)? {
            if given.iter().any(|(earlier, _)| *earlier == name) {
                let message = format!("`{name}` is given twice; keep one");
                return Err(Error::new(name.span(), message));
            }
            given.push((name, value));
        }
        Ok(Self {
            given,
            known: Vec::new(),
        })
    }

    /// Takes `name = value`. `example` is a value to suggest when there is none.
    pub(crate) fn value(&mut self, name: &'static str, example: &str) -> Result<Option<Expr>> {
        match self.take(name) {
            None => Ok(None),
            Some((_, Some(value))) => Ok(Some(ungroup_expr(value))),
            Some((name, None)) => {
                let message = format!("`{name}` needs a value, as in `{name} = {example}`");
                Err(Error::new(name.span(), message))
            }
        }
    }

    /// Takes `name = |parameter| ..`, and leaves any other form of `name` where it is.
    pub(crate) fn closure(&mut self, name: &str) -> Option<Expr> {
        let is_match =
            |(given, value): &(Ident, _)| given == name && matches!(value, Some(Expr::Closure(_)));
        self.given.remove(self.given.iter().position(is_match)?).1
    }

    /// Takes `for item in list`.
    pub(crate) fn each(&mut self) -> Option<ForEach> {
        let Expr::ForLoop(each) = self.take("for")?.1? else {
            return None;
        };
        Some(ForEach {
            item: *each.pat,
            list: ungroup_expr(*each.expr),
        })
    }

    /// Takes an argument that has no value.
    pub(crate) fn flag(&mut self, name: &'static str) -> Result<Option<Ident>> {
        match self.take(name) {
            None => Ok(None),
            Some((name, None)) => Ok(Some(name)),
            Some((name, Some(value))) => {
                let message = format!("`{name}` takes no value; write just `{name}`");
                Err(Error::new_spanned(value, message))
            }
        }
    }

    /// Fails if an argument is left that nothing has taken.
    pub(crate) fn finish(self, attribute: &str) -> Result<()> {
        let Some((name, _)) = self.given.first() else {
            return Ok(());
        };
        let known = self.known.join("`, `");
        let message = if name == "bypass" {
            format!("`{name}` is no argument; set it under `[caches.NAME]` in the config")
        } else {
            format!("`#[{attribute}]` has no argument `{name}`; it takes `{known}`")
        };
        Err(Error::new(name.span(), message))
    }

    fn take(&mut self, name: &'static str) -> Option<(Ident, Option<Expr>)> {
        self.known.push(name);
        let index = self.given.iter().position(|(given, _)| given == name)?;
        Some(self.given.remove(index))
    }
}

/// `for item in list`: the attribute applies once per item.
pub(crate) struct ForEach {
    pub(crate) item: Pat,
    pub(crate) list: Expr,
}

/// Parses one argument. `for item in list` is stored as an empty `for` loop under the name `for`.
fn parse_argument(input: ParseStream<'_>) -> Result<(Ident, Option<Expr>)> {
    let name = Ident::parse_any(input).map_err(|error| {
        let message =
            "expected the name of an argument: write `name = value`, as in `cache = \"books\"`";
        Error::new(error.span(), message)
    })?;
    if name == "for" {
        let item = Pat::parse_single(input)?;
        input.parse::<Token![in]>()?;
        let list = Expr::parse_without_eager_brace(input)?;
        return Ok((name, Some(syn::parse_quote!(for #item in #list {}))));
    }
    let value = match input.parse::<Option<Token![=]>>()? {
        Some(_) => Some(input.parse()?),
        None if input.is_empty() || input.peek(Token![,]) => None,
        None => return Err(input.error(format!("expected `=` or `,`; write `{name} = ..`"))),
    };
    Ok((name, value))
}

/// Removes parentheses, and the invisible ones that `macro_rules!` puts around a fragment.
pub(crate) fn ungroup_expr(expr: Expr) -> Expr {
    match expr {
        Expr::Group(group) => ungroup_expr(*group.expr),
        Expr::Paren(paren) => ungroup_expr(*paren.expr),
        other => other,
    }
}

/// The string literal that `expr` is, if it is one.
pub(crate) fn string_literal(expr: &Expr) -> Option<&LitStr> {
    match expr {
        Expr::Lit(ExprLit {
            lit: Lit::Str(text),
            ..
        }) => Some(text),
        _ => None,
    }
}

/// A `key` or `tags` argument. It is computed from the function's arguments before the body runs
/// or, if it is a closure, from the result.
pub(crate) enum Source {
    FromArguments(Expr),
    FromResult(Box<ValueClosure<Expr>>),
}

/// A closure `|pattern| { setup; tail }` over the function's value. It is kept in parts so that the
/// expansion can borrow `tail` instead of moving out of the value.
#[derive(Clone)]
pub(crate) struct ValueClosure<T> {
    pub(crate) pattern: Pat,
    pub(crate) setup: Vec<Stmt>,
    pub(crate) tail: T,
}

impl Source {
    pub(crate) fn new(expr: Expr) -> Result<Self> {
        let Expr::Closure(closure) = expr else {
            return Ok(Self::FromArguments(expr));
        };
        if closure.inputs.len() != 1 {
            let message = "this closure takes one parameter, the value: `|value| ..`";
            return Err(Error::new_spanned(closure, message));
        }
        let (setup, tail) = match ungroup_expr(*closure.body) {
            Expr::Block(block) => match block.block.stmts.split_last() {
                Some((Stmt::Expr(tail, None), setup)) => {
                    (setup.to_vec(), ungroup_expr(tail.clone()))
                }
                _ => (Vec::new(), Expr::Block(block)),
            },
            tail => (Vec::new(), tail),
        };
        Ok(Self::FromResult(Box::new(ValueClosure {
            pattern: closure.inputs[0].clone(),
            setup,
            tail,
        })))
    }
}
