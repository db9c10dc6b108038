//! `#[cacheable]`.

use proc_macro2::TokenStream;

use super::context::{Context, conditional, manager, option};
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
    let lookup = conditional(
        &read,
        lookup(context, &read, &borrowed),
        &generate!(__cache_core::Lookup::BYPASS),
    );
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
        generate!(@context.output_span()=> #clones __cache_core::ReturnKind::load(__kind, __miss, __rules, #body, #describe))
    };
    context.await_future(&generate! {
        #site
        #kind
        let __lookup = #lookup;
        let __miss = match __lookup {
            __cache_core::Lookup::Hit(__output) => return __output,
            __cache_core::Lookup::Miss(__miss) => __miss,
        };
        let __rules = #owned;
        #load
    })
}

fn lookup(context: &Context<'_>, read: &CacheAttribute, rules: &TokenStream) -> TokenStream {
    let mut implicit = None;
    let key = read.target.as_ref().map(|target| {
        if let Key::FromArguments(key) = &target.key {
            key::arguments(&target.cache, key)
        } else {
            // The type of a closure names the function, its impl and its instantiation.
            implicit = Some(generate!(::core::any::type_name_of_val(&|| ())));
            key::arguments(&target.cache, &key::implicit(context.function))
        }
    });
    let not_found = read.not_found.as_ref().map(|error| {
        let not_found = not_found::expand(context.function, error);
        generate!(&|| #not_found)
    });
    let (implicit, not_found) = (option(implicit), option(not_found));
    let terms = generate!(@context.output_span()=> __cache_core::ReturnKind::read(__kind, &mut __tags, #implicit, #not_found, #rules));
    let (manager, tags) = (manager(read), key::add_tags(&read.tags.from_arguments));
    generate!({
        let mut __tags = __cache_core::Tags::new();
        #tags
        let __lookup = __site.read(#manager, #key, #terms);
        __lookup
    })
}
