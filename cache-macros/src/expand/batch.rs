//! `#[cacheable]` with `for id in ids`.

use proc_macro2::TokenStream;

use super::kept::Kept;
use super::{Context, generate, key, manager, verdict};
use crate::arguments::Each;
use crate::attribute::{Attribute, Key};
use crate::names;

pub(super) fn expand(
    context: &Context<'_>,
    mut read: Attribute,
    each: &Each,
    body: &TokenStream,
) -> TokenStream {
    let (site, output, manager) = (context.site(&read), &context.output, manager(&read));
    let Each { item, list } = each;
    let key = read.target.as_ref().and_then(|target| match &target.key {
        Key::FromArguments(key) => Some(key::arguments(&target.cache, key)),
        _ => None,
    });
    let tags = key::add_tags(&read.tags.from_arguments);
    let cached = read
        .condition
        .as_ref()
        .map_or_else(|| generate!(true), |it| generate!(#it));

    let mut kept = Kept::new(context.function);
    let verdict = verdict::expand(&mut read, &mut kept);
    let (clones, rebindings) = (kept.clones, kept.rebindings);
    let ids = names::root_of(list).and_then(|name| context.function.variable(name));
    let missing = if ids.is_some_and(|ids| ids.is_shared) {
        generate!(let #list = __missing.as_slice();)
    } else {
        generate!(#[allow(unused_mut)] let mut #list = __cache_core::collect_like(#list, __missing);)
    };
    let block = context.block(&generate!(#missing { #body }));
    let load = generate! {@context.output_span()=>
        __kind.load_batch(__batch, move |__missing| #block, move |__verdict| { #rebindings #verdict })
    };
    generate! {
        let __future = {
            #site
            let __kind = __cache_core::Probe::<#output>::new().kind().errors().probed();
            let mut __batch = __site.batch(#manager, __kind, #cached);
            for __id in #list.iter() {
                let #item = __id;
                let mut __tags = __cache_core::Tags::new();
                #tags
                __batch.add(__id, #key, &mut __tags);
            }
            #clones
            #load
        };
        __future.await
    }
}
