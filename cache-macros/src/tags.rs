//! The `tags` argument.

use quote::ToTokens;
use syn::{Error, Expr, ExprRange, Result};

use crate::arguments::{Arguments, Source, ValueClosure, ungroup_expr};
use crate::{template, variables};

/// An item of the list.
#[derive(Clone)]
pub(crate) enum Tag {
    One(Expr),
    /// `..tags`, or a whole argument that is no array: anything that can be iterated.
    Many(Expr),
}

#[derive(Default)]
pub(crate) struct Tags {
    pub(crate) from_arguments: Vec<Tag>,
    pub(crate) from_result: Option<ValueClosure<Vec<Tag>>>,
}

impl Tags {
    pub(crate) fn take(arguments: &mut Arguments) -> Result<Option<Self>> {
        let Some(value) = arguments.value("tags", "[(\"shelf\", shelf)]")? else {
            return Ok(None);
        };
        Ok(Some(match Source::new(value)? {
            Source::FromArguments(tags) => Self {
                from_arguments: parse_list(tags)?,
                from_result: None,
            },
            Source::FromResult(closure) => Self::split(*closure)?,
        }))
    }

    /// Splits a closure's tags by whether they use the value. One that does not is computed before
    /// the body, so it also covers a negative entry, a failed write and a load in progress.
    fn split(closure: ValueClosure<Expr>) -> Result<Self> {
        let ValueClosure {
            pattern,
            setup,
            tail,
        } = closure;
        let value = variables::bound_by(&pattern);
        let needs_value = |(Tag::One(expr) | Tag::Many(expr)): &Tag| {
            let mentioned = |name| variables::mentions(expr.to_token_stream(), name);
            !setup.is_empty() || value.iter().any(mentioned)
        };
        let (tail, from_arguments): (Vec<_>, _) =
            parse_list(tail)?.into_iter().partition(needs_value);
        Ok(Self {
            from_arguments,
            from_result: (!tail.is_empty()).then_some(ValueClosure {
                pattern,
                setup,
                tail,
            }),
        })
    }
}

fn parse_list(expr: Expr) -> Result<Vec<Tag>> {
    match expr {
        Expr::Array(array) => {
            array.elems.iter().try_for_each(template::refuse)?;
            Ok(array.elems.into_iter().map(parse_tag).collect())
        }
        Expr::Tuple(_) | Expr::Lit(_) => {
            let message = "`tags` takes a list; put this tag in brackets: `[..]`";
            Err(Error::new_spanned(expr, message))
        }
        many => Ok(vec![Tag::Many(many)]),
    }
}

fn parse_tag(expr: Expr) -> Tag {
    match ungroup_expr(expr) {
        Expr::Range(ExprRange {
            start: None,
            end: Some(many),
            ..
        }) => Tag::Many(ungroup_expr(*many)),
        one => Tag::One(one),
    }
}
