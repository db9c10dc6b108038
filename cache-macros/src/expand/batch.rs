//! `#[cacheable]` with `for id in ids`.

use proc_macro2::TokenStream;
use syn::spanned::Spanned;
use syn::{Expr, Type};

use super::context::{Context, manager, note_traits};
use super::describe::Rules;
use super::kept::Kept;
use super::{describe, key};
use crate::arguments::ForEach;
use crate::attribute::{CacheAttribute, Key};
use crate::function::Variable;
use crate::generate::generate;
use crate::variables;

pub(super) fn expand(
    context: &Context<'_>,
    mut read: CacheAttribute,
    each: &ForEach,
    body: &TokenStream,
) -> TokenStream {
    let (site, output, manager) = (context.site(&read), &context.output, manager(&read));
    let ForEach { item, list } = each;
    let key = read.target.as_ref().and_then(|target| match &target.key {
        Key::FromArguments(key) => Some(key::shown_arguments(&target.cache, key, &[])),
        _ => None,
    });
    let tags = key::add_tags(&read.tags.from_arguments);
    let is_cached = context.is_cached(&read).unwrap_or_else(|| generate!(true));
    let traits = note_traits(&generate!(@context.output_span()=> __kind.batch_traits()));

    let Rules { borrowed, owned } =
        describe::rules(context.function, &read, &generate!(batch_rules));
    let mut kept = Kept::new(context.function);
    let describe = describe::expand(&mut read, &mut kept);
    let (clones, rebindings) = (kept.clones, kept.rebindings);
    let ids = variables::root_of(list).and_then(|name| context.function.variable(name));
    let missing = ids.map(|ids| narrow(ids, list));
    let block = context.block(&generate!(#missing { #body }));
    let load = generate! {@context.output_span()=>
        __kind.load_batch(__batch, __rules, move |__missing| #block, move |__result| { #rebindings #describe })
    };
    let arguments = context.bind_arguments();
    context.await_future(&generate! {
        #arguments
        #site
        let __kind = __cache_core::Probe::<#output>::NEW.kind().errors().probed();
        let __is_cached = #is_cached;
        let mut __batch = __site.batch(#manager, __kind, __is_cached);
        for __id in #list.iter() {
            let #item = __id;
            let mut __tags = __cache_core::Tags::new();
            #tags
            __batch.add(__id, #key, &mut __tags, #borrowed);
        }
        #traits
        let __rules = #owned;
        #clones
        #load
    })
}

/// Makes the argument hold only `__missing`, in the type that it had.
fn narrow(ids: &Variable, list: &Expr) -> TokenStream {
    let (collect, narrowed) = match &ids.referent {
        Some(Type::Slice(_)) => (None, generate!(__missing.as_slice())),
        Some(collection) => (
            Some(generate! {@collection.span()=>
                let __missing: #collection = ::core::iter::FromIterator::from_iter(__missing);
            }),
            generate!(&__missing),
        ),
        None => (
            None,
            generate!(@list.span()=> __cache_core::collect_like(#list, __missing)),
        ),
    };
    match (ids.is_mut, ids.referent.is_some()) {
        (false, _) => generate!(#collect let #list = #narrowed;),
        (true, false) => generate!(#list = #narrowed;),
        // The new reference is too short-lived for the old variable, whose `mut` must still be used.
        (true, true) => generate!(#collect _ = &mut #list; let mut #list = #narrowed;),
    }
}
