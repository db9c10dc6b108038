//! The arguments that depend on the result, as calls on a `Verdict`.

use proc_macro2::TokenStream;
use syn::spanned::Spanned;

use super::kept::Kept;
use super::{generate, key};
use crate::arguments::OverValue;
use crate::attribute::{Attribute, Key, Role, Target};

/// Statements that tell `__verdict`, and for a key `__effect`, what the value means.
pub(super) fn expand(attribute: &mut Attribute, kept: &mut Kept<'_>) -> TokenStream {
    let mut calls = TokenStream::new();
    if let Some(unless) = &mut attribute.unless {
        kept.in_closure(unless);
        calls.extend(generate!(@unless.span()=> __verdict.unless(#unless);));
    }
    if let Some(ttl) = &mut attribute.ttl_from_value {
        kept.in_closure(ttl);
        calls.extend(generate!(@ttl.span()=> __verdict.ttl(#ttl);));
    }
    if let Some(version) = &mut attribute.row_version {
        kept.in_closure(version);
        calls.extend(generate!(@version.span()=> __verdict.row_version(#version);));
    }
    if let Some(exempt) = &mut attribute.exempt {
        kept.in_closure(exempt);
        calls.extend(generate!(@exempt.span()=> __verdict.exempt(#exempt);));
    }
    if let Some(tags) = &mut attribute.tags.from_result {
        kept.in_tags(tags);
        calls.extend(learn(tags, &key::add_tags(&tags.tail)));
    }
    if let Some(Target {
        cache,
        key: Key::FromResult(key),
    }) = &mut attribute.target
    {
        kept.in_key(key);
        let arguments = key::arguments(cache, &key.tail);
        let call = if attribute.role == Role::Evict {
            generate!(@key.tail.span()=> __effect.evict_at(#arguments);)
        } else {
            generate!(@key.tail.span()=> __effect.put_at(#arguments, __tags);)
        };
        calls.extend(learn(key, &generate!(let __cache = #cache; #call)));
    }
    calls
}

fn learn<T>(closure: &OverValue<T>, tail: &TokenStream) -> TokenStream {
    let OverValue { pattern, setup, .. } = closure;
    generate!(__verdict.learn(|#pattern, __tags| { #(#setup)* #tail });)
}
