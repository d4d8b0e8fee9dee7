//! The logarithmic pattern that spreads or collects one piece a member.

use crate::team::Group;

/// One round of an allgather: `count` pieces from `held` go to `to`, and `count` from `missing` come from `from`.
/// Run backwards, the rounds are a reduce-scatter.
pub(crate) struct DoublingRound {
    pub to: usize,
    pub from: usize,
    pub held: usize,
    pub missing: usize,
    pub count: usize,
    /// How many pieces from `held` are here before the round: `count` or one more.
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
