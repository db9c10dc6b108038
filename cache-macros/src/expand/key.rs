//! Keys and tags as expressions that borrow what they name.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{Expr, ExprCall};

use crate::arguments::{ValueClosure, ungroup_expr};
use crate::attribute::{CacheAttribute, Key};
use crate::function::Function;
use crate::generate::generate;
use crate::tags::Tag;
use crate::variables;

/// Who tells the user about a part of the wrong type.
#[derive(Clone, Copy)]
enum Check {
    /// Each part is checked where it stands: it only has to be serializable.
    EachPart,
    /// The constant may be a declaration, which has to see the parts' own types.
    ByCache,
}

/// The two arguments `__cache, &key`.
pub(super) fn arguments(cache: &Expr, key: &Expr) -> TokenStream {
    let check = match cache {
        Expr::Lit(_) => Check::EachPart,
        _ => Check::ByCache,
    };
    let parts = borrow(key, check);
    match (check, ungroup_expr(key.clone())) {
        (Check::EachPart, _) | (_, Expr::Tuple(_)) => generate!(@key.span()=> __cache, &#parts),
        (Check::ByCache, _) => generate!(@key.span()=> __cache, #parts),
    }
}

/// Whether the closures that take tags or a TTL from the value name an argument that is not a whole
/// part of the key. Two calls may then want different things of one entry.
pub(super) fn leaves_out_argument_of_rules(function: &Function, read: &CacheAttribute) -> bool {
    let Some(Key::FromArguments(key)) = read.target.as_ref().map(|it| &it.key) else {
        return false;
    };
    let parts = match ungroup_expr(key.clone()) {
        Expr::Tuple(tuple) => tuple.elems.into_iter().map(ungroup_expr).collect(),
        part => vec![part],
    };
    let mut rules = read.ttl_from_value.to_token_stream();
    if let Some(ValueClosure { setup, tail, .. }) = &read.tags.from_result {
        let tags = tail.iter().map(|(Tag::One(tag) | Tag::Many(tag))| tag);
        rules.extend(generate!(#(#setup)* #(#tags),*));
    }
    let is_part = |name| {
        parts
            .iter()
            .any(|it| matches!(it, Expr::Path(it) if it.path.is_ident(name)))
    };
    let mut names = function.variables.iter().map(|it| &it.name);
    names.any(|name| !is_part(name) && variables::mentions(rules.clone(), name))
}

/// The key of a function that states none, as its author would have written it.
pub(super) fn implicit(function: &Function) -> Expr {
    let names = function.variables.iter().map(|variable| &variable.name);
    let place = function.signature.paren_token.span.join();
    syn::parse_quote_spanned!(place=> (#(#names),*))
}

/// Statements that add `tags` to `__tags`.
pub(crate) fn add_tags(tags: &[Tag]) -> TokenStream {
    let add = |tag: &Tag| match tag {
        Tag::One(tag) => {
            let parts = borrow(tag, Check::EachPart);
            generate!(__tags.add(&#parts);)
        }
        Tag::Many(place) if variables::root_of(place).is_some() => {
            generate!(@place.span()=> __tags.add_all(#place.iter());)
        }
        Tag::Many(many) => generate!(@many.span()=> __tags.add_all(#many);),
    };
    tags.iter().map(add).collect()
}

fn borrow(expr: &Expr, check: Check) -> TokenStream {
    match (ungroup_expr(expr.clone()), check) {
        (Expr::Tuple(tuple), _) => {
            let parts = tuple.elems.iter().map(|part| borrow(part, check));
            generate!(@tuple.span()=> (#(#parts,)*))
        }
        (Expr::Reference(reference), _) => borrow(&reference.expr, check),
        (Expr::Call(call), _) if is_secret(&call) => {
            let (secret, part) = (&call.func, borrow(&call.args[0], check));
            generate!(@call.span()=> &#secret(#part))
        }
        (part, Check::EachPart) => generate!(@part.span()=> __cache_core::part(&(#part))),
        (part, Check::ByCache) => generate!(@part.span()=> &(#part)),
    }
}

fn is_secret(call: &ExprCall) -> bool {
    let Expr::Path(callee) = &*call.func else {
        return false;
    };
    let name = callee.path.segments.last();
    call.args.len() == 1 && name.is_some_and(|name| name.ident == "Secret")
}
