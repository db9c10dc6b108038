//! `max_concurrent_loads`, which nothing excuses.

use super::scene::Scene;
use super::{Promise, Rule, Verdict};
use crate::history::Event;

#[derive(Debug)]
pub(super) struct Limit;

impl Rule for Limit {
    fn see(&mut self, event: Event, scene: &Scene, verdict: &mut Verdict) {
        if let Event::Running(instance, cache, loads) = event
            && let Some(limit) = scene.setup.options.max_concurrent_loads
        {
            verdict.require(Promise::LoadLimit, loads <= limit, || {
                format!("{instance:?} runs {loads} loads of {cache:?}")
            });
        }
    }
}
