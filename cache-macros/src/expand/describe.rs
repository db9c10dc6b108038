//! The arguments that depend on the result, as calls on a `BodyResult`.

use proc_macro2::TokenStream;
use syn::spanned::Spanned;

use super::kept::Kept;
use super::key;
use crate::arguments::ValueClosure;
use crate::attribute::{AttributeKind, CacheAttribute, Key, Target};
use crate::generate::generate;

/// Statements that tell `__result`, and for a key `__mutation`, what the value means.
pub(super) fn expand(attribute: &mut CacheAttribute, kept: &mut Kept<'_>) -> TokenStream {
    let mut calls = TokenStream::new();
    if let Some(unless) = &mut attribute.unless {
        kept.in_closure(unless);
        calls.extend(generate!(@unless.span()=> __result.unless(#unless);));
    }
    if let Some(ttl) = &mut attribute.ttl_from_value {
        kept.in_closure(ttl);
        calls.extend(generate!(@ttl.span()=> __result.ttl(#ttl);));
    }
    if let Some(version) = &mut attribute.row_version {
        kept.in_closure(version);
        calls.extend(generate!(@version.span()=> __result.row_version(#version);));
    }
    if let Some(exempt) = &mut attribute.exempt {
        kept.in_closure(exempt);
        calls.extend(generate!(@exempt.span()=> __result.exempt(#exempt);));
    }
    if let Some(tags) = &mut attribute.tags.from_result {
        kept.in_tags(tags);
        calls.extend(inspect(tags, &key::add_tags(&tags.tail)));
    }
    if let Some(Target {
        cache,
        key: Key::FromResult(key),
    }) = &mut attribute.target
    {
        kept.in_key(key);
        let arguments = key::arguments(cache, &key.tail);
        let call = if attribute.kind == AttributeKind::Evict {
            generate!(@key.tail.span()=> __mutation.evict_at(#arguments);)
        } else {
            generate!(@key.tail.span()=> __mutation.put_at(#arguments, __tags);)
        };
        calls.extend(inspect(key, &generate!(let __cache = #cache; #call)));
    }
    calls
}

fn inspect<T>(closure: &ValueClosure<T>, tail: &TokenStream) -> TokenStream {
    let ValueClosure { pattern, setup, .. } = closure;
    generate!(__result.inspect(|#pattern, __tags| { #(#setup)* #tail });)
}
