//! Checks that the arguments of a `background` function can be copied into its task.
//!
//! The compiler would refuse the same arguments, but with an error about the generated closure.

use proc_macro2::TokenStream;
use syn::visit::{self, Visit};
use syn::{
    Error, FnArg, Lifetime, ParenthesizedGenericArguments, ReceiverKind, Result, Type, TypeFnPtr,
    TypeReference,
};

use crate::function::{Function, referent, ungroup_type};
use crate::variables;

const MUT_REFERENCE: &str = "`background` runs the body on copies of its arguments, so it cannot \
                             change one through `&mut`; take a shared reference or an owned value";
const BORROWS: &str = "`background` needs a copy of this argument that borrows nothing; use an \
                       owned type inside it, such as `String` for `&str`";

pub(crate) fn check(function: &Function) -> Result<()> {
    let mut inputs = function.signature.inputs.iter();
    inputs.try_for_each(|input| check_input(input, &function.body))
}

fn check_input(input: &FnArg, body: &TokenStream) -> Result<()> {
    let input = match input {
        FnArg::Typed(input) => input,
        FnArg::Receiver(receiver) => {
            return match receiver.kind {
                ReceiverKind::Reference(_, _, Some(_)) => {
                    Err(Error::new_spanned(receiver, MUT_REFERENCE))
                }
                _ => Ok(()),
            };
        }
    };
    let ty = ungroup_type((*input.ty).clone());
    if matches!(&ty, Type::Reference(it) if it.mutability.is_some()) {
        return Err(Error::new_spanned(input, MUT_REFERENCE));
    }
    let mut borrows = FindBorrow(false);
    borrows.visit_type(&referent(&ty).unwrap_or(ty));
    let is_used = |name| variables::mentions(body.clone(), name);
    if borrows.0 && variables::bound_by(&input.pat).iter().any(is_used) {
        return Err(Error::new_spanned(input, BORROWS));
    }
    Ok(())
}

/// Finds a reference or a lifetime that is elided, and so is not `'static`.
struct FindBorrow(bool);

impl Visit<'_> for FindBorrow {
    fn visit_type_reference(&mut self, reference: &TypeReference) {
        self.0 |= reference.lifetime.is_none();
        visit::visit_type_reference(self, reference);
    }

    // A named lifetime may be `'static` through a bound, so it is left to the compiler.
    fn visit_lifetime(&mut self, lifetime: &Lifetime) {
        self.0 |= lifetime.ident == "_";
    }

    // References in the signature of a function pointer or an `Fn` bound are not held by the value.
    fn visit_type_fn_ptr(&mut self, _: &TypeFnPtr) {}

    fn visit_parenthesized_generic_arguments(&mut self, _: &ParenthesizedGenericArguments) {}
}
