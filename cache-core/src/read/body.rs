//! Runs a caller's body, for a load or for an audit.

use std::sync::Arc;

use smallvec::SmallVec;
use tokio::sync::oneshot;

use super::call::Call;
use crate::audit::{Audit, Hit};
use crate::context::{Body, Context, Frame, FrameKind, HeldPermit, LoadKind};
use crate::entry::{Answer, Failure, SharedEntry};
use crate::nested::Collector;
use crate::runtime::MonoTime;

/// The [`index`](Call::index) of each key that a body is to load.
pub(crate) type Indices = SmallVec<[usize; 1]>;
/// An answer for each of those keys.
pub(crate) type Answers = SmallVec<[Answer; 1]>;
/// What the caller makes of its body's result.
pub(crate) type LoadOutcome = Result<Answers, Failure>;

/// Tells a `background` caller to move the read to a task. If it brings an entry, the caller is
/// answered with that, and does not wait for the task.
pub(crate) type Handover = oneshot::Sender<Option<SharedEntry>>;

pub(super) struct Loader {
    pub(super) body: Body<Indices, LoadOutcome>,
    pub(super) handover: Option<Handover>,
    /// A batch's caller is also given the hits of other keys, so it waits for the end of the path.
    pub(super) is_batch: bool,
}

/// One run of a body, as the cached calls inside it see it.
pub(super) struct BodyRun {
    pub(super) kind: LoadKind,
    pub(super) began: MonoTime,
    /// Whether its own cached reads must reflect every write before it began.
    pub(super) is_claimed: bool,
    pub(super) has_permit: bool,
    pub(super) may_release_caller: bool,
    pub(super) collector: Option<Collector>,
}

impl BodyRun {
    /// Gives what the body of `calls` runs in, and with. All have the cache and the context of `first`.
    pub(super) fn enter<'a>(
        self,
        first: &Call,
        calls: impl Iterator<Item = &'a Call>,
    ) -> (Context, Arc<Frame>, Indices) {
        let (keys, indices) = calls.map(|call| (call.key.clone(), call.index)).unzip();
        let permit = self.has_permit.then(|| HeldPermit::new(&first.cache));
        let (mut context, kind) = (
            first.context().clone(),
            FrameKind::Load {
                keys,
                kind: self.kind,
                permit,
                may_release_caller: self.may_release_caller,
            },
        );
        let frame = context.enter(
            first.instance.id,
            kind,
            self.began,
            self.is_claimed,
            self.collector,
        );
        (context, frame, indices)
    }
}

/// Runs the body once for those of `calls` that were picked for the audit and have hit.
pub(super) async fn audit(calls: &[&Call], Loader { body, handover, .. }: Loader) {
    let hits = calls.iter().enumerate().filter_map(|(position, call)| {
        let pick = call.audit.as_deref()?;
        let (key, value_type, declared) = (&call.key, call.reader.value_type, call.declared());
        Some(Hit {
            position,
            key,
            entry: pick.hit.get()?,
            value_type,
            declared,
            pick,
        })
    });
    let first = calls[0];
    let Some(audit) = Audit::begin(
        first.view(),
        hits.collect(),
        first.context(),
        handover.is_some(),
    )
    .await
    else {
        return;
    };
    let audited: Vec<_> = audit.hits.iter().map(|it| calls[it.position]).collect();
    let has_permit = audit.permit.is_some();
    let answers = async {
        if let Some(handover) = handover {
            first.detach();
            _ = handover.send(first.audited_hit());
            tokio::task::yield_now().await;
        }
        // As in a load that has a claim. Older values could differ from a right entry.
        let run = BodyRun {
            kind: LoadKind::Audit,
            began: first.instance.clock.event_time(),
            is_claimed: true,
            has_permit,
            may_release_caller: false,
            collector: first.follows_nested.then(|| Collector::new(false)),
        };
        let (context, frame, indices) = run.enter(first, audited.iter().copied());
        let span = tracing::info_span!(
            "cache.audit",
            cache = &*first.cache.name,
            keys = audited.len()
        );
        let answers = body
            .run_catching_panic(context, span, indices)
            .await?
            .ok()?;
        (!frame.has_used_stale()).then(|| answers.into_vec())
    };
    audit.finish(answers).await;
}
