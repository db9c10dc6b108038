//! The annotated function, as written or as `#[async_trait]` has rewritten it.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, TokenStreamExt};
use syn::parse::{Parse, ParseStream};
use syn::visit::Visit;
use syn::{
    AttrStyle, Attribute, Error, FnArg, GenericArgument, GenericParam, Ident, Pat, PathArguments,
    ReceiverKind, Result, ReturnType, Signature, Stmt, Type, TypeImplTrait, Visibility, token,
};

use crate::{async_trait, variables};

/// A function whose body stays unparsed, so that a half-typed body keeps its editor support.
#[derive(Clone)]
pub(crate) struct RawFunction {
    pub(crate) attributes: Vec<Attribute>,
    visibility: Visibility,
    pub(crate) signature: Signature,
    braces: token::Brace,
    pub(crate) body: TokenStream,
}

impl Parse for RawFunction {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let mut attributes = input.call(Attribute::parse_outer)?;
        let (visibility, signature) = (input.parse()?, input.parse()?);
        let content;
        let braces = syn::braced!(content in input);
        attributes.extend(content.call(Attribute::parse_inner)?);
        Ok(Self {
            attributes,
            visibility,
            signature,
            braces,
            body: content.parse()?,
        })
    }
}

impl ToTokens for RawFunction {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let is_outer = |attribute: &&Attribute| matches!(attribute.style, AttrStyle::Outer);
        tokens.append_all(self.attributes.iter().filter(is_outer));
        self.visibility.to_tokens(tokens);
        self.signature.to_tokens(tokens);
        self.braces.surround(tokens, |tokens| {
            tokens.append_all(self.attributes.iter().filter(|a| !is_outer(a)));
            self.body.to_tokens(tokens);
        });
    }
}

/// A variable that the signature binds.
pub(crate) struct Variable {
    pub(crate) name: Ident,
    pub(crate) is_mut: bool,
    /// The `T` of an argument of type `&T`. Such an argument is still usable after the body, which
    /// cannot move it.
    pub(crate) referent: Option<Type>,
}

/// What the attributes need to know of the function.
pub(crate) struct Function {
    pub(crate) signature: Signature,
    pub(crate) variables: Vec<Variable>,
    /// The return type as it was written, also under `#[async_trait]`.
    pub(crate) output: Type,
    pub(crate) body: TokenStream,
    /// Set under `#[async_trait]`: the statements by which its block binds the arguments.
    pub(crate) async_trait_bindings: Option<Vec<Stmt>>,
}

