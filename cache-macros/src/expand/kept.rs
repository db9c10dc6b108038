//! Lets closures over the result name arguments that the body consumes or changes.
//!
//! What they name is cloned before the body: only the field, if they name a field, and nothing if
//! the argument is a shared reference.

use proc_macro2::{Span, TokenStream};
use quote::format_ident;
use syn::spanned::Spanned;
use syn::visit::Visit;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, Ident, Macro};

use crate::arguments::ValueClosure;
use crate::function::Function;
use crate::generate::generate;
use crate::tags::Tag;
use crate::variables::{self, BoundVariables};

pub(super) struct Kept<'a> {
    function: &'a Function,
    /// Variables of the closure being rewritten, which hide arguments of the same name.
    hidden: Vec<Ident>,
    /// Arguments that are kept whole, under their own name.
    whole: Vec<Ident>,
    /// The variables that hold the clones.
    variables: Vec<Ident>,
    /// Statements for before the body.
    pub(super) clones: TokenStream,
    /// Statements for the start of the closure that runs after the body.
    pub(super) rebindings: TokenStream,
}

impl<'a> Kept<'a> {
    pub(super) fn new(function: &'a Function) -> Self {
        Self {
            function,
            hidden: Vec::new(),
            whole: Vec::new(),
            variables: Vec::new(),
            clones: TokenStream::new(),
            rebindings: TokenStream::new(),
        }
    }

    /// Statements for the start of a closure that runs more than once, and so cannot use up a clone.
    pub(super) fn fresh_clones(&self) -> TokenStream {
        let kept = &self.variables;
        generate!(#(let #kept = __cache_core::keep(&#kept);)*)
    }

    pub(super) fn in_closure(&mut self, closure: &mut Expr) {
        let mut bound = BoundVariables::default();
        bound.visit_expr(closure);
        self.hidden = bound.0;
        self.visit_expr_mut(closure);
    }

    pub(super) fn in_key(&mut self, key: &mut ValueClosure<Expr>) {
        self.in_parts(&key.pattern, &mut key.setup, vec![&mut key.tail]);
    }

    pub(super) fn in_tags(&mut self, tags: &mut ValueClosure<Vec<Tag>>) {
        let tail = tags.tail.iter_mut();
        let tail = tail.map(|(Tag::One(expr) | Tag::Many(expr))| expr);
        self.in_parts(&tags.pattern, &mut tags.setup, tail.collect());
    }

    fn in_parts(&mut self, pattern: &syn::Pat, setup: &mut [syn::Stmt], tail: Vec<&mut Expr>) {
        let mut bound = BoundVariables::default();
        bound.visit_pat(pattern);
        for statement in &*setup {
            bound.visit_stmt(statement);
        }
        for expr in &tail {
            bound.visit_expr(expr);
        }
        self.hidden = bound.0;
        for statement in setup {
            self.visit_stmt_mut(statement);
        }
        for expr in tail {
            self.visit_expr_mut(expr);
        }
    }

    fn is_at_risk(&self, name: &Ident) -> bool {
        let variable = self.function.variable(name);
        !self.hidden.contains(name) && variable.is_some_and(|variable| variable.referent.is_none())
    }

    fn keep(&mut self, place: &impl quote::ToTokens) -> Ident {
        let span = Span::mixed_site().located_at(place.span());
        let clone = format_ident!("__kept{}", self.variables.len(), span = span);
        self.variables.push(clone.clone());
        self.clones
            .extend(generate!(@span=> let #clone = __cache_core::keep(&#place);));
        clone
    }

    /// Shadows the argument instead of renaming it, which also reaches into format strings.
    fn keep_whole(&mut self, name: &Ident) {
        if !self.whole.contains(name) {
            self.whole.push(name.clone());
            let clone = self.keep(name);
            self.rebindings
                .extend(generate!(@name.span()=> let #name = __cache_core::keep(&#clone);));
        }
    }
}

impl VisitMut for Kept<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        match variables::root_of(expr).filter(|name| self.is_at_risk(name)) {
            Some(name) if name != "self" && matches!(expr, Expr::Path(_)) => self.keep_whole(name),
            Some(_) => {
                let clone = self.keep(expr);
                *expr = syn::parse_quote!(#clone);
            }
            None => visit_mut::visit_expr_mut(self, expr),
        }
    }

    fn visit_macro_mut(&mut self, call: &mut Macro) {
        // Most macros take expressions. Those are rewritten, so that they too keep only fields.
        let list = syn::punctuated::Punctuated::<Expr, syn::Token![,]>::parse_terminated;
        if let Ok(mut arguments) = call.parse_body_with(list) {
            for argument in &mut arguments {
                self.visit_expr_mut(argument);
            }
            call.tokens = quote::quote!(#arguments);
        }
        for variable in &self.function.variables {
            let name = &variable.name;
            if name != "self"
                && self.is_at_risk(name)
                && variables::mentions(call.tokens.clone(), name)
            {
                self.keep_whole(name);
            }
        }
    }
}
