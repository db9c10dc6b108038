//! Users' own measures of the memory that a value takes.

use super::value::{AnyValue, Value};

type Weigher = Box<dyn Fn(&AnyValue) -> Option<usize> + Send + Sync>;

/// Each gives `None` for a value of another type.
#[derive(Default)]
pub(crate) struct Weighers(Vec<Weigher>);

impl Weighers {
    pub(crate) fn add<T: Value>(&mut self, weigh: impl Fn(&T) -> usize + Send + Sync + 'static) {
        self.0
            .push(Box::new(move |value| value.downcast().map(&weigh)));
    }

    /// What `value` counts for against `l1_max_bytes`. The latest weigher of its type decides.
    pub(crate) fn weigh(&self, value: Option<&AnyValue>, estimate: usize) -> u32 {
        let own = value.and_then(|value| self.0.iter().rev().find_map(|weigh| weigh(value)));
        u32::try_from(own.unwrap_or(estimate)).unwrap_or(u32::MAX)
    }
}
