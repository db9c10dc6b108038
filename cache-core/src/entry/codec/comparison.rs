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
use std::fmt;
use std::io::Write;
use std::sync::Once;

use parking_lot::RwLock;

use crate::entry::debug_text;

pub(crate) type Equality<T> = fn(&T, &T) -> bool;
pub(crate) type Format<T> = fn(&T, &mut fmt::Formatter<'_>) -> fmt::Result;

/// One `#[declare_cache]`. The function calls [`compare_by`] for its value.
pub struct DeclaredValue(pub fn());

inventory::collect!(DeclaredValue);

/// The traits that `T` is known to have.
type Traits<T> = (Option<Equality<T>>, Option<Format<T>>);

/// Holds a `Traits<T>` under the id of `T`.
static KNOWN: RwLock<BTreeMap<TypeId, Box<dyn Any + Send + Sync>>> = RwLock::new(BTreeMap::new());

fn known<T: 'static>() -> Traits<T> {
    match KNOWN.read().get(&TypeId::of::<T>()) {
        Some(traits) => traits.downcast_ref().copied().unwrap_or_default(),
        None => (None, None),
    }
}

/// A generic function may see fewer traits than the type has, so this only ever adds.
pub fn compare_by<T: 'static>(equality: Option<Equality<T>>, format: Option<Format<T>>) {
    let old = known::<T>();
    if (old.0.is_none() && equality.is_some()) || (old.1.is_none() && format.is_some()) {
        let traits: Traits<T> = (old.0.or(equality), old.1.or(format));
        KNOWN.write().insert(TypeId::of::<T>(), Box::new(traits));
    }
}

/// Asks both traits, since `==` may compare only an id, and `Debug` may hide a secret.
pub(super) fn differs<T: 'static>(value: &T, copy: &T) -> bool {
    note_declared_values();
    let (equality, format) = known::<T>();
    // A value with a NaN is not even equal to itself.
    if let Some(equal) = equality
        && !equal(value, copy)
        && equal(value, value)
    {
        return true;
    }
    match format {
        Some(format) => prints_differently(&Printed(value, format), &Printed(copy, format)),
        None => false,
    }
}

fn note_declared_values() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        for DeclaredValue(note) in inventory::iter::<DeclaredValue> {
            note();
        }
    });
}

struct Printed<'a, T>(&'a T, Format<T>);

impl<T> fmt::Debug for Printed<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.1(self.0, f)
    }
}

fn prints_differently(value: &dyn fmt::Debug, copy: &dyn fmt::Debug) -> bool {
    let copy = format!("{copy:?}");
    // A skipped field may be huge or hold a cycle, so the value gets no more room than its copy took.
    let mut text = vec![0; copy.len()];
    write!(text.as_mut_slice(), "{value:?}").is_err()
        || (text != copy.as_bytes()
            && debug_text::digest(&String::from_utf8_lossy(&text)) != debug_text::digest(&copy))
}
