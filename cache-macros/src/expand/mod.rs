//! The new body of an annotated function.
//!
//! Each layer does its synchronous part in a block that ends before the only `await`, and awaits a
//! boxed future. Neither a key buffer nor the old body is then part of the function's own future.
//!
//! Whatever needs the value to be cacheable is called by its path and placed at the return type.
//! The compiler then reports a value that is not once, and in the words of `Value`.

mod background;
mod batch;
mod kept;
pub(crate) mod key;
mod not_found;
mod read;
mod verdict;
mod write;

use proc_macro_crate::FoundCrate;
use proc_macro2::{Span, TokenStream};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Ident, Type};

use crate::attribute::Attribute;
use crate::function::Function;
use crate::generate::generate;

pub(crate) fn body(
    function: &Function,
    read: Option<Attribute>,
    writes: Vec<Attribute>,
) -> TokenStream {
    let context = Context::new(function);
    let mut body = function.body.clone();
    // Writes wrap only the old body, so a hit skips them.
    if !writes.is_empty() {
        body = write::expand(&context, writes, &body);
    }
    if let Some(mut read) = read {
        body = match read.each.take() {
            Some(each) => batch::expand(&context, read, &each, &body),
            None => read::expand(&context, read, &body),
        };
    }
    let library = library();
    body = generate!(use #library::__private as __cache_core; #body);
    match &function.boxed {
        Some(patterns) => generate!(::std::boxed::Box::pin(async move { #(#patterns)* #body })),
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

/// The pieces that reads and writes generate alike.
struct Context<'a> {
    function: &'a Function,
    output: Type,
}

impl<'a> Context<'a> {
    fn new(function: &'a Function) -> Self {
        let output = nameable(function.output.clone());
        Self { function, output }
    }

    /// Binds `__site`, and `__cache` if the attribute has one.
    fn site(&self, attribute: &Attribute) -> TokenStream {
        // Other instances tell functions with implicit keys apart by this name.
        let function = self.function.signature.ident.to_string();
        let function = generate!(::core::concat!(::core::module_path!(), "::", #function));
        let mut site = generate!(__cache_core::Site::without_cache(#function));
        let mut bind_cache = None;
        if let Some(target) = &attribute.target {
            let (cache, settings) = (&target.cache, &attribute.settings);
            site = generate!(__cache_core::Site::new(#function, || {
                __cache_core::Target::new(&#cache, __cache_core::Settings::new() #settings)
            }));
            bind_cache = Some(generate!(let __cache = #cache;));
        }
        let transaction = self.function.takes_transaction();
        let transaction = transaction.then(|| generate!(__site.expect_transaction();));
        generate! {
            let __site = {
                static __CACHE_SITE: __cache_core::Site = #site;
                &__CACHE_SITE
            };
            #bind_cache
            #transaction
        }
    }

    /// Binds `__kind`, and checks that its value can be stored in `__cache`.
    fn stored_kind(&self) -> TokenStream {
        let output = &self.output;
        let concrete = self.function.may_be_opaque().then(
            || generate!(@self.output_span()=> __cache_core::refuse_type_parameter::<#output>();),
        );
        generate! {@self.output_span()=>
            let __kind = __cache_core::Probe::<#output>::new().kind().errors().probed();
            __kind.held_by(__cache);
            #concrete
        }
    }

    fn output_span(&self) -> Span {
        self.function.output.span()
    }

    fn output_of_future(&self) -> TokenStream {
        generate!(@self.output_span()=> __future.await)
    }

    /// A closure that starts `body`.
    fn origin(&self, body: &TokenStream) -> TokenStream {
        let block = self.block(body);
        generate!(move || #block)
    }

    /// The `return` that never runs gives the block its type early, which `?` and coercions need.
    fn block(&self, body: &TokenStream) -> TokenStream {
        let output = &self.output;
        generate! {
            async move {
                if let ::core::option::Option::Some(__output) = ::core::option::Option::None::<#output> {
                    return __output;
                }
                { #body }
            }
        }
    }
}

/// A type of the signature as it can be written in an expression.
fn nameable(mut ty: Type) -> Type {
    struct InferImpl;
    impl VisitMut for InferImpl {
        fn visit_type_mut(&mut self, ty: &mut Type) {
            match ty {
                Type::ImplTrait(_) => *ty = syn::parse_quote!(_),
                _ => visit_mut::visit_type_mut(self, ty),
            }
        }
    }

    InferImpl.visit_type_mut(&mut ty);
    ty
}

fn manager(attribute: &Attribute) -> TokenStream {
    attribute.manager.as_ref().map_or_else(
        || generate!(::core::option::Option::None),
        |manager| generate!(@manager.span()=> __cache_core::stated(&(#manager))),
    )
}

/// `then` if the attribute's condition holds, else `otherwise`.
fn conditional(attribute: &Attribute, then: TokenStream, otherwise: &TokenStream) -> TokenStream {
    match &attribute.condition {
        Some(condition) => generate!({
            let __condition: ::core::primitive::bool = #condition;
            if __condition { #then } else { #otherwise }
        }),
        None => then,
    }
}
