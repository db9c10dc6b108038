//! Fetches what it takes to check the inputs of a stored entry. That is only their headers, so the check costs
//! the same for large values as for small ones.

use futures_util::future::{try_join, try_join_all};

use super::budget::Budget;
use super::cache::{L2Cache, Unavailable};
use super::span_outcome::SpanOutcome;
use crate::entry::{DependencyList, FormatError, Header, LONGEST_HEADER, VoidFlag};
use crate::nested::{ChangedInputs, Inputs, ValidInputs};
use crate::runtime::MonoTime;
use crate::store::{Key, StoreError, Stored};

/// How much of an input is fetched at first: a header with about five tags. Each further try fetches
/// [`GROWTH`] times as much.
const FIRST_FETCH: usize = 256;
const GROWTH: usize = 8;

/// The header of each input in the store, in the order of the list.
struct Headers(Vec<Option<(Header, Stored)>>);

impl SpanOutcome for Headers {}

impl L2Cache<'_> {
    /// Starts to watch what `list` names. It comes before the store is asked about any of it. `None`
    /// if this instance's settings rule the inputs out, whatever the store has.
    pub(super) fn watch_inputs(
        &self,
        key: &Key,
        list: DependencyList,
        has_body: bool,
    ) -> Result<Option<Inputs>, Unavailable> {
        let void = VoidFlag::default();
        // It comes first, so that a reload either shows in the policies or sets the flag.
        self.dependents.watch(list.targets(), &void);
        if self.level.outbox.backlog.covers(list.targets()) {
            return Err(Unavailable);
        }
        let readers = self
            .readers
            .get()
            .and_then(std::sync::Weak::upgrade)
            .ok_or(Unavailable)?;
        let inputs = Inputs::new(list, void, &*readers, has_body);
        Ok(inputs.inspect(|it| {
            self.level
                .require_lease_for(&it.dependencies.list, key.cache());
        }))
    }

    /// Compares `inputs` with the store. Their headers and stamps share one round trip.
    pub(super) async fn check_inputs(
        &self,
        inputs: &Inputs,
        floor: MonoTime,
        budget: &Budget,
    ) -> Result<Result<ValidInputs, ChangedInputs>, Unavailable> {
        let list = &inputs.dependencies.list;
        let stamps = self.stamps.watch(list.groups());
        let reads = list.entries.iter().map(|(key, _)| self.read_header(key));
        let headers = self.call(
            "read",
            budget,
            Box::pin(async { try_join_all(reads).await.map(Headers) }),
        );
        let (headers, snapshot) = try_join(headers, self.snapshot(&stamps, floor, budget)).await?;
        let groups = stamps.iter().map(|it| it.group());
        let in_force = groups.zip(snapshot.values.iter().copied()).collect();
        Ok(inputs.compare(
            &headers.0,
            (&in_force, snapshot.as_of),
            self.policy.is_strict(),
        ))
    }

    /// `None` if the slot has no entry that can be read.
    async fn read_header(&self, key: &Key) -> Result<Option<(Header, Stored)>, StoreError> {
        let mut len = FIRST_FETCH;
        while let Some(stored) = self.session().read(key, Some(len)).await? {
            let may_have_more = stored.bytes.len() >= len && len < LONGEST_HEADER;
            match Header::decode(&mut stored.bytes.clone(), &self.level.client.namespace, key) {
                Err(FormatError::CutShort) if may_have_more => len *= GROWTH,
                header => return Ok(header.ok().map(|it| (it, stored))),
            }
        }
        Ok(None)
    }
}
