//! `#[cacheable]`.

use proc_macro2::TokenStream;

use super::kept::Kept;
use super::{Context, background, conditional, generate, key, manager, not_found, verdict};
use crate::attribute::{Attribute, Key};

pub(super) fn expand(
    context: &Context<'_>,
    mut read: Attribute,
    body: &TokenStream,
) -> TokenStream {
    let (site, kind) = (context.site(&read), context.stored_kind());
    let lookup = conditional(
        &read,
        lookup(context, &read),
        &generate!(__cache_core::Lookup::bypass()),
    );
    let mut kept = Kept::new(context.function);
    let verdict = verdict::expand(&mut read, &mut kept);
    let (clones, rebindings) = (kept.clones, kept.rebindings);
    let origin = context.origin(body);
    let judge = generate!(move |__verdict| { #rebindings #verdict });
    let load = if let Some(flag) = &read.background {
        background::expand(
            context.function,
            flag,
            &generate!(#clones __task.run(#origin, #judge).await),
        )
    } else {
        generate!(@context.output_span()=> #clones __cache_core::Kind::load(__kind, __miss, #origin, #judge))
    };
    let output = context.output_of_future();
    generate! {
        let __future = {
            #site
            #kind
            let __lookup = #lookup;
            let __miss = match __lookup {
                __cache_core::Lookup::Hit(__output) => return __output,
                __cache_core::Lookup::Miss(__miss) => __miss,
            };
            #load
        };
        #output
    }
}

fn lookup(context: &Context<'_>, read: &Attribute) -> TokenStream {
    let place = context.output_span();
    let mut terms = generate!(@place=> __cache_core::Kind::read(__kind, &mut __tags));
    let key = read.target.as_ref().map(|target| {
        if let Key::FromArguments(key) = &target.key {
            key::arguments(&target.cache, key)
        } else {
            // The type of a closure names the function, its impl and its instantiation.
            let function = generate!(::core::any::type_name_of_val(&|| ()));
            terms = generate!(@place=> __cache_core::Read::implicit(#terms, #function));
            key::arguments(&target.cache, &key::implicit(context.function))
        }
    });
    if let Some(error) = &read.not_found {
        let not_found = not_found::expand(context.function, error);
        terms = generate!(@place=> __cache_core::Read::not_found(#terms, #not_found));
    }
    let (manager, tags) = (manager(read), key::add_tags(&read.tags.from_arguments));
    generate!({
        let mut __tags = __cache_core::Tags::new();
        #tags
        let __lookup = __site.read(#manager, #key, #terms);
        __lookup
    })
}
