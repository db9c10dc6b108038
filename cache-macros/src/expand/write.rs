//! `#[cache_put]` and `#[cache_evict]`, all those of a function at once.

use proc_macro2::{Span, TokenStream};
use quote::format_ident;

use super::kept::Kept;
use super::{Context, conditional, generate, key, manager, not_found, verdict};
use crate::arguments::Each;
use crate::attribute::{Attribute, Key, Role};

pub(super) fn expand(
    context: &Context<'_>,
    writes: Vec<Attribute>,
    body: &TokenStream,
) -> TokenStream {
    let mut kept = Kept::new(context.function);
    let (mut before, mut after) = (TokenStream::new(), TokenStream::new());
    for (index, mut write) in writes.into_iter().enumerate() {
        let effect = format_ident!("__effect{index}", span = Span::mixed_site());
        let plan = plan(context, &write);
        before.extend(generate!(let #effect = #plan;));

        let verdict = verdict::expand(&mut write, &mut kept);
        let conclude = if write.role == Role::Evict {
            generate!(__ending.evict(__effect, __verdict);)
        } else {
            generate!(@context.output_span()=> __cache_core::Kind::put(__kind, __ending, __effect, __verdict);)
        };
        after.extend(generate! {
            if let (::core::option::Option::Some(mut __effect), __not_found) = #effect {
                let mut __verdict = __kind.verdict(__output, __not_found);
                #verdict
                #conclude
            }
        });
    }
    let (clones, rebindings) = (kept.clones, kept.rebindings);
    let (origin, output) = (context.origin(body), &context.output);
    generate! {
        let __future = {
            let mut __writes = __cache_core::Writes::new();
            #before
            #clones
            __writes.around(#origin, move |__output, __ending| {
                #rebindings
                let __kind = __cache_core::Probe::<#output>::of(__output).kind();
                #after
            })
        };
        __future.await.0
    }
}

/// Adds to `__writes` what is known before the body. Gives the effect, unless there is to be none,
/// and the `not_found` error.
fn plan(context: &Context<'_>, write: &Attribute) -> TokenStream {
    let site = context.site(write);
    let kind = (write.role == Role::Put).then(|| context.stored_kind());
    let manager = manager(write);
    let effect = conditional(
        write,
        generate!(__site.effect(#manager, &mut __writes)),
        &generate!(::core::option::Option::None),
    );
    let tags = key::add_tags(&write.tags.from_arguments);
    let aim = aim(context, write);
    let mut aim = generate!(let mut __tags = __cache_core::Tags::new(); #tags #aim);
    if let Some(Each { item, list }) = &write.each {
        aim = generate!(for #item in (#list).iter() { #aim });
    }
    let not_found = write.not_found.as_ref().map_or_else(
        || generate!(::core::option::Option::None),
        |error| {
            let not_found = not_found::expand(context.function, error);
            generate!(::core::option::Option::Some(#not_found.build()))
        },
    );
    generate!({
        #site
        #kind
        let mut __planned = #effect;
        if let ::core::option::Option::Some(__effect) = &mut __planned {
            #aim
        }
        let __not_found = #not_found;
        (__planned, __not_found)
    })
}

fn aim(context: &Context<'_>, write: &Attribute) -> TokenStream {
    let target = write.target.as_ref();
    let key = target.and_then(|target| match &target.key {
        Key::Implicit => Some(key::arguments(
            &target.cache,
            &key::implicit(context.function),
        )),
        Key::FromArguments(key) => Some(key::arguments(&target.cache, key)),
        Key::FromResult(_) | Key::All => None,
    });
    if write.role == Role::Put {
        return key.map_or_else(
            || generate!(__writes.put_unkeyed(__effect, &__tags);),
            |key| generate!(__writes.put(__effect, #key, &mut __tags);),
        );
    }
    let before = write.before.then(|| generate!(__effect.before();));
    let soft = write.soft.then(|| generate!(__effect.soft();));
    let hold_off = write.hold_off.iter();
    let key = key.map(|key| generate!(__writes.evict_key(__effect, #key);));
    let all = target.is_some_and(|target| matches!(target.key, Key::All));
    let all = all.then(|| generate!(__writes.evict_all(__effect);));
    generate!(#before #soft #(__effect.hold_off(#hold_off);)* #key #all __writes.evict_tags(__effect, &__tags);)
}
