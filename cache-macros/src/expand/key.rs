//! Keys and tags as expressions that borrow what they name.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{Expr, ExprCall, FnArg, Ident, Index, Type};

use crate::arguments::{ValueClosure, ungroup_expr};
use crate::attribute::{CacheAttribute, Key};
use crate::function::{Function, argument_of, ungroup_type};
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

/// The three arguments `__cache, &key, show`, for a call that takes or stores an entry. The variables
/// in `scalars` can hide no field, so they are not shown.
pub(super) fn shown_arguments(cache: &Expr, key: &Expr, scalars: &[&Ident]) -> TokenStream {
    let (arguments, show) = (
        arguments(cache, key),
        show(key, &generate!((*__key)), scalars),
    );
    if show.is_empty() {
        generate!(#arguments, __cache_core::show_nothing)
    } else {
        generate!(#arguments, |__key, __fields| { #show })
    }
}

/// Statements that show `__fields` each part of `key`, which is borrowed at `place`.
fn show(key: &Expr, place: &TokenStream, scalars: &[&Ident]) -> TokenStream {
    match ungroup_expr(key.clone()) {
        Expr::Tuple(tuple) => {
            let parts = tuple
                .elems
                .iter()
                .zip((0..tuple.elems.len()).map(Index::from));
            parts
                .map(|(part, at)| show(part, &generate!(#place.#at), scalars))
                .collect()
        }
        Expr::Reference(reference) => show(&reference.expr, place, scalars),
        Expr::Call(call) if is_secret(&call) && !is_variant(&call) => {
            show(&call.args[0], &generate!(#place.0), scalars)
        }
        Expr::Lit(_) => TokenStream::new(),
        Expr::Path(it) if scalars.iter().any(|name| it.path.is_ident(*name)) => TokenStream::new(),
        _ => show_part(&generate!(&#place)),
    }
}

/// A statement that shows `__fields` the part that `reference` borrows.
pub(crate) fn show_part(reference: &TokenStream) -> TokenStream {
    generate!({
        let __part = &#reference;
        let __has = __cache_core::Has::of(__part);
        let __type = ::core::any::type_name_of_val(__part);
        __fields.add(__type, __has.as_serialize(__part), __has.as_debug(__part), &|| __has.hash_of(__part));
    })
}

/// How many parts the attribute's key has in its text, where that can be told. A list or a tuple that
/// is the whole key is written as its elements.
pub(super) fn count_parts(function: &Function, attribute: &CacheAttribute) -> Option<usize> {
    let mut key = match &attribute.target.as_ref()?.key {
        Key::Implicit => implicit(function),
        Key::FromArguments(key) => key.clone(),
        Key::FromResult(_) | Key::All => return None,
    };
    loop {
        key = match ungroup_expr(key) {
            Expr::Reference(reference) => *reference.expr,
            Expr::Tuple(tuple) if tuple.elems.len() == 1 => tuple.elems[0].clone(),
            Expr::Tuple(tuple) => return Some(tuple.elems.len()),
            Expr::Array(array) => return Some(array.elems.len()),
            part => {
                let variable = variables::root_of(&part).filter(|_| matches!(part, Expr::Path(_)));
                let is_list = |ty: Type| {
                    matches!(ty, Type::Tuple(_) | Type::Slice(_) | Type::Array(_))
                        || argument_of("Vec", &ty).is_some()
                };
                let ty = variable.and_then(|name| argument_type(function, name));
                return (!ty.is_some_and(is_list)).then_some(1);
            }
        };
    }
}

/// The last name in the type of each part of the key, as `User` is in `&Arc<db::User>`. `None` unless
/// each part is an argument.
pub(super) fn type_names(function: &Function, attribute: &CacheAttribute) -> Option<String> {
    let key = match &attribute.target.as_ref()?.key {
        Key::Implicit => implicit(function),
        Key::FromArguments(key) => key.clone(),
        Key::FromResult(_) | Key::All => return None,
    };
    let parts = match ungroup_expr(key) {
        Expr::Tuple(tuple) => tuple.elems.into_iter().map(ungroup_expr).collect(),
        part => vec![part],
    };
    let name = |part: &Expr| {
        let variable = variables::root_of(part).filter(|_| matches!(part, Expr::Path(_)))?;
        let ty = argument_type(function, variable)?
            .to_token_stream()
            .to_string();
        let mut words = ty.rsplit(|it: char| !it.is_alphanumeric() && it != '_');
        words.find(|it| !it.is_empty()).map(str::to_owned)
    };
    let names: Option<Vec<_>> = parts.iter().map(name).collect();
    Some(names?.join(","))
}

/// The names in an implicit key, if two arguments could change places and leave its text as it was.
/// Integers, text and `bool`s are written differently. Any other type may be written as any of them.
pub(super) fn swappable_names(function: &Function, attribute: &CacheAttribute) -> String {
    let names: Vec<_> = function.variables.iter().map(|it| &it.name).collect();
    let kinds: Vec<_> = names.iter().map(|name| scalar(function, name)).collect();
    let is_unique =
        |kind: &Option<_>| kind.is_some() && kinds.iter().filter(|it| *it == kind).count() == 1;
    let is_implicit = matches!(&attribute.target, Some(it) if matches!(it.key, Key::Implicit));
    if !is_implicit || names.len() < 2 || kinds.iter().all(is_unique) {
        return String::new();
    }
    let names: Vec<_> = names.iter().map(ToString::to_string).collect();
    format!("({})", names.join(","))
}

/// How an argument of a built-in type is written in a key.
#[derive(PartialEq)]
pub(super) enum Scalar {
    Integer,
    Text,
    Bool,
}

pub(super) fn scalar(function: &Function, name: &Ident) -> Option<Scalar> {
    let ty = argument_type(function, name)?.to_token_stream().to_string();
    match (ty.as_str(), ty.strip_prefix(['u', 'i'])) {
        ("str" | "String", _) => Some(Scalar::Text),
        ("bool", _) => Some(Scalar::Bool),
        (_, Some("8" | "16" | "32" | "64" | "128" | "size")) => Some(Scalar::Integer),
        _ => None,
    }
}

/// The type of the argument `name` behind any references, unless a pattern takes that argument apart.
fn argument_type(function: &Function, name: &Ident) -> Option<Type> {
    let mut inputs = function.signature.inputs.iter();
    let mut ty = inputs.find_map(|input| match input {
        FnArg::Typed(it) if matches!(&*it.pat, syn::Pat::Ident(it) if it.ident == *name) => {
            Some(ungroup_type((*it.ty).clone()))
        }
        _ => None,
    })?;
    while let Type::Reference(reference) = ty {
        ty = ungroup_type(*reference.elem);
    }
    Some(ty)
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

/// Whether it is some enum's `Kind::Secret(..)`, which has no field `0` to look at.
fn is_variant(call: &ExprCall) -> bool {
    let Expr::Path(callee) = &*call.func else {
        return false;
    };
    let parent = callee.path.segments.iter().rev().nth(1);
    parent.is_some_and(|it| it.ident.to_string().starts_with(char::is_uppercase))
}
