//! `#[declare_cache]`: a unit struct that knows a cache's name, key, value, settings and tags.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::parse::{Parse, ParseStream};
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{
    Attribute, Error, Ident, Index, Lifetime, NamedArg, Result, ReturnType, Token, Type, TypeFnPtr,
    TypeReference, Visibility,
};

use crate::arguments::Arguments;
use crate::attribute::cache_name;
use crate::expand::{key, library};
use crate::function::{argument_of, ungroup_type};
use crate::generate::generate;
use crate::settings::Settings;
use crate::tags::{Tag, Tags};

const FORM: &str = "declare a cache as `const NAME: fn(tenant: &str, id: u64) -> Value;`";

struct Declaration {
    attributes: Vec<Attribute>,
    visibility: Visibility,
    constant: Ident,
    parts: Vec<Part>,
    value: Type,
}

impl Parse for Declaration {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let attributes = input.call(Attribute::parse_outer)?;
        let visibility = input.parse()?;
        input.parse::<Token![const]>()?;
        let constant = input.parse()?;
        input.parse::<Token![:]>()?;
        let signature: TypeFnPtr = input.parse()?;
        let ReturnType::Type(_, value) = signature.output else {
            return Err(input.error(FORM));
        };
        input.parse::<Token![;]>()?;
        Ok(Self {
            attributes,
            visibility,
            constant,
            parts: signature.inputs.into_iter().map(Part::new).collect(),
            value: *value,
        })
    }
}

/// One part of the key.
struct Part {
    name: Option<Ident>,
    /// What callers must be able to lend: `str` for both `&str` and `String`.
    lent: Type,
    is_secret: bool,
}

impl Part {
    fn new(input: NamedArg) -> Self {
        let secret = argument_of("Secret", &input.ty);
        let mut lent = lent(secret.clone().unwrap_or(input.ty));
        NameLifetimes.visit_type_mut(&mut lent);
        Self {
            name: input.name.map(|(name, _)| name),
            lent,
            is_secret: secret.is_some(),
        }
    }
}

