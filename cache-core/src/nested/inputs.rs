//! Checks that the *inputs* of a stored entry, the entries that it was made from, are still in the
//! store and still valid.
//!
//! The entry records which fill of each key it read. Any write to a key removes or marks that fill,
//! so a writer needs to know nothing of the entries that depend on it.

use std::sync::Arc;

use super::input_policy::{InputPolicy, Readers};
use crate::entry::{
    Dependencies, DependencyList, FillId, Header, RecordedStamp, Standing, UnconfirmedLimit,
    VoidFlag,
};
use crate::runtime::MonoTime;
use crate::store::{Group, Key, StampValue, StoreTime, Stored};

/// The inputs of an entry that this instance watches, and has yet to check.
pub(crate) struct Inputs {
    pub(crate) dependencies: Arc<Dependencies>,
    /// By the escaped name of the cache.
    policies: foldhash::HashMap<Box<str>, InputPolicy>,
}

/// Inputs that are all valid.
pub(crate) struct ValidInputs {
    /// They reflect every write before this.
    pub(crate) as_of: MonoTime,
    /// When the first of them stops being fresh, under this instance's TTLs.
    pub(crate) fresh_until: Option<StoreTime>,
}

/// Inputs of which the store has lost or replaced some.
pub(crate) struct ChangedInputs {
    pub(crate) dependencies: Arc<Dependencies>,
    /// For each key that has changed, the valid fill that the store has now.
    pub(crate) fills: foldhash::HashMap<Key, Option<FillId>>,
}

impl Inputs {
    /// `void` watches all that `list` names. `None` if this instance's settings rule the inputs out,
    /// whatever the store has.
    pub(crate) fn new(
        list: DependencyList,
        void: VoidFlag,
        readers: &dyn Readers,
        has_body: bool,
    ) -> Option<Self> {
        let policy = |cache: &str| {
            let policy = readers.input_policy(cache, has_body)?;
            let is_usable = policy.version.is_some() && (list.is_strict || !policy.is_strict);
            is_usable.then(|| (cache.into(), policy))
        };
        let policies: foldhash::HashMap<_, _> = list
            .caches()
            .into_iter()
            .map(policy)
            .collect::<Option<_>>()?;
        let limits = policies.values().map(|it| it.unconfirmed);
        let unconfirmed = limits.fold(UnconfirmedLimit::NONE, UnconfirmedLimit::and);
        Some(Self {
            dependencies: Arc::new(Dependencies::new(list, void, unconfirmed, 1)),
            policies,
        })
    }

    /// Compares them with the `headers` that the store has, in the order of the list, and with the stamps
    /// that were `in_force` there `as_of` some time. `is_strict` says whether the reader's cache is.
    pub(crate) fn compare(
        &self,
        headers: &[Option<(Header, Stored)>],
        (in_force, as_of): (&foldhash::HashMap<&Group, StampValue>, MonoTime),
        is_strict: bool,
    ) -> Result<ValidInputs, ChangedInputs> {
        let Self {
            dependencies,
            policies,
        } = self;
        let list = &dependencies.list;
        let is_strict = list.is_strict || is_strict;
        let (mut fresh_until, mut fills) = (None, foldhash::HashMap::default());
        for ((key, fill), found) in list.entries.iter().zip(headers) {
            let valid = found.as_ref().zip(policies.get(key.cache())).filter(
                |((header, stored), policy)| {
                    policy.version == Some(header.version)
                        && stored.purged_at.is_none()
                        && !header.times.may_lack_a_lost_write(stored, is_strict)
                        && has_stamps_in_force(key, header, in_force)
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
        if fills.is_empty() {
            Ok(ValidInputs { as_of, fresh_until })
        } else {
            Err(ChangedInputs {
                dependencies: Arc::clone(dependencies),
                fills,
            })
        }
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
