//! Refuses a string that is written like another library's template.
//!
//! As the constant that it is, `key = "{id}"` would give every caller the first one's value.

use syn::{Error, Expr, ExprLit, Lit, Result};

use crate::arguments::ungrouped;
use crate::function::Function;

const MESSAGE: &str = "this string is not a template, and would be the same in every call; \
                       name the variables without quotes, as in `(\"user\", id)`";

/// A whole key is also suspect if it is just the name of an argument.
pub(crate) fn refuse_as_key(key: &Expr, function: &Function) -> Result<()> {
    if let Expr::Lit(ExprLit {
        lit: Lit::Str(text),
        ..
    }) = key
        && function.variables.iter().any(|it| it.name == text.value())
    {
        return Err(Error::new(text.span(), MESSAGE));
    }
    refuse(key)
}

pub(crate) fn refuse(key: &Expr) -> Result<()> {
    match ungrouped(key.clone()) {
        Expr::Tuple(tuple) => tuple.elems.iter().try_for_each(refuse),
        Expr::Lit(ExprLit {
            lit: Lit::Str(text),
            ..
        }) if is_template(&text.value()) => Err(Error::new(text.span(), MESSAGE)),
        _ => Ok(()),
    }
}

/// `format!`'s `{id}`, or Spring's `#id`.
fn is_template(text: &str) -> bool {
    let opens = |mark| {
        let mut rests = text.split(mark).skip(1);
        rests.any(|rest| {
            rest.trim_start()
                .starts_with(|c: char| c.is_alphabetic() || c == '_')
        })
    };
    opens('#') || (opens('{') && text.contains('}'))
}
