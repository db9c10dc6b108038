//! Never the wrong value.

use super::scene::Scene;
use super::{Promise, Rule, Verdict};
use crate::history::{Event, Op, Outcome};

#[derive(Debug)]
pub(super) struct Provenance;

impl Rule for Provenance {
    fn see(&mut self, event: Event, scene: &Scene, verdict: &mut Verdict) {
        let Event::Ended(call, outcome) = event else {
            return;
        };
        let Some(Op::Read(_, cell)) = scene.calls.get(&call).map(|open| open.op) else {
            return;
        };
        let row = scene.row(cell.row());
        let right = match outcome {
            Outcome::Saw(value) => {
                (value.fleet, value.cell) == (scene.setup.fleet, cell)
                    && value.version <= row.current.version
            }
            Outcome::Absent => row.last_deleted.is_some(),
            _ => return,
        };
        verdict.require(Promise::RightValue, right, || {
            format!("{call:?} asked for {cell:?} and got {outcome:?}")
        });
    }
}
