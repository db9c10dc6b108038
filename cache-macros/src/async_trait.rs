//! Recognizes a method that `#[async_trait]` has rewritten to return a boxed future.

use proc_macro2::TokenStream;
use syn::parse::Parser;
use syn::visit::Visit;
use syn::{AssocType, Block, Expr, Ident, Pat, Signature, Stmt, Type};

use crate::variables;

/// The `T` of a return type such as `Pin<Box<dyn Future<Output = T>>>`.
pub(crate) fn output(signature: &Signature) -> Option<Type> {
    struct FindOutput(Option<Type>);
    impl Visit<'_> for FindOutput {
        fn visit_assoc_type(&mut self, found: &AssocType) {
            if found.ident == "Output" {
                self.0 = Some(found.ty.clone());
            }
        }
    }

    let mut find = FindOutput(None);
    find.visit_return_type(&signature.output);
    find.0
}

/// The statements inside a body that is exactly `Box::pin(async move { .. })`.
pub(crate) fn statements(body: TokenStream) -> Option<Vec<Stmt>> {
    let body = Block::parse_within.parse2(body).ok()?;
    let [Stmt::Expr(Expr::Call(call), None)] = body.as_slice() else {
        return None;
    };
    let (Expr::Path(callee), Expr::Async(future)) = (&*call.func, call.args.first()?) else {
        return None;
    };
    let mut path = callee.path.segments.iter().rev();
    (path.next()?.ident == "pin" && path.next()?.ident == "Box").then(|| future.block.stmts.clone())
}

/// If this statement rebinds an argument, gives its name in the signature and the user's pattern
/// for it. Such a statement is `let mut name = name;`, or `let PATTERN = { let __arg0 = __arg0;
/// __arg0 };`.
pub(crate) fn rebinding(statement: &Stmt) -> Option<(&Ident, &Pat)> {
    let Stmt::Local(local) = statement else {
        return None;
    };
    let name = match (&local.pat, &*local.init.as_ref()?.expr) {
        (Pat::Ident(bound), Expr::Path(value)) if value.path.is_ident(&bound.ident) => &bound.ident,
        (_, Expr::Block(init)) => match init.block.stmts.last()? {
            Stmt::Expr(value, None) => {
                variables::root_of(value).filter(|name| is_generated_name(name))?
            }
            _ => return None,
        },
        _ => return None,
    };
    Some((name, &local.pat))
}

/// `#[async_trait]` replaces a pattern in the signature with a name such as `__arg0`.
fn is_generated_name(name: &Ident) -> bool {
    name.to_string().starts_with("__arg")
}
