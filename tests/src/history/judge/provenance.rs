//! Never the wrong value, nor one that is not committed.

use super::scene::Scene;
use super::{Promise, Rule, Verdict};
use crate::history::{Event, Op, Outcome};

#[derive(Debug)]
pub(super) struct Provenance;

impl Rule for Provenance {
    fn see(&mut self, event: Event, scene: &Scene, verdict: &mut Verdict) {
        if let Event::ReadInside { call, own } = event {
            let detail = || format!("{call:?} did not see its own write");
            verdict.require(Promise::Isolation, own, detail);
        }
        let Event::Ended(call, outcome) = event else {
            return;
        };
        let Some(Op::Read(_, cell)) = scene.calls.get(&call).map(|open| open.op) else {
            return;
        };
        let row = scene.row(cell.row());
        let right = match outcome {
            Outcome::Saw(value) | Outcome::Stale(value) => {
                if let Some(draft) = value.draft {
                    let committed = scene.version_of(value).is_some();
                    verdict.require(Promise::Isolation, committed, || {
                        format!("{call:?} got what {draft:?} has not committed")
                    });
                }
                let options = &scene.setup.options;
                let may_be_stale = options.serves_stale() || outcome == Outcome::Saw(value);
                (value.fleet, value.cell) == (scene.setup.fleet, cell)
                    && value.version <= row.current.version
                    && options.version(value.maker.instance) == options.version(call.instance)
                    && may_be_stale
            }
            Outcome::Absent => row.last_deleted.is_some(),
            _ => return,
        };
        verdict.require(Promise::RightValue, right, || {
            format!("{call:?} asked for {cell:?} and got {outcome:?}")
        });
    }
}
