//! Tells from a signature whether a function is given a database transaction, or may be.

use syn::visit::{self, Visit};
use syn::{Path, TraitBound, Type, TypeReference};

use crate::function::Function;

/// The traits by which sqlx, tokio-postgres and `SeaORM` take a pool and a transaction alike.
const EXECUTORS: [&str; 4] = ["Executor", "Acquire", "GenericClient", "ConnectionTrait"];

/// Whether it takes a transaction of a database library, `&mut` of a connection, or an executor.
/// `cache-core` looks at the types of the arguments too, once the compiler has resolved them.
pub(crate) fn may_be_transaction(function: &Function) -> bool {
    let signature = &function.signature;
    let mut found = Connection {
        is_blocking: !function.is_async(),
        may_be_transaction: false,
    };
    found.visit_generics(&signature.generics);
    for input in &signature.inputs {
        found.visit_fn_arg(input);
    }
    found.may_be_transaction
}

struct Connection {
    /// A synchronous client may lend a transaction as `&Connection`, as rusqlite does, or as an
    /// `impl Connection`, as Diesel does.
    is_blocking: bool,
    may_be_transaction: bool,
}

fn ends_with(path: &Path, suffix: &str) -> bool {
    let name = path.segments.last();
    name.is_some_and(|it| it.ident.to_string().ends_with(suffix))
}

impl Visit<'_> for Connection {
    /// It does not look inside type arguments: a `Vec<Transaction>` is a list of payments.
    fn visit_path(&mut self, path: &Path) {
        let is_named = ends_with(path, "Transaction");
        let borrows = path
            .segments
            .last()
            .is_some_and(|it| !it.arguments.is_none());

        self.may_be_transaction |= (is_named && borrows) || ends_with(path, "DatabaseTransaction");
    }

    fn visit_type_reference(&mut self, reference: &TypeReference) {
        self.may_be_transaction |= (self.is_blocking || reference.mutability.is_some())
            && matches!(&*reference.elem, Type::Path(it) if ends_with(&it.path, "Connection"));
        visit::visit_type_reference(self, reference);
    }

    fn visit_trait_bound(&mut self, bound: &TraitBound) {
        self.may_be_transaction |= EXECUTORS.iter().any(|it| ends_with(&bound.path, it))
            || (self.is_blocking && ends_with(&bound.path, "Connection"));
    }
}
