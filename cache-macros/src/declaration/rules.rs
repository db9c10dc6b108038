//! The closures over a value that a cache's declaration has.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use proc_macro2::TokenStream;
use syn::spanned::Spanned;
use syn::{Expr, Result, Type};

use super::item::Part;
use crate::arguments::{Arguments, ValueClosure};
use crate::expand::key;
use crate::generate::generate;
use crate::tags::Tag;
use crate::variables;

/// Statements that tell `__result` what its value means.
#[derive(Default)]
pub(super) struct Rules {
    /// The statements for tags and the TTL, which readers also check.
    checked: TokenStream,
    others: TokenStream,
}

impl Rules {
    /// It comes before the settings are taken, since `ttl` may be either.
    pub(super) fn take(
        arguments: &mut Arguments,
        tags: Option<ValueClosure<Vec<Tag>>>,
    ) -> Result<Self> {
        let mut rules = Self::default();
        let call = |method: TokenStream, it: Expr| generate!(@it.span()=> __result.#method(#it););
        if let Some(ValueClosure {
            pattern,
            setup,
            tail,
        }) = tags
        {
            let tail = key::add_tags(&tail);
            rules.checked = generate!(__result.inspect(|#pattern, __tags| { #(#setup)* #tail }););
        }
        rules
            .checked
            .extend(arguments.closure("ttl").map(|it| call(generate!(ttl), it)));
        let unless = arguments.value("unless", "|list| list.is_empty()")?;
        rules
            .others
            .extend(unless.map(|it| call(generate!(unless), it)));
        let version = arguments.value("row_version", "|row| row.version")?;
        rules
            .others
            .extend(version.map(|it| call(generate!(row_version), it)));
        Ok(rules)
    }

    /// The items of `KeyedBy` for them. `lent` has an expression that borrows each of `parts`.
    pub(super) fn items(
        &self,
        key: &TokenStream,
        parts: &[Part],
        lent: &[TokenStream],
        value: &Type,
    ) -> TokenStream {
        let Self { checked, others } = self;
        let calls = generate!(#checked #others);
        if calls.is_empty() {
            return calls;
        }
        let (mut copies, mut loans) = (TokenStream::new(), TokenStream::new());
        for (part, lent) in parts.iter().zip(lent) {
            let name = part.name.as_ref();
            let Some(name) = name.filter(|it| variables::mentions(calls.clone(), it)) else {
                continue;
            };
            let (ty, loan) = (&part.lent, generate!(__cache_core::lend(&#name)));
            let loan = part.as_written(loan);
            copies.extend(generate!(@name.span()=> let #name = __cache_core::own::<#ty>(#lent);));
            loans.extend(generate!(#[allow(unused_variables)] let #name = #loan;));
        }
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(checked.to_string());
        let id = if checked.is_empty() { 0 } else { hash | 1 };
        generate! {
            const RULES_ID: ::core::primitive::u64 = #id;

            fn rules(__key: &#key) -> ::core::option::Option<__cache_core::DeclaredRules> {
                #copies
                ::core::option::Option::Some(__cache_core::declare_rules::<#value>(move |__result| { #loans #calls }))
            }
        }
    }
}
