//! Which variables a piece of syntax binds or mentions.

use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Expr, Ident, Pat, PatIdent};

/// Collects the variables that patterns bind, in order.
#[derive(Default)]
pub(crate) struct BoundVariables(pub(crate) Vec<Ident>);

impl Visit<'_> for BoundVariables {
    fn visit_pat_ident(&mut self, pattern: &PatIdent) {
        self.0.push(pattern.ident.clone());
        visit::visit_pat_ident(self, pattern);
    }
}

pub(crate) fn bound_by(pattern: &Pat) -> Vec<Ident> {
    let mut bound = BoundVariables::default();
    bound.visit_pat(pattern);
    bound.0
}

/// Whether the tokens may use this variable, also as `{name}` in a format string.
pub(crate) fn mentions(tokens: TokenStream, name: &Ident) -> bool {
    let mut after_dot = false;
    let mut in_range = false;
    tokens.into_iter().any(|token| {
        let is_member = after_dot && !in_range;
        let is_dot = matches!(&token, TokenTree::Punct(punct) if punct.as_char() == '.');
        (in_range, after_dot) = (after_dot && is_dot, is_dot);
        match token {
            TokenTree::Ident(ident) => ident == *name && !is_member,
            TokenTree::Group(group) => mentions(group.stream(), name),
            TokenTree::Literal(literal) => {
                let text = literal.to_string();
                text.contains(&format!("{{{name}}}")) || text.contains(&format!("{{{name}:"))
            }
            TokenTree::Punct(_) => false,
        }
    })
}

/// The variable at the root of a place such as `draft` or `draft.owner.id`.
pub(crate) fn root_of(place: &Expr) -> Option<&Ident> {
    match place {
        Expr::Path(path) if path.qself.is_none() => path.path.get_ident(),
        Expr::Field(field) => root_of(&field.base),
        Expr::Group(group) => root_of(&group.expr),
        _ => None,
    }
}
