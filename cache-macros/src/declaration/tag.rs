//! `#[declare_tag]`: a function that takes a tag's parts, and gives what is written as their tuple.

use proc_macro2::{Span, TokenStream};
use quote::format_ident;
use syn::{Error, Ident, LitStr, Result};

use super::item::{Declaration, Part};
use crate::arguments::{Arguments, string_literal};
use crate::expand::library;
use crate::generate::generate;

const FORM: &str = "declare a tag as `const NAME: fn(tenant: &str, shelf: u32);`";

pub(crate) fn expand(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let Declaration {
        attributes,
        visibility,
        constant,
        parts,
        value,
    } = match syn::parse2(item) {
        Ok(declaration) => declaration,
        Err(error) => return Error::new(error.span(), FORM).into_compile_error(),
    };
    let name = parse(arguments).and_then(|name| match value {
        Some(value) => Err(Error::new_spanned(value, "a tag has no value; remove this")),
        None => Ok(name),
    });
    // The tag stays usable after a mistake, so that one mistake gives one error.
    let (name, error) = match name {
        Ok(name) => (name, None),
        Err(error) => (
            LitStr::new("", Span::call_site()),
            Some(error.into_compile_error()),
        ),
    };
    let library = library();
    let private = generate!(#library::__private);
    let types: Vec<_> = (0..parts.len()).map(|n| format_ident!("__P{n}")).collect();
    let names: Vec<_> = parts
        .iter()
        .enumerate()
        .map(|(index, part)| part.name_or(index))
        .collect();
    let lent = parts.iter().map(|part| &part.lent);
    let part = |(part, (given, name)): (&Part, (&Ident, &Ident))| {
        let lent = &part.lent;
        let ty = generate!(#private::TagPart<#given, #lent>);
        let value = generate!(#private::TagPart::new(#name));
        if part.is_secret {
            (
                generate!(#private::Secret<#ty>),
                generate!(#private::Secret(#value)),
            )
        } else {
            (ty, value)
        }
    };
    let (part_types, values): (Vec<_>, Vec<_>) =
        parts.iter().zip(types.iter().zip(&names)).map(part).unzip();
    generate! {
        #error
        #(#attributes)*
        #[allow(non_snake_case, unused_parens, clippy::type_complexity, clippy::extra_unused_lifetimes)]
        #[inline]
        #visibility fn #constant<'__key, #(#types: #private::KeyPart<#lent>),*>(
            #(#names: #types),*
        ) -> (&'static ::core::primitive::str #(, #part_types)*) {
            (#name #(, #values)*)
        }
    }
}

fn parse(tokens: TokenStream) -> Result<LitStr> {
    let mut arguments = Arguments::parse(tokens)?;
    let name = arguments.value("name", "\"shelf\"")?;
    arguments.finish("declare_tag")?;
    let Some(name) = name else {
        let message = "`#[declare_tag]` needs a name; add `name = \"..\"`";
        return Err(Error::new(Span::call_site(), message));
    };
    let refuse = || Error::new_spanned(&name, "the name of a tag is a string, as in `\"shelf\"`");
    string_literal(&name).cloned().ok_or_else(refuse)
}
