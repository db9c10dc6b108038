//! Checks that the *inputs* of a stored entry, the entries that it was made from, are still in the
//! store and still valid.
//!
//! The entry records which fill of each key it read. Any write to a key removes or marks that fill,
//! so a writer needs to know nothing of the entries that depend on it. Only the inputs' headers are
//! fetched, so the check costs the same for large values as for small ones.

use std::sync::Arc;

use futures_util::future::{try_join, try_join_all};

use super::budget::Budget;
use super::cache::{L2Cache, Unavailable};
use super::span_outcome::SpanOutcome;
use crate::entry::{
    Dependencies, DependencyList, FillId, FormatError, Header, InputPolicy, LONGEST_HEADER,
    RecordedStamp, Standing, UnconfirmedLimit, VoidFlag,
};
use crate::runtime::MonoTime;
use crate::store::{Group, Key, StampValue, StoreError, StoreTime, Stored};

/// How much of an input is fetched at first: a header with about five tags. Each further try fetches
/// [`GROWTH`] times as much.
const FIRST_FETCH: usize = 256;
const GROWTH: usize = 8;

/// The inputs of an entry that this instance watches, and has yet to check.
pub(super) struct Inputs {
    pub(super) dependencies: Arc<Dependencies>,
    /// By the escaped name of the cache.
    policies: foldhash::HashMap<Box<str>, InputPolicy>,
}

/// Inputs that are all valid.
pub(super) struct ValidInputs {
    /// They reflect every write before this.
    pub(super) as_of: MonoTime,
    /// When the first of them stops being fresh, under this instance's TTLs.
    pub(super) fresh_until: Option<StoreTime>,
}

/// Inputs of which the store has lost or replaced some.
pub(crate) struct ChangedInputs {
    pub(crate) dependencies: Arc<Dependencies>,
    /// For each key that has changed, the valid fill that the store has now.
    pub(crate) fills: foldhash::HashMap<Key, Option<FillId>>,
}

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
        let policy = |cache: &str| {
            let policy = readers.input_policy(cache, has_body)?;
            let is_usable = policy.version.is_some() && (list.is_strict || !policy.is_strict);
            is_usable.then(|| (cache.into(), policy))
        };
        let Some(policies): Option<foldhash::HashMap<_, _>> =
            list.caches().into_iter().map(policy).collect()
        else {
            return Ok(None);
        };
        self.level.require_lease_for(&list, key.cache());
        let limits = policies.values().map(|it| it.unconfirmed);
        let unconfirmed = limits.fold(UnconfirmedLimit::NONE, UnconfirmedLimit::and);
        Ok(Some(Inputs {
            dependencies: Arc::new(Dependencies::new(list, void, unconfirmed, 1)),
            policies,
        }))
    }

    /// Compares `inputs` with the store. Their headers and stamps share one round trip.
    pub(super) async fn check_inputs(
        &self,
        Inputs {
            dependencies,
            policies,
        }: &Inputs,
        floor: MonoTime,
        budget: &Budget,
    ) -> Result<Result<ValidInputs, ChangedInputs>, Unavailable> {
        let list = &dependencies.list;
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

        let is_strict = list.is_strict || self.policy.is_strict();
        let (mut fresh_until, mut fills) = (None, foldhash::HashMap::default());
        for ((key, fill), found) in list.entries.iter().zip(&headers.0) {
            let valid = found.as_ref().zip(policies.get(key.cache())).filter(
                |((header, stored), policy)| {
                    policy.version == Some(header.version)
                        && stored.purged_at.is_none()
                        && !header.times.may_lack_a_lost_write(stored, is_strict)
                        && has_stamps_in_force(key, header, &in_force)
                },
            );
            match valid {
                Some(((header, _), policy)) if Some(header.fill) == *fill => {
                    let until = policy.fresh_until(&header.times);
                    fresh_until = Some(until.min(fresh_until.unwrap_or(until)));
                }
                other => _ = fills.insert(key.clone(), other.map(|((header, _), _)| header.fill)),
            }
        }
        Ok(if fills.is_empty() {
            Ok(ValidInputs {
                as_of: snapshot.as_of,
                fresh_until,
            })
        } else {
            Err(ChangedInputs {
                dependencies: Arc::clone(dependencies),
                fills,
            })
        })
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

fn has_stamps_in_force(
    key: &Key,
    header: &Header,
    in_force: &foldhash::HashMap<&Group, StampValue>,
) -> bool {
    let cache = (Group::Cache(key.cache().into()), header.cache_stamp);
    let tags = header.tags.iter();
    let tags = tags.map(|(name, recorded)| (Group::Tag(Arc::clone(name)), *recorded));
    let is_valid = |(group, then): (Group, RecordedStamp)| {
        in_force
            .get(&group)
            .is_some_and(|&now| then.standing(now, header.times.written) == Standing::Valid)
    };
    tags.chain([cache]).all(is_valid)
}
