//! Tells from a signature whether a function is given a database transaction, or may be.

use syn::visit::{self, Visit};
use syn::{Path, Signature, TraitBound, Type, TypeReference};

/// The traits by which sqlx, tokio-postgres and `SeaORM` take a pool and a transaction alike.
const EXECUTORS: [&str; 4] = ["Executor", "Acquire", "GenericClient", "ConnectionTrait"];

/// What the names of a function's parameter types suggest.
#[derive(Clone, Copy, Default)]
pub(crate) struct Database {
    pub(crate) is_transaction: bool,
    /// It takes `&mut` of a connection, or an executor. A transaction can stand for either.
    pub(crate) may_be_transaction: bool,
}

impl Database {
    pub(crate) fn of(signature: &Signature) -> Self {
        let mut found = Self::default();
        found.visit_generics(&signature.generics);
        for input in &signature.inputs {
            found.visit_fn_arg(input);
        }
        found.may_be_transaction |= found.is_transaction;
        found
    }
}

fn ends_with(path: &Path, suffix: &str) -> bool {
    let name = path.segments.last();
    name.is_some_and(|it| it.ident.to_string().ends_with(suffix))
}

impl Visit<'_> for Database {
    /// It does not look inside type arguments: a `Vec<Transaction>` is a list of payments.
    fn visit_path(&mut self, path: &Path) {
        self.is_transaction |= ends_with(path, "Transaction");
    }

    fn visit_type_reference(&mut self, reference: &TypeReference) {
        self.may_be_transaction |= reference.mutability.is_some()
            && matches!(&*reference.elem, Type::Path(it) if ends_with(&it.path, "Connection"));
        visit::visit_type_reference(self, reference);
    }

    fn visit_trait_bound(&mut self, bound: &TraitBound) {
        self.may_be_transaction |= EXECUTORS.iter().any(|it| ends_with(&bound.path, it));
    }
}
