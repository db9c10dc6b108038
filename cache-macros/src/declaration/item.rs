//! The constant that a declaration goes on.

use proc_macro2::{Span, TokenStream};
use quote::format_ident;
use syn::parse::{Parse, ParseStream};
use syn::visit_mut::{self, VisitMut};
use syn::{
    Attribute, Ident, Lifetime, NamedArg, Result, ReturnType, Token, Type, TypeFnPtr,
    TypeReference, Visibility,
};

use crate::function::{argument_of, ungroup_type};
use crate::generate::generate;

pub(super) struct Declaration {
    pub(super) attributes: Vec<Attribute>,
    pub(super) visibility: Visibility,
    pub(super) constant: Ident,
    pub(super) parts: Vec<Part>,
    /// The return type.
    pub(super) value: Option<Type>,
}

impl Parse for Declaration {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let attributes = input.call(Attribute::parse_outer)?;
        let visibility = input.parse()?;
        input.parse::<Token![const]>()?;
        let constant = input.parse()?;
        input.parse::<Token![:]>()?;
        let signature: TypeFnPtr = input.parse()?;
        let value = match signature.output {
            ReturnType::Type(_, value) => Some(*value),
            ReturnType::Default => None,
        };
        input.parse::<Token![;]>()?;
        Ok(Self {
            attributes,
            visibility,
            constant,
            parts: signature.inputs.into_iter().map(Part::new).collect(),
            value,
        })
    }
}

/// One part of the key or the tag.
pub(super) struct Part {
    pub(super) name: Option<Ident>,
    /// What callers must be able to lend: `str` for both `&str` and `String`.
    pub(super) lent: Type,
    pub(super) is_secret: bool,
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

    pub(super) fn name_or(&self, index: usize) -> Ident {
        let name = self.name.clone().filter(|it| it != "_");
        name.unwrap_or_else(|| format_ident!("part{index}"))
    }

    /// What is written for it, given an expression that borrows it.
    pub(super) fn as_written(&self, lent: TokenStream) -> TokenStream {
        if self.is_secret {
            generate!(__cache_core::Secret(#lent))
        } else {
            lent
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
