//! `#[declare_cache]`: a unit struct that knows a cache's name, key, value, settings, tags and rules.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::spanned::Spanned;
use syn::{Error, Index, Result, Type};

use super::item::{Declaration, Part};
use super::rules::Rules;
use crate::arguments::Arguments;
use crate::attribute::cache_name;
use crate::expand::{key, library, note_traits};
use crate::function::argument_of;
use crate::generate::generate;
use crate::settings::Settings;
use crate::tags::{Tag, Tags};

const FORM: &str = "declare a cache as `const NAME: fn(tenant: &str, id: u64) -> Value;`";

pub(crate) fn expand(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let declaration: Declaration = match syn::parse2(item) {
        Ok(declaration) => declaration,
        Err(error) => return Error::new(error.span(), FORM).into_compile_error(),
    };
    let Declaration {
        attributes,
        visibility,
        constant,
        value: Some(value),
        ..
    } = &declaration
    else {
        return Error::new(declaration.constant.span(), FORM).into_compile_error();
    };
    // The constant stays usable after a mistake, so that one mistake gives one error.
    let parsed = check_value(value).and_then(|()| parse(arguments));
    let (error, (name, settings, tags, rules)) = match parsed {
        Ok(parsed) => (None, parsed),
        Err(error) => {
            let unnamed = (
                syn::parse_quote!(""),
                Settings::default(),
                Vec::new(),
                Rules::default(),
            );
            (Some(error.into_compile_error()), unnamed)
        }
    };
    let (library, keys) = (library(), keys(&declaration, value, &tags, &rules));
    let storable = generate!(@value.span()=> __cache_core::storable::<#value>(););
    let traits = note_traits(&generate!(__cache_core::Has::<#value>::NEW));
    generate! {
        #error
        #(#attributes)*
        #[allow(non_camel_case_types)]
        #[derive(::core::clone::Clone, ::core::marker::Copy, ::core::fmt::Debug)]
        #visibility struct #constant;

        const _: () = {
            use #library::__private as __cache_core;
            #storable
            __cache_core::submit!(__cache_core::DeclaredValue(|| { #traits }));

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

fn parse(tokens: TokenStream) -> Result<(syn::Expr, Settings, Vec<Tag>, Rules)> {
    let mut arguments = Arguments::parse(tokens)?;
    let name = arguments.value("name", "\"products\"")?;
    let tags = Tags::take(&mut arguments)?.unwrap_or_default();
    let rules = Rules::take(&mut arguments, tags.from_result)?;
    let settings = Settings::take(&mut arguments)?;
    arguments.finish("declare_cache")?;
    let Some(name) = name else {
        let message = "`#[declare_cache]` needs a name; add `name = \"..\"`";
        return Err(Error::new(Span::call_site(), message));
    };
    Ok((cache_name(name)?, settings, tags.from_arguments, rules))
}

/// The impls of `KeyedBy`: for a single part, or for a tuple of parts and a reference to one.
fn keys(declaration: &Declaration, value: &Type, tags: &[Tag], rules: &Rules) -> TokenStream {
    let (constant, parts) = (&declaration.constant, &declaration.parts);
    let types: Vec<_> = (0..parts.len()).map(|n| format_ident!("__P{n}")).collect();
    let is_single = parts.len() == 1;
    let borrow = |(index, part): (usize, &Part)| {
        let (index, lent) = (Index::from(index), &part.lent);
        let given = if is_single {
            generate!(__key)
        } else {
            generate!(&__key.#index)
        };
        generate!(__cache_core::KeyPart::<#lent>::lend(#given))
    };
    let lent: Vec<_> = parts.iter().enumerate().map(borrow).collect();
    let views: Vec<_> = parts
        .iter()
        .zip(&lent)
        .map(|(part, it)| part.as_written(it.clone()))
        .collect();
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
    let show: TokenStream = lent.iter().map(key::show_part).collect();
    let implement = |key| {
        let rules = rules.items(&key, parts, &lent, value);
        generate! {
            impl #generics __cache_core::KeyedBy<#key> for #constant {
                fn encode(__key: &#key, __encoder: __cache_core::KeyEncoder<'_>) -> __cache_core::Encoded {
                    __encoder.encode(&(#(#views),*))
                }

                fn show(__key: &#key, __fields: &mut __cache_core::HiddenFields, _: __cache_core::ShowParts<#key>) {
                    #show
                }

                fn tags(__key: &#key, __tags: &mut __cache_core::Tags) {
                    #bindings
                    #tags
                }

                #rules
            }
        }
    };
    keys.into_iter().map(implement).collect()
}
