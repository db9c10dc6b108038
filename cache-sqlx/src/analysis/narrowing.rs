//! Puts the scans in an order, in which each is narrowed by the values of earlier ones.
//!
//! `products.id = $1` narrows the products, and `brands.id = products.brand` then narrows the brands to
//! those of these products. While no such product changes, no other brand can matter. Two scans must
//! not narrow each other: if both lacked a value, nothing would notice its arrival in either.

use std::cmp::Reverse;

use super::scans::{Equality, Role, Scans};
use super::terms::Term;

/// Where the values may come from that narrow a scan. Each allows those before it too.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    Nothing,
    Arguments,
    Joins,
    /// The rows of the result.
    Page,
}

/// Each scan that is narrowed, with its equalities. A scan comes after those that narrow it.
pub(super) fn narrow<'a>(found: &'a Scans<'_>, reach: Reach) -> Vec<(usize, Vec<&'a Equality>)> {
    let mut order: Vec<(usize, Vec<&Equality>)> = Vec::new();
    loop {
        let is_narrowed = |scan| order.iter().any(|(it, _)| *it == scan);
        // Without an index, the key query would have to read the whole table to find a scan's rows.
        let is_source = |scan: usize| {
            let own = order.iter().filter(|it| it.0 == scan).flat_map(|it| &it.1);
            let columns: Vec<_> = own.map(|it| it.restricted.column).collect();
            found.all[scan].table.has_key_in(&columns).is_some()
        };
        let is_ready = |equality: &&Equality| match &equality.other {
            Term::Value(_) => reach >= Reach::Arguments,
            Term::Column(other) => {
                is_from_page(found, equality, reach)
                    || (reach >= Reach::Joins && is_source(other.scan))
            }
        };
        let waiting = (0..found.all.len()).filter(|&it| !is_narrowed(it));
        let candidates = waiting.filter_map(|scan| {
            let own = found
                .equalities
                .iter()
                .filter(|it| it.restricted.scan == scan);
            let (ready, pending): (Vec<_>, Vec<_>) = own.partition(is_ready);
            let key = |of: &mut dyn Iterator<Item = &&Equality>| {
                let columns: Vec<_> = of.map(|it| it.restricted.column).collect();
                found.all[scan].table.has_key_in(&columns)
            };
            let best = key(&mut ready.iter());
            let rank = (
                best,
                best.is_some() && pending.is_empty(),
                found.all[scan].role == Role::Deciding,
                key(&mut ready.iter().filter(|it| !is_constant(it))),
                Reverse(scan),
            );
            (found.all[scan].role != Role::Unused && !ready.is_empty())
                .then_some((rank, scan, ready))
        });
        match candidates.max_by_key(|it| it.0) {
            Some((_, scan, ready)) => order.push((scan, ready)),
            None => return order,
        }
    }
}

/// A scan that only the select list needs matters only for the rows of the result.
pub(super) fn is_from_page(found: &Scans<'_>, equality: &Equality, reach: Reach) -> bool {
    matches!(&equality.other, Term::Column(it) if found.all[it.scan].outermost.is_some())
        && found.all[equality.restricted.scan].role == Role::Shown
        && reach == Reach::Page
}

pub(super) fn is_constant(equality: &Equality) -> bool {
    matches!(&equality.other, Term::Value(sql) if !sql.contains('$'))
}
