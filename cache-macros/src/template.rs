//! Refuses a key or tag that is written like another library's string template.
//!
//! Here `key = "{id}"` is a constant, so every caller would get the first caller's value.

use syn::{Error, Expr, Result};

use crate::arguments::{string_literal, ungroup_expr};
use crate::function::Function;

const MESSAGE: &str = "this string is not a template, and would be the same in every call; \
                       name the variables without quotes, as in `(\"user\", id)`";

/// Like [`refuse`], and also refuses a key that is just the name of an argument in quotes.
pub(crate) fn refuse_as_key(key: &Expr, function: &Function) -> Result<()> {
    if let Some(text) = string_literal(key)
        && function.variables.iter().any(|it| it.name == text.value())
    {
        return Err(Error::new(text.span(), MESSAGE));
    }
    refuse(key)
}

/// Fails if the expression, or any part of a tuple, is a string that looks like a template.
pub(crate) fn refuse(key: &Expr) -> Result<()> {
    match ungroup_expr(key.clone()) {
        Expr::Tuple(tuple) => tuple.elems.iter().try_for_each(refuse),
        other => match string_literal(&other) {
            Some(text) if is_template(&text.value()) => Err(Error::new(text.span(), MESSAGE)),
            _ => Ok(()),
        },
    }
}

/// Whether the text has a placeholder: `format!`'s `{id}`, or Spring's `#id`.
fn is_template(text: &str) -> bool {
    let has_name_after = |mark| {
        let mut rests = text.split(mark).skip(1);
        rests.any(|rest| {
            rest.trim_start()
                .starts_with(|c: char| c.is_alphabetic() || c == '_')
        })
    };
    has_name_after('#') || (has_name_after('{') && text.contains('}'))
}
