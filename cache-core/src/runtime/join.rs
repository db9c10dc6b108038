//! Awaits futures of which there is usually just one.

use futures_util::FutureExt;
use futures_util::future::{Either, join_all};
use smallvec::{SmallVec, smallvec};

/// As `join_all`, but a single future needs no allocation.
pub(crate) fn join_each<F: Future, I: ExactSizeIterator<Item = F>>(
    mut futures: I,
) -> impl Future<Output = SmallVec<[F::Output; 1]>> + use<F, I> {
    if futures.len() == 1
        && let Some(only) = futures.next()
    {
        return Either::Left(only.map(|output| smallvec![output]));
    }
    Either::Right(join_all(futures).map(SmallVec::from_vec))
}
