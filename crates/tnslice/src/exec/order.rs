//! Orders the digits of a slice's number so that the most work is kept from each slice to the next.

use std::collections::BTreeMap;

use crate::network::{Leg, Network};
use crate::plan::Plan;

/// About how many steps the search may weigh in all, which keeps it to milliseconds.
const EFFORT: usize = 2_000_000;
const WIDEST_BEAM: usize = 256;

/// Some of the fastest digits, and the work if all steps that they leave alone changed with the very next digit.
struct Prefix {
    digits: Vec<usize>,
    work: f64,
    /// The work in one slice of the steps that they leave alone.
    untouched: f64,
    /// The product of the other digits' sizes.
    repeats: f64,
}

/// The same plan with its sliced legs in the order that repeats the least work.
///
/// Slices are numbered in row-major order of [`Plan::sliced`], so the last leg changes with every slice. A step is
/// done again only when a leg changes that it depends on, or one before that leg in the list.
pub fn order_slices(network: &Network, plan: &Plan) -> Plan {
    let (mut legs, idle): (Vec<Leg>, Vec<Leg>) = plan.sliced().iter().partition(|&&leg| network.size(leg) > 1);
    legs.sort();
    let Some(slices) = plan.report().slices.exact() else { return plan.clone() };
    let groups = work_by_digits(network, plan, &legs);
    let width = (EFFORT / (legs.len().pow(2) * groups.len()).max(1)).clamp(1, WIDEST_BEAM);
    let (untouched, repeats) = (groups.values().sum(), slices as f64);
    let mut beam = vec![(0u64, Prefix { digits: Vec::new(), work: untouched * repeats, untouched, repeats })];
    for _ in &legs {
        let mut longer = BTreeMap::<u64, Prefix>::new();
        for (used, prefix) in &beam {
            for digit in (0..legs.len()).filter(|digit| used >> digit & 1 == 0) {
                let used = used | 1 << digit;
                let untouched = groups.iter().filter(|&(digits, _)| digits & used == 0).map(|(_, work)| work).sum();
                let repeats = prefix.repeats / network.size(legs[digit]) as f64;
                let work = prefix.work - untouched * (prefix.repeats - repeats);
                if longer.get(&used).is_none_or(|rival| work < rival.work) {
                    let digits = [&prefix.digits[..], &[digit]].concat();
                    longer.insert(used, Prefix { digits, work, untouched, repeats });
                }
            }
        }
        beam = longer.into_iter().collect();
        beam.sort_by(|(_, a), (_, b)| a.work.total_cmp(&b.work).then(b.untouched.total_cmp(&a.untouched)));
        beam.truncate(width);
    }
    let sliced = idle.into_iter().chain(beam[0].1.digits.iter().rev().map(|&digit| legs[digit])).collect();
    let pairs: Vec<_> = plan.steps().iter().map(|step| [step.left, step.right]).collect();
    Plan::from_pairs(network, &pairs, sliced)
}

/// One slice's multiplications, grouped by the set of `digits` that they depend on. There are fewer than 64 digits.
fn work_by_digits(network: &Network, plan: &Plan, digits: &[Leg]) -> BTreeMap<u64, f64> {
    let mut bits = vec![0u64; network.leg_count()];
    for (digit, leg) in digits.iter().enumerate() {
        bits[leg.index()] = 1 << digit;
    }
    let mut sets: Vec<u64> =
        network.inputs().iter().map(|legs| legs.iter().fold(0, |set, leg| set | bits[leg.index()])).collect();
    let mut groups = BTreeMap::new();
    for step in plan.steps() {
        let (left, right) = (plan.legs(step.left), plan.legs(step.right));
        let legs = left.iter().chain(right.iter().filter(|leg| !left.contains(leg)));
        let work: f64 = legs.filter(|leg| bits[leg.index()] == 0).map(|&leg| network.size(leg) as f64).product();
        sets.push(sets[step.left] | sets[step.right]);
        *groups.entry(sets[step.result]).or_default() += work;
    }
    groups
}
