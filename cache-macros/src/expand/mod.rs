//! The new body of an annotated function.
//!
//! Each layer does its synchronous part in a block that ends before the only `await`, and awaits a
//! future that boxes the old body. Neither a key buffer nor the old body is then part of the
//! function's own future. A plain function blocks on the same future.
//!
//! Whatever needs the value to be cacheable is called by its path and placed at the return type.
//! The compiler then reports a value that is not once, and in the words of `Value`.

mod background;
mod batch;
mod context;
mod describe;
mod kept;
pub(crate) mod key;
mod not_found;
mod read;
mod write;

pub(crate) use context::note_traits;

use proc_macro_crate::FoundCrate;
use proc_macro2::{Span, TokenStream};
use syn::Ident;

use self::context::Context;
use crate::attribute::CacheAttribute;
use crate::function::Function;
use crate::generate::generate;

pub(crate) fn body(
    function: &Function,
    read: Option<CacheAttribute>,
    writes: Vec<CacheAttribute>,
) -> TokenStream {
    let context = Context::new(function);
    let mut body = function.body.clone();
    // Writes wrap only the old body, so a hit skips them.
    if !writes.is_empty() {
        body = write::expand(&context, writes, &body, read.is_some());
    }
    if let Some(mut read) = read {
        body = match read.each.take() {
            Some(each) => batch::expand(&context, read, &each, &body),
            None => read::expand(&context, read, &body),
        };
    }
    let library = library();
    body = generate!(use #library::__private as __cache_core; #body);
    match &function.async_trait_bindings {
        Some(patterns) => {
            generate!(::std::boxed::Box::pin(async move { #(#patterns)* #body }))
        }
        None => body,
    }
}

/// The path of `cache-core`, under whatever name the user's manifest gives it.
pub(crate) fn library() -> TokenStream {
    let name = match proc_macro_crate::crate_name("cache-core") {
        Ok(FoundCrate::Name(name)) => name,
        Ok(FoundCrate::Itself) | Err(_) => "cache_core".to_owned(),
    };
    let name = Ident::new(&name, Span::call_site());
    generate!(::#name)
}
