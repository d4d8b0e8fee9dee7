//! The logarithmic pattern that spreads or collects one piece a member.

use alloc::vec::Vec;

use crate::team::Group;

/// One round of an allgather: `count` pieces from `held` go to `to`, and `count` from `missing` come from `from`.
/// Run backwards, the rounds are a reduce-scatter.
#[derive(Clone, Copy)]
pub(crate) struct DoublingRound {
    pub to: usize,
    pub from: usize,
    pub held: usize,
    pub missing: usize,
    pub count: usize,
    /// How many pieces from `held` are here before the round: `count` or, in doubling, one more.
    pub have: usize,
}

/// Recursive doubling for a power of two, whose arcs never wrap; otherwise Bruck's pattern, with no rotation.
pub(crate) fn doubling_rounds(group: &Group) -> impl DoubleEndedIterator<Item = DoublingRound> {
    (0..group.size.next_power_of_two().ilog2()).rev().map(|level| {
        let have = group.size.div_ceil(2 << level);
        let count = group.size.div_ceil(1 << level) - have;
        if group.size.is_power_of_two() {
            let (partner, held) = (group.me ^ have, group.me & !(have - 1));
            DoublingRound { to: partner, from: partner, held, missing: held ^ have, count, have }
        } else {
            let from = group.after(have);
            DoublingRound { to: group.before(have), from, held: group.me, missing: from, count, have }
        }
    })
}

/// The same patterns with up to three partners in a round, and so half the rounds.
pub(crate) fn quadrupling_rounds(group: &Group) -> impl Iterator<Item = Vec<DoublingRound>> {
    let with_partner = |have: usize, distance: usize| {
        if group.size.is_power_of_two() {
            let (partner, held) = (group.me ^ distance, group.me & !(have - 1));
            DoublingRound { to: partner, from: partner, held, missing: held ^ distance, count: have, have }
        } else {
            let (from, count) = (group.after(distance), have.min(group.size - distance));
            DoublingRound { to: group.before(distance), from, held: group.me, missing: from, count, have }
        }
    };
    (0..group.size.next_power_of_two().ilog2()).step_by(2).map(|level| 1 << level).map(move |have| {
        (have..group.size.min(4 * have)).step_by(have).map(|distance| with_partner(have, distance)).collect()
    })
}
