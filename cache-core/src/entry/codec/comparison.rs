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
use std::sync::{Arc, LazyLock, Once};

use arc_swap::ArcSwap;

use crate::entry::debug_text;

/// Room for the `Debug` text of most values.
const USUAL_TEXT: usize = 1000;

pub(crate) type Equality<T> = fn(&T, &T) -> bool;
pub(crate) type Format<T> = fn(&T, &mut fmt::Formatter<'_>) -> fmt::Result;

/// One `#[declare_cache]`. The function calls [`compare_by`] for its value.
pub struct DeclaredValue(pub fn());

inventory::collect!(DeclaredValue);

/// The traits that `T` is known to have.
type Traits<T> = (Option<Equality<T>>, Option<Format<T>>);

type AnyTraits = Arc<dyn Any + Send + Sync>;

/// Holds a `Traits<T>` under the id of `T`. Every miss reads it, so that must write to nothing shared.
static KNOWN: LazyLock<ArcSwap<BTreeMap<TypeId, AnyTraits>>> = LazyLock::new(ArcSwap::default);

fn look_up(id: TypeId, take: &mut dyn FnMut(&dyn Any)) {
    if let Some(traits) = KNOWN.load().get(&id) {
        take(&**traits);
    }
}

fn record(id: TypeId, traits: &AnyTraits) {
    KNOWN.rcu(|known| {
        let mut known = BTreeMap::clone(known);
        known.insert(id, Arc::clone(traits));
        known
    });
}

fn known<T: 'static>() -> Traits<T> {
    let mut known = (None, None);
    look_up(TypeId::of::<T>(), &mut |traits| {
        if let Some(&traits) = traits.downcast_ref() {
            known = traits;
        }
    });
    known
}

/// A generic function may see fewer traits than the type has, so this only ever adds.
pub fn compare_by<T: 'static>(equality: Option<Equality<T>>, format: Option<Format<T>>) {
    let old = known::<T>();
    if (old.0.is_none() && equality.is_some()) || (old.1.is_none() && format.is_some()) {
        let traits: Traits<T> = (old.0.or(equality), old.1.or(format));
        record(TypeId::of::<T>(), &(Arc::new(traits) as AnyTraits));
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
