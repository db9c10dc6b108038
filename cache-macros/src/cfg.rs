//! Parameters under `#[cfg]`. The compiler removes those only after an attribute has expanded.

use proc_macro2::{TokenStream, TokenTree};
use quote::quote;
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::{Attribute, FnArg, Meta, Token, parse_quote};

use crate::function::RawFunction;

/// A copy of `function` for each way that the conditions on its parameters can turn out. Each has
/// just the parameters that are compiled in, and is itself compiled only in that case.
pub(crate) fn variants(mut function: RawFunction) -> Vec<RawFunction> {
    let mut inputs = function.signature.inputs.iter_mut();
    let Some(first) = inputs.find_map(|input| attributes(input).iter().find_map(condition)) else {
        return vec![function];
    };
    let is_first =
        |it: &Attribute| condition(it).is_some_and(|it| it.to_string() == first.to_string());

    let mut without = function.clone();
    let inputs = without.signature.inputs.into_iter();
    let kept = inputs
        .filter_map(|mut input| (!attributes(&mut input).iter().any(is_first)).then_some(input));
    without.signature.inputs = kept.collect();
    without
        .attributes
        .insert(0, parse_quote!(#[cfg(not(#first))]));

    for input in &mut function.signature.inputs {
        attributes(input).retain(|it| !is_first(it));
    }
    function.attributes.insert(0, parse_quote!(#[cfg(#first)]));
    [function, without].into_iter().flat_map(variants).collect()
}

fn attributes(input: &mut FnArg) -> &mut Vec<Attribute> {
    match input {
        FnArg::Receiver(receiver) => &mut receiver.attrs,
        FnArg::Typed(input) => &mut input.attrs,
    }
}

/// When a parameter with this attribute is compiled in. `None` if it always is.
fn condition(attribute: &Attribute) -> Option<TokenStream> {
    condition_of(&attribute.meta)
}

fn condition_of(meta: &Meta) -> Option<TokenStream> {
    match meta {
        Meta::List(list) if list.path.is_ident("cfg") => Some(list.tokens.clone()),
        Meta::List(list) if list.path.is_ident("cfg_attr") => {
            // The predicate may be `true` or `false`, which is no `Meta`.
            let mut tokens = list.tokens.clone().into_iter();
            let is_comma = |it: &_| matches!(it, TokenTree::Punct(it) if it.as_char() == ',');
            let predicate: TokenStream = tokens.by_ref().take_while(|it| !is_comma(it)).collect();
            let inner = Punctuated::<Meta, Token![,]>::parse_terminated.parse2(tokens.collect());
            let inner: Vec<_> = inner.ok()?.iter().filter_map(condition_of).collect();
            (!inner.is_empty()).then(|| quote!(any(not(#predicate), all(#(#inner),*))))
        }
        _ => None,
    }
}