impl Function {
    pub(crate) fn new(item: &RawFunction) -> Result<Self> {
        let signature = item.signature.clone();
        let future = async_trait::output(&signature).filter(|_| signature.asyncness.is_none());
        let (output, body, async_trait_bindings) = if let Some(output) = future {
            let Some(block) = async_trait::statements(item.body.clone()) else {
                let message = "the cache cannot see into a future that a function returns; write \
                               `async fn`";
                return Err(Error::new_spanned(&signature.output, message));
            };
            let (patterns, rest): (_, Vec<_>) = block
                .into_iter()
                .partition(|statement| async_trait::rebinding(statement).is_some());
            (output, quote::quote!(#(#rest)*), Some(patterns))
        } else if let Some(word) = &signature.constness {
            return Err(Error::new(
                word.span,
                "a cached function cannot be `const`; remove this",
            ));
        } else {
            let output = match &signature.output {
                ReturnType::Type(_, output) => (**output).clone(),
                ReturnType::Default => syn::parse_quote_spanned!(signature.ident.span()=> ()),
            };
            (output, item.body.clone(), None)
        };
        Ok(Self {
            variables: variables(
                &signature,
                async_trait_bindings.as_deref().unwrap_or_default(),
            ),
            signature,
            output: ungroup_type(output),
            body,
            async_trait_bindings,
        })
    }

    pub(crate) fn is_async(&self) -> bool {
        self.signature.asyncness.is_some() || self.async_trait_bindings.is_some()
    }

    pub(crate) fn variable(&self, name: &Ident) -> Option<&Variable> {
        self.variables.iter().find(|known| known.name == *name)
    }

    /// The span of the first type parameter, const parameter or `impl Trait` argument, if any.
    pub(crate) fn generic_span(&self) -> Option<Span> {
        struct FindImpl(Option<Span>);
        impl Visit<'_> for FindImpl {
            fn visit_type_impl_trait(&mut self, found: &TypeImplTrait) {
                self.0.get_or_insert(found.impl_token.span);
            }
        }

        let mut parameters = self.signature.generics.params.iter();
        let mut find = FindImpl(parameters.find_map(|parameter| match parameter {
            GenericParam::Type(parameter) => Some(parameter.ident.span()),
            GenericParam::Const(parameter) => Some(parameter.ident.span()),
            GenericParam::Lifetime(_) => None,
        }));
        for input in &self.signature.inputs {
            find.visit_fn_arg(input);
        }
        find.0
    }

    /// The return type, if it is a single identifier and so may be a type parameter.
    pub(crate) fn bare_output(&self) -> Option<&Ident> {
        match &self.output {
            Type::Path(path) if path.qself.is_none() => path.path.get_ident(),
            _ => None,
        }
        .filter(|name| *name != "Self")
    }

    /// Whether the return type may be one that a caller chooses: `T`, or `T::Value`.
    pub(crate) fn may_be_opaque(&self) -> bool {
        let Type::Path(output) = &self.output else {
            return false;
        };
        let segments = &output.path.segments;
        segments.first().is_some_and(|first| first.ident != "Self")
            && segments.last().is_some_and(|last| last.arguments.is_none())
    }
}

fn variables(signature: &Signature, rebindings: &[Stmt]) -> Vec<Variable> {
    let mut variables = Vec::new();
    for input in &signature.inputs {
        match input {
            FnArg::Receiver(receiver) => {
                let span = receiver.self_token.span;
                variables.push(Variable {
                    name: Ident::new("self", span),
                    is_mut: false,
                    referent: match &receiver.kind {
                        ReceiverKind::Reference(_, _, None) => {
                            Some(syn::parse_quote_spanned!(span=> Self))
                        }
                        ReceiverKind::Typed(_, ty) => referent(ty),
                        _ => None,
                    },
                });
            }
            FnArg::Typed(input) => {
                // Under `#[async_trait]`, use the pattern that a generated `__argN` is rebound to.
                // If none is found, keep `__argN` itself, or an implicit key would lack this
                // argument.
                let names = variables::bound_by(&input.pat);
                let pattern = rebindings
                    .iter()
                    .filter_map(async_trait::rebinding)
                    .find(|(name, _)| names.contains(name))
                    .map_or(&*input.pat, |(_, pattern)| pattern);
                let (is_mut, referent) = match pattern {
                    Pat::Ident(whole) => (whole.mutability.is_some(), referent(&input.ty)),
                    _ => (false, None),
                };
                variables.extend(
                    variables::bound_by(pattern)
                        .into_iter()
                        .map(|name| Variable {
                            name,
                            is_mut,
                            referent: referent.clone(),
                        }),
                );
            }
        }
    }
    variables
}

/// The `T` of `&T`.
pub(crate) fn referent(ty: &Type) -> Option<Type> {
    match ungroup_type(ty.clone()) {
        Type::Reference(it) if it.mutability.is_none() => Some(ungroup_type(*it.elem)),
        _ => None,
    }
}

/// Removes parentheses, and the invisible ones that `macro_rules!` puts around a type.
pub(crate) fn ungroup_type(ty: Type) -> Type {
    match ty {
        Type::Group(group) => ungroup_type(*group.elem),
        Type::Paren(paren) => ungroup_type(*paren.elem),
        other => other,
    }
}

/// The `T` of `wrapper<T>`.
pub(crate) fn argument_of(wrapper: &str, ty: &Type) -> Option<Type> {
    let Type::Path(path) = ungroup_type(ty.clone()) else {
        return None;
    };
    let last = path.path.segments.last().filter(|s| s.ident == wrapper)?;
    let PathArguments::AngleBracketed(arguments) = &last.arguments else {
        return None;
    };
    match arguments.args.first()? {
        GenericArgument::Type(argument) => Some(argument.clone()),
        _ => None,
    }
}
