//! The pieces that reads and writes generate alike.

use proc_macro2::{Span, TokenStream};
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Ident, Type};

use super::key;
use crate::attribute::{AttributeKind, CacheAttribute, Key};
use crate::function::Function;
use crate::generate::generate;
use crate::variables;

pub(super) struct Context<'a> {
    pub(super) function: &'a Function,
    pub(super) output: Type,
    /// The arguments that are numbers or text. No check is generated for what they cannot hold.
    pub(super) scalars: Vec<&'a Ident>,
}

impl<'a> Context<'a> {
    pub(super) fn new(function: &'a Function) -> Self {
        let output = nameable(function.output.clone());
        let names = function.variables.iter().map(|it| &it.name);
        let scalars = names
            .filter(|it| key::scalar(function, it).is_some())
            .collect();
        Self {
            function,
            output,
            scalars,
        }
    }

    /// Binds `__site`, and `__cache` if the attribute has one.
    pub(super) fn site(&self, attribute: &CacheAttribute) -> TokenStream {
        // Other instances tell functions with implicit keys apart by this name.
        let function = self.function.signature.ident.to_string();
        let function = generate!(::core::concat!(::core::module_path!(), "::", #function));
        let (mut spec, mut source, mut bind_cache) = (None, None, None);
        if let Some(target) = &attribute.target {
            let (cache, settings) = (&target.cache, &attribute.settings);
            let is_literal = syn::parse2::<syn::LitStr>(cache.to_token_stream()).is_ok();
            if is_literal && settings.to_token_stream().is_empty() {
                source = Some(generate!(__cache_core::SiteCache::Named(#cache)));
            } else {
                spec = Some(generate! {
                    const __CACHE_SPEC: fn() -> __cache_core::CacheSpec = || __cache_core::CacheSpec::new(&#cache, __cache_core::Settings::new() #settings);
                });
                source = Some(generate!(__cache_core::SiteCache::Built(__CACHE_SPEC)));
            }
            bind_cache = Some(generate!(let __cache = #cache;));
        }
        let cache = option(source.clone());
        let key_types = option(key::type_names(self.function, attribute).map(|it| generate!(#it)));
        let key_parts = option(key::count_parts(self.function, attribute).map(|it| generate!(#it)));
        let register = (attribute.kind == AttributeKind::Cacheable && source.is_some()).then(
            || generate!(__cache_core::submit!(__cache_core::ReadSite { cache: #source, key_parts: #key_parts, key_types: #key_types });),
        );
        let has_rules_per_call = key::leaves_out_argument_of_rules(self.function, attribute);
        let key_names = key::swappable_names(self.function, attribute);
        generate! {
            let __site = {
                #spec
                #register
                static __CACHE_SITE: __cache_core::Site = __cache_core::Site::new(#function, #cache, #has_rules_per_call, #key_names);
                &__CACHE_SITE
            };
            #bind_cache
        }
    }

    /// The arguments that could be a database transaction.
    fn opaque_arguments(&self) -> Vec<&Ident> {
        let names = self.function.variables.iter().map(|it| &it.name);
        names.filter(|it| !self.scalars.contains(it)).collect()
    }

    /// Binds `__arguments`, the types of those that could be a transaction. It comes first, since a key
    /// or a condition may consume one.
    pub(super) fn bind_arguments(&self) -> TokenStream {
        let (names, scalars) = (self.opaque_arguments(), &self.scalars);
        let count = names.len();
        if names.is_empty() {
            return generate!(#(_ = &#scalars;)*);
        }
        generate! {
            #[allow(clippy::used_underscore_binding)]
            let __arguments: [__cache_core::Argument; #count] = {
                #(_ = &#scalars;)*
                [#(__cache_core::Argument::new(&#names, __cache_core::Has::of(&#names).is_absent(&#names))),*]
            };
        }
    }

    /// A slice of `__arguments` that says which of them the attribute's key names. `None` if it is empty.
    pub(super) fn arguments(&self, attribute: &CacheAttribute) -> Option<TokenStream> {
        let names = self.opaque_arguments();
        let is_in_key =
            names
                .iter()
                .map(|name| match attribute.target.as_ref().map(|it| &it.key) {
                    Some(Key::Implicit) => true,
                    Some(Key::FromArguments(key)) => {
                        variables::mentions(key.to_token_stream(), name)
                    }
                    _ => false,
                });
        let index = 0..names.len();
        (!names.is_empty()).then(|| generate!(&[#(__arguments[#index].in_key(#is_in_key)),*]))
    }

    /// A `bool` that says whether a read may use the cache. `None` if it always may.
    pub(super) fn is_cached(&self, read: &CacheAttribute) -> Option<TokenStream> {
        let manager = manager(read);
        let Some(arguments) = self.arguments(read) else {
            let has_condition = read.condition.is_some();
            return has_condition.then(|| conditional(read, generate!(true), &generate!(false)));
        };
        let unless_in_transaction = generate!(if __site.is_in_unknown_transaction(#arguments) {
            __site.bypass_for_transaction(#manager);
            false
        } else {
            true
        });
        Some(conditional(read, unless_in_transaction, &generate!(false)))
    }

    /// Binds `__kind`, and checks that its value can be stored in `__cache`.
    pub(super) fn stored_kind(&self) -> TokenStream {
        let output = &self.output;
        let concrete = self.function.may_be_opaque().then(
            || generate!(@self.output_span()=> __cache_core::refuse_type_parameter::<#output>();),
        );
        generate! {@self.output_span()=>
            let __kind = __cache_core::Probe::<#output>::NEW.kind().errors().probed();
            __kind.held_by(__cache);
            #concrete
        }
    }

    pub(super) fn output_span(&self) -> Span {
        self.function.output.span()
    }

    /// Runs `statements`, and awaits the future that they end with. `__body_type` must live across
    /// the `await`: `ReturnKind::load` in `cache-core` says why.
    pub(super) fn await_future(&self, statements: &TokenStream) -> TokenStream {
        let output = if self.function.is_async() {
            generate!(@self.output_span()=> __future.await)
        } else {
            generate!(@self.output_span()=> __cache_core::wait(__future))
        };
        generate! {@self.output_span()=>
            let (__body_type, __future) = { #statements };
            let __output = #output;
            _ = &__body_type;
            __output
        }
    }

    /// `body` as a future. The `return` that never runs gives the block its type early, which `?` and coercions need.
    pub(super) fn block(&self, body: &TokenStream) -> TokenStream {
        let output = &self.output;
        let block = generate!({
            if let ::core::option::Option::Some(__output) = ::core::option::Option::None::<#output> {
                return __output;
            }
            { #body }
        });
        if self.function.is_async() {
            generate!(async move #block)
        } else {
            generate!(__cache_core::plain_body(move || #block))
        }
    }
}

/// A type of the signature as it can be written in an expression.
pub(super) fn nameable(mut ty: Type) -> Type {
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

/// Statements that record which traits a value has, given a `Has` of its type.
pub(crate) fn note_traits(has: &TokenStream) -> TokenStream {
    generate! {
        let __has = #has;
        __cache_core::compare_by(__has.equality(), __has.format());
    }
}

pub(super) fn manager(attribute: &CacheAttribute) -> TokenStream {
    attribute.manager.as_ref().map_or_else(
        || generate!(::core::option::Option::None),
        |manager| generate!(@manager.span()=> __cache_core::stated(&(#manager))),
    )
}

/// `then` if the attribute's condition holds, else `otherwise`.
pub(super) fn conditional(
    attribute: &CacheAttribute,
    then: TokenStream,
    otherwise: &TokenStream,
) -> TokenStream {
    match &attribute.condition {
        Some(condition) => generate!({
            let __condition: ::core::primitive::bool = #condition;
            if __condition { #then } else { #otherwise }
        }),
        None => then,
    }
}

/// An `Option` in generated code.
pub(super) fn option(value: Option<TokenStream>) -> TokenStream {
    value.map_or_else(
        || generate!(::core::option::Option::None),
        |value| generate!(::core::option::Option::Some(#value)),
    )
}
