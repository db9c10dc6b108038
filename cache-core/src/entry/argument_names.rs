//! Tells whether two functions have the same arguments in another order.

use xxhash_rust::xxh3::xxh3_64;

/// The bits that are the same for every order of the names.
const SET: u32 = 0xffff_0000;
/// The bits that tell orders apart. The last two are left for an owner's flags.
const ORDER: u32 = 0x0000_fffc;

/// Takes a list such as `(from,to)`. It gives 0 for no names.
pub(super) fn hash(names: &str) -> u32 {
    if names.is_empty() {
        return 0;
    }
    let names = names
        .split(['(', ',', ')'])
        .map(|it| it.trim_start_matches('_'));
    let (set, order) = names.fold((0_u32, 0_u32), |(set, order), name| {
        let hash = (xxh3_64(name.as_bytes()) >> 32) as u32;
        (set.wrapping_add(hash), order.rotate_left(5) ^ hash)
    });
    (set & SET).max(1 << 16) | (order & ORDER)
}

#[inline]
pub(super) fn are_swapped(one: u32, other: u32) -> bool {
    one != other && one & SET != 0 && one & SET == other & SET
}