fn lent(ty: Type) -> Type {
    if let Some(element) = argument_of("Vec", &ty) {
        return syn::parse_quote!([#element]);
    }
    match ungroup_type(ty) {
        Type::Reference(reference) => lent(*reference.elem),
        Type::Path(path) if path.path.is_ident("String") => {
            syn::parse_quote!(::core::primitive::str)
        }
        other => other,
    }
}

/// A bound cannot elide the lifetime in a part such as `Option<&str>`.
struct NameLifetimes;

impl VisitMut for NameLifetimes {
    fn visit_type_reference_mut(&mut self, reference: &mut TypeReference) {
        reference.lifetime = Some(Lifetime::new("'__key", Span::call_site()));
        visit_mut::visit_type_reference_mut(self, reference);
    }
}

pub(crate) fn expand(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let declaration: Declaration = match syn::parse2(item) {
        Ok(declaration) => declaration,
        Err(error) => return Error::new(error.span(), FORM).into_compile_error(),
    };
    // The constant stays usable after a mistake, so that one mistake gives one error.
    let parsed = check_value(&declaration.value).and_then(|()| parse(arguments));
    let (error, (name, settings, tags)) = match parsed {
        Ok(parsed) => (None, parsed),
        Err(error) => {
            let unnamed = (syn::parse_quote!(""), Settings::default(), Vec::new());
            (Some(error.into_compile_error()), unnamed)
        }
    };
    let Declaration {
        attributes,
        visibility,
        constant,
        value,
        ..
    } = &declaration;
    let (library, keys) = (library(), keys(&declaration, &tags));
    let storable = generate!(@value.span()=> __cache_core::storable::<#value>(););
    generate! {
        #error
        #(#attributes)*
        #[allow(non_camel_case_types)]
        #[derive(::core::clone::Clone, ::core::marker::Copy, ::core::fmt::Debug)]
        #visibility struct #constant;

        const _: () = {
            use #library::__private as __cache_core;
            #storable

            impl __cache_core::CacheName for #constant {
                fn name(&self) -> &::core::primitive::str {
                    #name
                }

                fn settings(&self) -> __cache_core::Settings {
                    __cache_core::Settings::new() #settings
                }
            }

            impl __cache_core::Holds<#value> for #constant {}

            #keys
        };
    }
}

fn check_value(value: &Type) -> Result<()> {
    if argument_of("Option", value)
        .or(argument_of("Result", value))
        .is_some()
    {
        let message = "declare the value alone; each function may return it in an `Option` or a \
                       `Result`";
        return Err(Error::new_spanned(value, message));
    }
    Ok(())
}

fn parse(tokens: TokenStream) -> Result<(syn::Expr, Settings, Vec<Tag>)> {
    let mut arguments = Arguments::parse(tokens)?;
    let name = arguments.value("name", "\"products\"")?;
    let tags = Tags::take(&mut arguments)?.unwrap_or_default();
    let settings = Settings::take(&mut arguments)?;
    arguments.finish("declare_cache")?;
    if let Some(closure) = tags.from_result {
        let message = "declared tags come from the key; list them as `[(\"tenant\", tenant)]`, and \
                       put tags from the result on the function";
        return Err(Error::new_spanned(closure.pattern, message));
    }
    let Some(name) = name else {
        let message = "`#[declare_cache]` needs a name; add `name = \"..\"`";
        return Err(Error::new(Span::call_site(), message));
    };
    Ok((cache_name(name)?, settings, tags.from_arguments))
}

/// The impls of `KeyedBy`: for a single part, or for a tuple of parts and a reference to one.
fn keys(declaration: &Declaration, tags: &[Tag]) -> TokenStream {
    let (constant, parts) = (&declaration.constant, &declaration.parts);
    let types: Vec<_> = (0..parts.len()).map(|n| format_ident!("__P{n}")).collect();
    let is_single = parts.len() == 1;
    let lend = |(index, part): (usize, &Part)| {
        let (index, lent) = (Index::from(index), &part.lent);
        let given = if is_single {
            generate!(__key)
        } else {
            generate!(&__key.#index)
        };
        let view = generate!(__cache_core::KeyPart::<#lent>::lend(#given));
        if part.is_secret {
            generate!(__cache_core::Secret(#view))
        } else {
            view
        }
    };
    let views: Vec<_> = parts.iter().enumerate().map(lend).collect();
    let names = parts.iter().map(|part| {
        // A part that no tag uses is no mistake, so the compiler must not take it for the user's.
        let name = part.name.as_ref().filter(|name| {
            let mut exprs = tags.iter().map(|(Tag::One(expr) | Tag::Many(expr))| expr);
            exprs.any(|expr| crate::variables::mentions(quote!(#expr), name))
        });
        name.map_or_else(|| quote!(_), |name| quote!(#name))
    });
    let (lent_types, tags) = (parts.iter().map(|part| &part.lent), key::add_tags(tags));
    let unsize = is_single.then(|| generate!(+ ?::core::marker::Sized));
    let generics = generate!(<'__key, #(#types: __cache_core::KeyPart<#lent_types> #unsize),*>);
    let bindings = generate!(#(let #names = #views;)*);
    let keys = if is_single {
        vec![generate!(#(#types)*)]
    } else {
        vec![generate!((#(#types,)*)), generate!(&(#(#types,)*))]
    };
    let implement = |key| {
        generate! {
            impl #generics __cache_core::KeyedBy<#key> for #constant {
                fn encode(__key: &#key, __encoder: __cache_core::KeyEncoder<'_>) -> __cache_core::Encoded {
                    __encoder.encode(&(#(#views),*))
                }

                fn tags(__key: &#key, __tags: &mut __cache_core::Tags) {
                    #bindings
                    #tags
                }
            }
        }
    };
    keys.into_iter().map(implement).collect()
}
