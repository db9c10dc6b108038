//! The rules that a cache's declaration has for all its values.

use super::answer::Answer;
use super::rules::{Inspected, Required};

/// A declaration's closures over a value, with copies of the parts of the key that they name.
#[allow(
    missing_debug_implementations,
    reason = "it is public only for generated code"
)]
pub struct DeclaredRules(pub(crate) Box<Describe>);

/// Gives an answer without a value, or `None` for a value of another type.
type Describe = dyn Fn(Inspected<'_>) -> Option<Answer> + Send + Sync;

impl DeclaredRules {
    /// Adds what they say of its value to what the caller's own closures have said.
    pub(crate) fn apply_to(&self, answer: &mut Answer) {
        let inspect = |value| Inspected {
            value,
            needs_ttl: true,
        };
        let Some(said) = answer.value.as_ref().map(inspect).and_then(&self.0) else {
            return;
        };
        let required = Required::of(answer).and(Required::of(&said));
        (answer.tags, answer.ttl) = (required.tags, required.ttl);
        answer.storable &= said.storable;
        answer.row_version = answer.row_version.or(said.row_version);
    }

    /// What they ask of the entry of a value.
    pub(crate) fn required(&self, inspected: Inspected<'_>) -> Option<Required> {
        self.0(inspected).as_ref().map(Required::of)
    }
}
