//! Networks to test on, and their costs by the definition.

use std::collections::BTreeSet;
use std::ops::Range;

use fastrand::Rng;
use tnslice::network::{Leg, Network};
use tnslice::plan::Plan;

/// Up to `most` tensors with legs drawn at random, which gives hyper-indices, traces, scalars, legs of size 1, legs on
/// one tensor and disconnected parts.
pub fn random_network(random: &mut Rng, most: usize) -> Network {
    let tensors = random.usize(1..=most);
    let labels = random.i64(1..=2 * tensors as i64 + 1);
    let inputs: Vec<Vec<_>> =
        (0..tensors).map(|_| (0..random.usize(..5)).map(|_| random.i64(..).rem_euclid(labels)).collect()).collect();
    let used: BTreeSet<_> = inputs.iter().flatten().copied().collect();
    let output: Vec<_> = used.into_iter().filter(|_| random.u8(..6) == 0).collect();
    let longest = if random.bool() { 3 } else { 14 };
    Network::new(inputs, output, (0..labels).map(|label| (label, random.u64(1..=longest)))).unwrap()
}

/// A closed square lattice.
pub fn lattice(side: i64, size: u64) -> Network {
    let site = |at: i64| {
        let (row, column) = (at / side, at % side);
        let bonds = [(column + 1 < side, 2 * at), (column > 0, 2 * at - 2), (row + 1 < side, 2 * at + 1)];
        bonds.into_iter().chain([(row > 0, 2 * (at - side) + 1)]).filter_map(|(exists, bond)| exists.then_some(bond))
    };
    Network::new((0..side * side).map(site), [], (0..2 * side * side).map(|bond| (bond, size))).unwrap()
}

/// Variables of two values, with a vector on each and a matrix between each of these pairs.
pub fn pairwise(pairs: impl IntoIterator<Item = [i64; 2]>, output: Range<i64>) -> Network {
    let pairs: Vec<_> = pairs.into_iter().collect();
    let variables: BTreeSet<_> = pairs.iter().flatten().copied().collect();
    let inputs = variables.iter().map(|&variable| vec![variable]).chain(pairs.iter().map(|pair| pair.to_vec()));
    Network::new(inputs, output, variables.iter().map(|&variable| (variable, 2))).unwrap()
}

/// The legs that these inputs share with the others or the output.
pub fn boundary(network: &Network, inside: &[usize]) -> BTreeSet<Leg> {
    let inputs = network.inputs();
    let is_outside = |leg: &Leg| {
        network.output().contains(leg) || (0..inputs.len()).any(|at| inputs[at].contains(leg) && !inside.contains(&at))
    };
    let legs: BTreeSet<_> = inside.iter().flat_map(|&at| inputs[at].iter().copied()).collect();
    legs.into_iter().filter(is_outside).collect()
}

fn size(network: &Network, legs: &BTreeSet<Leg>, sliced: &[Leg]) -> u128 {
    legs.iter().filter(|leg| !sliced.contains(leg)).map(|&leg| u128::from(network.size(leg))).product()
}

/// The cost and the largest result, from following the plan's path on a list of sets of inputs.
pub fn cost_and_largest(network: &Network, plan: &Plan) -> (u128, u128) {
    let mut list: Vec<_> =
        (0..network.inputs().len()).map(|input| (vec![input], boundary(network, &[input]))).collect();
    let (mut cost, mut largest) = (0, size(network, &network.output().iter().copied().collect(), plan.sliced()));
    for [i, j] in plan.path() {
        let (a, b) = (list.remove(i.max(j)), list.remove(i.min(j)));
        cost += size(network, &(&a.1 | &b.1), plan.sliced());
        let inside = [a.0, b.0].concat();
        let legs = boundary(network, &inside);
        largest = largest.max(size(network, &legs, plan.sliced()));
        list.push((inside, legs));
    }
    assert_eq!(list.len(), 1);
    (cost * size(network, &plan.sliced().iter().copied().collect(), &[]), largest)
}

/// The least cost of any tree with any legs sliced, within a target size. For a handful of tensors and legs.
pub fn optimum(network: &Network, target: u64) -> u128 {
    let count = network.inputs().len();
    let members = |subset: usize| (0..count).filter(|at| subset >> at & 1 == 1).collect::<Vec<_>>();
    let boundaries: Vec<_> = (0..1 << count).map(|subset| boundary(network, &members(subset))).collect();
    let with_slices = |choice: usize| {
        let sliced: Vec<_> = network.legs().filter(|leg| choice >> leg.index() & 1 == 1).collect();
        let mut least: Vec<Option<u128>> = vec![None];
        for subset in 1..1usize << count {
            let join = |half: usize| {
                let below = least[half]? + least[subset ^ half]?;
                Some(below + size(network, &(&boundaries[half] | &boundaries[subset ^ half]), &sliced))
            };
            let fits = size(network, &boundaries[subset], &sliced) <= target.into();
            let best = (1..subset).filter(|half| fits && half & subset == *half).filter_map(join).min();
            least.push(if subset.is_power_of_two() { Some(0) } else { best });
        }
        Some(least.pop()?? * size(network, &sliced.iter().copied().collect(), &[]))
    };
    (0..1 << network.leg_count()).filter_map(with_slices).min().unwrap()
}
