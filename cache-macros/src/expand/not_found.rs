//! The `not_found` argument, which both builds an error and recognizes it.
//!
//! The error type needs no `PartialEq`: the variants that the expression names are matched, and
//! only the values inside them are compared. Comparing the outermost variant alone would take
//! every `Db(..)` for `Db(RowNotFound)`, and store a failure as "absent".

use proc_macro2::{Span, TokenStream};
use quote::format_ident;
use syn::spanned::Spanned;
use syn::{Expr, Path};

use crate::arguments::ungroup_expr;
use crate::function::Function;
use crate::generate::generate;
use crate::variables;

/// A `NotFound` for `__kind`.
pub(super) fn expand(function: &Function, error: &Expr) -> TokenStream {
    let mut walk = Walk {
        function,
        comparisons: Vec::new(),
    };
    let [build, left, right] = walk.error(error);
    let comparisons = walk.comparisons;
    // An expression that is one plain value says nothing about the errors that are not equal to it.
    let names_variant = left.to_string() != "__left0";
    generate! {@error.span()=>
        __kind.not_found(
            ::core::result::Result::Err(#build),
            |__left, __right| match (__left, __right) {
                (::core::result::Result::Err(#left), ::core::result::Result::Err(#right)) => {
                    ::core::option::Option::Some(true #(&& #comparisons)*).filter(|&__same| __same || #names_variant)
                }
                _ => ::core::option::Option::None,
            },
        )
    }
}

/// An expression that builds a part of the error, and the two patterns that take that part out of
/// the errors to compare.
type Forms = [TokenStream; 3];

struct Walk<'a> {
    function: &'a Function,
    comparisons: Vec<TokenStream>,
}

impl Walk<'_> {
    fn error(&mut self, expr: &Expr) -> Forms {
        match ungroup_expr(expr.clone()) {
            Expr::Path(unit) if is_variant(&unit.path) => std::array::from_fn(|_| generate!(#unit)),
            Expr::Call(call) if matches!(&*call.func, Expr::Path(f) if is_variant(&f.path)) => {
                let variant = &call.func;
                let fields: Vec<_> = call.args.iter().map(|field| self.error(field)).collect();
                std::array::from_fn(|form| {
                    let fields = fields.iter().map(|field| &field[form]);
                    generate!(#variant(#(#fields),*))
                })
            }
            Expr::Struct(record) if record.rest.is_none() => {
                let variant = &record.path;
                let names: Vec<_> = record.fields.iter().map(|field| &field.member).collect();
                let fields = record.fields.iter().map(|field| self.error(&field.expr));
                let fields: Vec<_> = fields.collect();
                std::array::from_fn(|form| {
                    let fields = fields.iter().map(|field| &field[form]);
                    generate!(#variant { #(#names: #fields),* })
                })
            }
            value => self.value(&value),
        }
    }

    fn value(&mut self, value: &Expr) -> Forms {
        let span = Span::mixed_site().located_at(value.span());
        let left = format_ident!("__left{}", self.comparisons.len(), span = span);
        let right = format_ident!("__right{}", self.comparisons.len(), span = span);
        self.comparisons
            .push(generate!(@span=> __cache_core::same(#left, #right)));
        let build = if variables::root_of(value)
            .and_then(|name| self.function.variable(name))
            .is_some()
        {
            generate!(@span=> __cache_core::keep(&#value))
        } else {
            generate!(#value)
        };
        [build, generate!(#left), generate!(#right)]
    }
}

/// By Rust's naming convention: `NotFound`, but neither `not_found` nor `NOT_FOUND`.
fn is_variant(path: &Path) -> bool {
    path.segments.last().is_some_and(|segment| {
        let name = segment.ident.to_string();
        name.starts_with(char::is_uppercase) && name.contains(char::is_lowercase)
    })
}
