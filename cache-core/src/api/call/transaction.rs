//! Tells from the types of a function's arguments whether it was given a database transaction.
//!
//! The compiler's names for them see through aliases and type parameters, which a macro cannot.

use std::any::type_name;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// These hold one value and stand for it, as does any guard. A `Vec<Transaction>` is a list of payments.
const WRAPPERS: [&str; 10] = [
    "Option", "Box", "Arc", "Rc", "Pin", "Mutex", "RwLock", "RefCell", "Ref", "RefMut",
];
const DATABASE_CRATES: [&str; 8] = [
    "sqlx_core",
    "postgres",
    "tokio_postgres",
    "deadpool_postgres",
    "sea_orm",
    "rusqlite",
    "mysql_async",
    "libsql",
];

/// One argument of a cached function.
#[derive(Clone, Copy)]
pub struct Argument {
    type_name: &'static str,
    is_in_key: bool,
}

/// How sure it is that an argument is a database transaction.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Likelihood {
    No,
    /// It may be a payment, as a `&PaymentTransaction` is.
    Possible,
    Likely,
}

impl Argument {
    /// An `Option` that is `None` holds no transaction.
    #[inline]
    #[must_use]
    pub fn new<T>(_argument: &T, is_absent: bool) -> Self {
        Self {
            type_name: if is_absent { "" } else { type_name::<T>() },
            is_in_key: false,
        }
    }

    #[inline]
    #[must_use]
    pub fn in_key(self, is_in_key: bool) -> Self {
        Self { is_in_key, ..self }
    }

    fn likelihood(self) -> Likelihood {
        let (mut rest, mut is_mut, mut is_lent) = (self.type_name, false, false);
        let (path, name) = loop {
            // Newer compilers write lifetimes too.
            rest = rest.trim_start_matches("'_, ");
            while let Some(referent) = rest.strip_prefix('&') {
                (is_lent, is_mut) = (true, is_mut || referent.starts_with("mut "));
                rest = referent.trim_start_matches("mut ");
            }
            let path = rest.split(['<', '>', ',']).next().unwrap_or(rest);
            let name = path.rsplit("::").next().unwrap_or(path);
            match rest[path.len()..].strip_prefix('<') {
                Some(inner) if WRAPPERS.contains(&name) || name.ends_with("Guard") => rest = inner,
                // The locks of `parking_lot` name their raw lock first.
                None if name.starts_with("Raw") && rest[path.len()..].starts_with(", ") => {
                    rest = &rest[path.len() + 2..];
                }
                _ => break (path, name),
            }
        };
        let library = path.split("::").next().unwrap_or(path);
        if !name.ends_with("Transaction") {
            Likelihood::No
        } else if DATABASE_CRATES.contains(&library) {
            Likelihood::Likely
        } else if self.is_in_key && !is_mut {
            Likelihood::No
        } else if !self.is_in_key && (is_mut || (is_lent && name == "Transaction")) {
            Likelihood::Likely
        } else {
            Likelihood::Possible
        }
    }
}

/// Remembers one list of types that has no transaction, so that a hit reads no names.
pub(super) struct TransactionCheck(AtomicUsize);

impl TransactionCheck {
    pub(super) const fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    #[inline]
    pub(super) fn of(&self, arguments: &[Argument]) -> Likelihood {
        let address = |it: &Argument| it.type_name.as_ptr().addr() ^ it.type_name.len();
        let id = arguments
            .iter()
            .fold(0, |id: usize, it| id.rotate_left(17) ^ address(it));
        if self.0.load(Relaxed) == id {
            return Likelihood::No;
        }
        self.read_names(arguments, id)
    }

    #[cold]
    fn read_names(&self, arguments: &[Argument], id: usize) -> Likelihood {
        let highest = arguments.iter().map(|it| it.likelihood()).max();
        if highest == Some(Likelihood::No) && self.0.load(Relaxed) == 0 {
            self.0.store(id, Relaxed);
        }
        highest.unwrap_or(Likelihood::No)
    }
}
