//! `#[cache_put]` and `#[cache_evict]`, all those of a function at once.

use proc_macro2::{Span, TokenStream};
use quote::format_ident;

use super::context::{Context, conditional, manager, note_traits, option};
use super::kept::Kept;
use super::{describe, key, not_found};
use crate::arguments::ForEach;
use crate::attribute::{AttributeKind, CacheAttribute, Key};
use crate::connection::may_be_transaction;
use crate::generate::generate;

pub(super) fn expand(
    context: &Context<'_>,
    writes: Vec<CacheAttribute>,
    body: &TokenStream,
    is_inside_read: bool,
) -> TokenStream {
    let mut kept = Kept::new(context.function);
    let (mut before, mut after) = (TokenStream::new(), TokenStream::new());
    for (index, mut write) in writes.into_iter().enumerate() {
        let mutation = format_ident!("__mutation{index}", span = Span::mixed_site());
        let plan = plan(context, &write);
        before.extend(generate!(let #mutation = #plan;));

        let describe = describe::expand(&mut write, &mut kept);
        let conclude = if write.kind == AttributeKind::Evict {
            generate!(__after.evict(__mutation, &__result);)
        } else {
            generate!(@context.output_span()=> __cache_core::ReturnKind::put(__kind, __after, __mutation, &__result);)
        };
        after.extend(generate! {
            if let (::core::option::Option::Some(mut __mutation), __not_found) = #mutation {
                let mut __result = __kind.body_result(__output, &__not_found);
                #describe
                #conclude
            }
        });
    }
    let (clones, rebindings) = (kept.clones, kept.rebindings);
    let (body, output) = (context.block(body), &context.output);
    // A macro cannot see through an alias such as `BoxFuture`.
    let refuse_future = (!context.function.is_async()).then(|| {
        generate!(@context.output_span()=> __cache_core::refuse_future(__cache_core::Has::of(__output).laziness());)
    });
    let arguments = (!is_inside_read).then(|| context.bind_arguments());
    context.await_future(&generate! {
        #arguments
        let mut __writes = __cache_core::Writes::new();
        #before
        #clones
        __writes.around(#body, move |__output, __after| {
            #rebindings
            let __kind = __cache_core::Probe::<#output>::of(__output).kind();
            #refuse_future
            #after
        })
    })
}

/// Adds to `__writes` what is known before the body. Gives the mutation, unless there is to be none,
/// and the `not_found` error.
fn plan(context: &Context<'_>, write: &CacheAttribute) -> TokenStream {
    let site = context.site(write);
    let kind = (write.kind == AttributeKind::Put).then(|| {
        let (kind, traits) = (
            context.stored_kind(),
            note_traits(&generate!(__kind.value_traits())),
        );
        generate!(#kind #traits)
    });
    let manager = manager(write);
    let mutation = conditional(
        write,
        generate!(__site.mutation(#manager, &mut __writes)),
        &generate!(::core::option::Option::None),
    );
    let tags = key::add_tags(&write.tags.from_arguments);
    let targets = targets(context, write);
    let mut targets = generate!(let mut __tags = __cache_core::Tags::new(); #tags #targets);
    if let Some(ForEach { item, list }) = &write.each {
        targets = generate!(for #item in (#list).iter() { #targets });
    }
    let is_implicit = matches!(&write.target, Some(it) if matches!(it.key, Key::Implicit));
    if let Some(parts) = key::count_parts(context.function, write).filter(|_| is_implicit) {
        let types = key::type_names(context.function, write).unwrap_or_default();
        targets.extend(generate!(__writes.clear_unless_read_with(__mutation, #parts, #types);));
    }
    if !write.autocommit {
        let note = generate!(__site.note_connection(&mut __writes, __mutation););
        if may_be_transaction(context.function) {
            targets = generate!(#note #targets);
        } else if let Some(arguments) = context.arguments(write) {
            targets = generate!(if __site.writes_in_transaction(#arguments) { #note } #targets);
        }
    }
    let not_found = write.not_found.as_ref();
    let not_found = not_found.map(|error| option(Some(not_found::expand(context.function, error))));
    let not_found = not_found.unwrap_or_else(|| generate!(()));
    generate!({
        #site
        #kind
        let mut __planned = #mutation;
        if let ::core::option::Option::Some(__mutation) = &mut __planned {
            #targets
        }
        let __not_found = #not_found;
        (__planned, __not_found)
    })
}

/// Statements that tell `__writes` which keys and tags `__mutation` is for.
fn targets(context: &Context<'_>, write: &CacheAttribute) -> TokenStream {
    let target = write.target.as_ref();
    // The item of a `for` may have the name of an argument.
    let scalars = if write.each.is_some() {
        &[]
    } else {
        &*context.scalars
    };
    let arguments = |cache, key: &_| match write.kind {
        AttributeKind::Put => key::shown_arguments(cache, key, scalars),
        _ => key::arguments(cache, key),
    };
    let key = target.and_then(|target| match &target.key {
        Key::Implicit => Some(arguments(&target.cache, &key::implicit(context.function))),
        Key::FromArguments(key) => Some(arguments(&target.cache, key)),
        Key::FromResult(_) | Key::All => None,
    });
    if write.kind == AttributeKind::Put {
        return key.map_or_else(
            || generate!(__writes.put_unkeyed(__mutation, &__tags);),
            |key| generate!(__writes.put(__mutation, #key, &mut __tags);),
        );
    }
    let before = write.before.then(|| generate!(__mutation.before();));
    let soft = write.soft.then(|| generate!(__mutation.soft();));
    let hold_off = write.hold_off.iter();
    let key = key.map(|key| generate!(__writes.evict_key(__mutation, #key);));
    let all = target.is_some_and(|target| matches!(target.key, Key::All));
    let all = all.then(|| generate!(__writes.evict_all(__mutation);));
    generate!(#before #soft #(__mutation.hold_off(#hold_off);)* #key #all __writes.evict_tags(__mutation, &__tags);)
}
