//! The `background` argument: the load becomes a closure that owns all that it uses.

use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use quote::format_ident;
use syn::Ident;

use super::context::nameable;
use crate::function::Function;
use crate::generate::generate;
use crate::variables;

/// `load` runs `__task`. Each shared reference that it names is copied, and lent back inside the task.
pub(super) fn expand(function: &Function, flag: &Ident, load: &TokenStream) -> TokenStream {
    let this = Ident::new("__self", Span::mixed_site());
    let (mut copies, mut loans, mut load) = (TokenStream::new(), TokenStream::new(), load.clone());
    for (index, variable) in function.variables.iter().enumerate() {
        let name = &variable.name;
        let is_used = variables::mentions(load.clone(), name);
        let Some(referent) = variable.referent.clone().filter(|_| is_used).map(nameable) else {
            continue;
        };
        let copy = format_ident!("__owned{index}", span = Span::mixed_site());
        copies.extend(generate!(@name.span()=> let #copy = __cache_core::own::<#referent>(#name);));
        if name == "self" {
            load = rename_self(load, &this);
            loans.extend(generate!(let #this = __cache_core::lend(&#copy);));
        } else {
            loans.extend(generate!(let #name = __cache_core::lend(&#copy);));
        }
    }
    generate! {@flag.span()=>
        #copies
        __cache_core::ReturnKind::load_in_background(__kind, __miss, __not_found, __rules, move |__task| async move { #loans #load })
    }
}

/// `self` cannot be bound anew. It is not the receiver in a path such as `self::item`, in an
/// import, or in a nested function.
fn rename_self(tokens: TokenStream, name: &Ident) -> TokenStream {
    let mut tokens = tokens.into_iter().peekable();
    let mut renamed = TokenStream::new();
    let mut in_item = false;
    while let Some(token) = tokens.next() {
        let next = tokens.peek();
        let in_path = matches!(next, Some(TokenTree::Punct(next)) if next.as_char() == ':');
        let is_skipped = in_item;
        in_item = match &token {
            TokenTree::Ident(word) if word == "use" => true,
            TokenTree::Ident(word) if word == "fn" => {
                in_item || matches!(next, Some(TokenTree::Ident(_)))
            }
            TokenTree::Punct(punct) if punct.as_char() == ';' => false,
            TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => false,
            _ => in_item,
        };
        renamed.extend([match token {
            token if is_skipped => token,
            TokenTree::Ident(ident) if ident == "self" && !in_path => name.clone().into(),
            TokenTree::Group(group) => {
                let mut inner = Group::new(group.delimiter(), rename_self(group.stream(), name));
                inner.set_span(group.span());
                inner.into()
            }
            other => other,
        }]);
    }
    renamed
}
