//! Compares a value with its decoded copy by `PartialEq` and `Debug`, which see what serde skips.
//!
//! Generic code cannot ask whether a type has those traits, but a macro's expansion can. It records
//! them here, where puts, handles and write-behind find them too.

#![allow(
    missing_docs,
    missing_debug_implementations,
    reason = "these are public only for generated code"
)]

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::fmt::{self, Write as _};
use std::io::Write as _;
use std::sync::{LazyLock, Once};

use arc_swap::ArcSwap;

use crate::entry::debug_text;

/// Room for the `Debug` text of most values.
const USUAL_TEXT: usize = 1000;

/// A type's `==`, for values whose type is erased. So all else here is compiled once.
#[derive(Clone, Copy)]
pub struct Equality(TypeId, fn(&dyn Any, &dyn Any) -> bool);

/// A type's `Debug`, in the same way.
#[derive(Clone, Copy)]
pub struct Format(TypeId, fn(&dyn Any) -> Option<&dyn fmt::Debug>);

impl Equality {
    #[inline]
    pub(crate) fn of<T: PartialEq + 'static>() -> Self {
        Self(TypeId::of::<T>(), |a, b| {
            a.downcast_ref::<T>() == b.downcast_ref()
        })
    }
}

impl Format {
    #[inline]
    pub(crate) fn of<T: fmt::Debug + 'static>() -> Self {
        Self(TypeId::of::<T>(), |value| match value.downcast_ref::<T>() {
            Some(value) => Some(value),
            None => None,
        })
    }
}

/// One `#[declare_cache]`. The function calls [`compare_by`] for its value.
pub struct DeclaredValue(pub fn());

inventory::collect!(DeclaredValue);

/// The traits that each type is known to have. Every miss reads it, so that must write to nothing shared.
static KNOWN: LazyLock<ArcSwap<BTreeMap<TypeId, Traits>>> = LazyLock::new(ArcSwap::default);

type Traits = (Option<Equality>, Option<Format>);

fn known(id: TypeId) -> Traits {
    KNOWN.load().get(&id).copied().unwrap_or_default()
}

/// A generic function may see fewer traits than the type has, so this only ever adds.
pub fn compare_by(equality: Option<Equality>, format: Option<Format>) {
    let Some(id) = equality.map(|it| it.0).or(format.map(|it| it.0)) else {
        return;
    };
    let old = known(id);
    if (old.0.is_none() && equality.is_some()) || (old.1.is_none() && format.is_some()) {
        KNOWN.rcu(|known| {
            let mut known = BTreeMap::clone(known);
            let traits = known.entry(id).or_default();
            *traits = (traits.0.or(equality), traits.1.or(format));
            known
        });
    }
}

/// Asks both traits, since `==` may compare only an id, and `Debug` may hide a secret.
pub(super) fn differs(value: &dyn Any, copy: &dyn Any) -> bool {
    note_declared_values();
    let (equality, format) = known(value.type_id());
    // A value with a NaN is not even equal to itself.
    equality.is_some_and(|Equality(_, equal)| !equal(value, copy) && equal(value, value))
        || format
            .and_then(|Format(_, as_debug)| as_debug(value).zip(as_debug(copy)))
            .is_some_and(|(value, copy)| prints_differently(value, copy))
}

fn note_declared_values() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        for DeclaredValue(note) in inventory::iter::<DeclaredValue> {
            note();
        }
    });
}

fn prints_differently(value: &dyn fmt::Debug, copy: &dyn fmt::Debug) -> bool {
    let mut printed = String::with_capacity(USUAL_TEXT);
    _ = write!(printed, "{copy:?}");
    let mut rest = Expected(printed.as_bytes());
    if write!(rest, "{value:?}").is_ok() && rest.0.is_empty() {
        return false;
    }
    // A skipped field may be huge or hold a cycle, so the value gets no more room than its copy took.
    let mut text = vec![0; printed.len()];
    write!(text.as_mut_slice(), "{value:?}").is_err()
        || debug_text::digest(&String::from_utf8_lossy(&text)) != debug_text::digest(&printed)
}

/// The text that is still to come. Writing any other fails.
struct Expected<'a>(&'a [u8]);

impl fmt::Write for Expected<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0 = self.0.strip_prefix(text.as_bytes()).ok_or(fmt::Error)?;
        Ok(())
    }
}
