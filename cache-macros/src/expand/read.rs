//! `#[cacheable]`.

use proc_macro2::TokenStream;

use super::context::{Context, manager, note_traits, option};
use super::describe::Rules;
use super::kept::Kept;
use super::{background, describe, key, not_found};
use crate::attribute::{CacheAttribute, Key};
use crate::generate::generate;

pub(super) fn expand(
    context: &Context<'_>,
    mut read: CacheAttribute,
    body: &TokenStream,
) -> TokenStream {
    let (site, kind) = (context.site(&read), context.stored_kind());
    let Rules { borrowed, owned } = describe::rules(context.function, &read, &generate!(rules));
    let not_found = read
        .not_found
        .as_ref()
        .map(|error| not_found::expand(context.function, error));
    let lookup = lookup(context, &read, &borrowed, not_found.as_ref());
    let (is_cached, traits) = (
        context.is_cached(&read),
        note_traits(&generate!(__kind.value_traits())),
    );
    let miss = match is_cached {
        Some(is_cached) => generate!({
            let __is_cached = #is_cached;
            if __is_cached { #lookup } else { __cache_core::Miss::BYPASS }
        }),
        None => lookup,
    };
    let not_found =
        not_found.map_or_else(|| generate!(()), |it| generate!(__miss.not_found(|| #it)));
    let mut kept = Kept::new(context.function);
    let describe = describe::expand(&mut read, &mut kept);
    let (clones, rebindings) = (kept.clones, kept.rebindings);
    let (body, describe) = (
        context.block(body),
        generate!(move |__result| { #rebindings #describe }),
    );
    let load = if let Some(flag) = &read.background {
        background::expand(
            context.function,
            flag,
            &generate!(#clones __task.run(#body, #describe).await),
        )
    } else {
        generate!(@context.output_span()=> #clones __cache_core::ReturnKind::load(__kind, __cache_core::PendingRead::new(__miss), __not_found, __rules, #body, #describe))
    };
    let arguments = context.bind_arguments();
    context.await_future(&generate! {
        #arguments
        #site
        #kind
        let __miss = #miss;
        #traits
        let __not_found = #not_found;
        let __rules = #owned;
        #load
    })
}

/// Gives a `Miss`, or returns the output of a hit.
fn lookup(
    context: &Context<'_>,
    read: &CacheAttribute,
    rules: &TokenStream,
    not_found: Option<&TokenStream>,
) -> TokenStream {
    let mut implicit = None;
    let key = read.target.as_ref().map(|target| {
        if let Key::FromArguments(key) = &target.key {
            key::shown_arguments(&target.cache, key, &context.scalars)
        } else {
            // The type of a closure names the function, its impl and its instantiation.
            implicit = Some(generate!(::core::any::type_name_of_val(&|| ())));
            key::shown_arguments(
                &target.cache,
                &key::implicit(context.function),
                &context.scalars,
            )
        }
    });
    let (place, implicit, has_not_found) =
        (context.output_span(), option(implicit), not_found.is_some());
    let not_found = not_found.map_or_else(
        || generate!(()),
        |it| generate!(__cache_core::LazyNotFound(|| #it)),
    );
    let terms = generate!(@place=> __cache_core::ReturnKind::read(__kind, &mut __tags, #rules, #has_not_found));
    let hit = generate!(@place=> __cache_core::Hit { kind: __kind, not_found: #not_found, output: ::core::option::Option::None });
    let lent_hit = generate!(@place=> __cache_core::ReturnKind::on_hit(__kind, &mut __hit));
    let (manager, tags) = (manager(read), key::add_tags(&read.tags.from_arguments));
    generate!({
        let mut __tags = __cache_core::Tags::new();
        #tags
        let mut __hit = #hit;
        let __miss = __site.read(#manager, #key, #implicit, &mut #terms, #lent_hit);
        if let ::core::option::Option::Some(__output) = __hit.output {
            return __output;
        }
        __miss
    })
}
