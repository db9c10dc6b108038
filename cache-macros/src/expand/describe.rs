//! The arguments that depend on the result, as calls on a `BodyResult`.

use proc_macro2::TokenStream;
use syn::Expr;
use syn::spanned::Spanned;

use super::context::option;
use super::kept::Kept;
use super::key;
use crate::arguments::ValueClosure;
use crate::attribute::{AttributeKind, CacheAttribute, Key, Target};
use crate::function::Function;
use crate::generate::generate;
use crate::tags::Tag;

/// Statements that tell `__result`, and for a key `__mutation`, what the value means.
pub(super) fn expand(attribute: &mut CacheAttribute, kept: &mut Kept<'_>) -> TokenStream {
    let mut calls = TokenStream::new();
    if let Some(unless) = &mut attribute.unless {
        kept.in_closure(unless);
        calls.extend(generate!(@unless.span()=> __result.unless(#unless);));
    }
    calls.extend(tags_and_ttl(
        &mut attribute.tags.from_result,
        &mut attribute.ttl_from_value,
        kept,
    ));
    if let Some(version) = &mut attribute.row_version {
        kept.in_closure(version);
        calls.extend(generate!(@version.span()=> __result.row_version(#version);));
    }
    if let Some(exempt) = &mut attribute.exempt {
        kept.in_closure(exempt);
        calls.extend(generate!(@exempt.span()=> __result.exempt(#exempt);));
    }
    if let Some(Target {
        cache,
        key: Key::FromResult(key),
    }) = &mut attribute.target
    {
        kept.in_key(key);
        let call = if attribute.kind == AttributeKind::Evict {
            let arguments = key::arguments(cache, &key.tail);
            generate!(@key.tail.span()=> __mutation.evict_at(#arguments);)
        } else {
            let arguments = key::shown_arguments(cache, &key.tail, &[]);
            generate!(@key.tail.span()=> __mutation.put_at(#arguments, __tags);)
        };
        calls.extend(inspect(key, &generate!(let __cache = #cache; #call)));
    }
    calls
}

/// A reader's *rules*: the closures that give tags and a TTL, which it also applies to the entries
/// that it finds. They come as expressions of erased closures.
pub(super) struct Rules {
    /// An `Option` of a reference to one that borrows the arguments, for the look at L1.
    pub(super) borrowed: TokenStream,
    /// One that has clones of them, for the rest of the read.
    pub(super) owned: TokenStream,
}

/// `erase` is the method of `__kind` that erases them.
pub(super) fn rules(function: &Function, read: &CacheAttribute, erase: &TokenStream) -> Rules {
    let (mut tags, mut ttl) = (read.tags.from_result.clone(), read.ttl_from_value.clone());
    let mut kept = Kept::new(function);
    let calls = tags_and_ttl(&mut tags, &mut ttl, &mut kept);
    if calls.is_empty() {
        return Rules {
            borrowed: option(None),
            owned: generate!(__cache_core::no_rules),
        };
    }
    let (fresh_clones, clones, rebindings) = (kept.fresh_clones(), kept.clones, kept.rebindings);
    Rules {
        borrowed: option(Some(
            generate!(&__kind.#erase(|__result| { #clones #rebindings #calls })),
        )),
        owned: generate!({ #clones __kind.#erase(move |__result| { #fresh_clones #rebindings #calls }) }),
    }
}

fn tags_and_ttl(
    tags: &mut Option<ValueClosure<Vec<Tag>>>,
    ttl: &mut Option<Expr>,
    kept: &mut Kept<'_>,
) -> TokenStream {
    let mut calls = TokenStream::new();
    if let Some(ttl) = ttl {
        kept.in_closure(ttl);
        calls.extend(generate!(@ttl.span()=> __result.ttl(#ttl);));
    }
    if let Some(tags) = tags {
        kept.in_tags(tags);
        calls.extend(inspect(tags, &key::add_tags(&tags.tail)));
    }
    calls
}

fn inspect<T>(closure: &ValueClosure<T>, tail: &TokenStream) -> TokenStream {
    let ValueClosure { pattern, setup, .. } = closure;
    generate!(__result.inspect(|#pattern, __tags| { #(#setup)* #tail });)
}
