//! Parses, checks and expands the cache attributes of one function. The first of them that the
//! compiler invokes does this for all.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::spanned::Spanned;
use syn::{Error, Meta, Result};

use crate::attribute::{AttributeKind, CacheAttribute};
use crate::function::{Function, RawFunction};
use crate::{cfg, expand};

/// Replaces the arguments of an attribute that an earlier one has expanded. The attribute itself
/// stays, so that its path is still resolved and its import still counts as used.
const EXPANDED: &str = "__expanded";

/// An attribute's kind, span and unparsed arguments.
type RawAttribute = (AttributeKind, Span, TokenStream);

pub(crate) fn expand(
    kind: AttributeKind,
    arguments: TokenStream,
    tokens: TokenStream,
) -> TokenStream {
    if arguments.to_string() == EXPANDED {
        return tokens;
    }
    let Ok(mut item) = syn::parse2::<RawFunction>(tokens.clone()) else {
        let message = format!("`#[{}]` goes on a function with a body", kind.name());
        let error = Error::new(Span::call_site(), message).into_compile_error();
        return quote!(#error #tokens);
    };
    let mut attributes = vec![(kind, Span::call_site(), arguments)];
    attributes.extend(item.attributes.iter_mut().filter_map(take_cache_attribute));
    let mut expanded = TokenStream::new();
    for mut item in cfg::variants(item) {
        match body(&item, attributes.clone()) {
            Ok(body) => item.body = body,
            // The function stays callable, so that one mistake gives one error.
            Err(error) => {
                let (error, body) = (error.into_compile_error(), item.body);
                item.body = quote!(#error #body);
            }
        }
        item.to_tokens(&mut expanded);
    }
    expanded
}

/// If this is a cache attribute that is not expanded yet, takes its arguments and marks it.
fn take_cache_attribute(attribute: &mut syn::Attribute) -> Option<RawAttribute> {
    let path = attribute.path().clone();
    let name = &path.segments.last()?.ident;
    let kind = AttributeKind::ALL
        .into_iter()
        .find(|kind| name == kind.name())?;
    let arguments = match &attribute.meta {
        Meta::List(list) if list.tokens.to_string() != EXPANDED => list.tokens.clone(),
        _ => return None,
    };
    let marker = syn::Ident::new(EXPANDED, Span::call_site());
    attribute.meta = syn::parse_quote!(#path(#marker));
    Some((kind, path.span(), arguments))
}

/// The function's new body, or the errors of all its attributes.
fn body(item: &RawFunction, attributes: Vec<RawAttribute>) -> Result<TokenStream> {
    let function = Function::new(item)?;
    let (mut read, mut writes, mut errors) = (None, Vec::new(), Vec::new());
    for (kind, span, arguments) in attributes {
        let checked = CacheAttribute::parse(kind, span, arguments)
            .and_then(|attribute| attribute.check(&function).map(|()| attribute));
        match checked {
            Err(error) => errors.push(error),
            Ok(write) if kind != AttributeKind::Cacheable => writes.push(write),
            Ok(first) if read.is_none() => read = Some(first),
            Ok(second) => {
                let message = "a function reads from one cache; remove this `#[cacheable]`";
                errors.push(Error::new(second.span, message));
            }
        }
    }
    let mut errors = errors.into_iter();
    match errors.next() {
        None => Ok(expand::body(&function, read, writes)),
        Some(mut first) => {
            first.extend(errors);
            Err(first)
        }
    }
}
