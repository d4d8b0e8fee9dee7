//! Branch merging: `(stem × a) × b` becomes `stem × (a × b)` where that is quicker.
//!
//! Plans minimise multiplications, so a large tensor, the *stem*, meets its small *branches* one at a time. A GPU has
//! time for tens of multiplications while it moves an element, so one step with the product of several branches costs
//! little more than a step with one.

use super::model::{Model, Volumes};
use crate::network::{Leg, Network};
use crate::plan::Plan;

/// The most branches in a product. More seldom stay small.
const MOST_BRANCHES: usize = 12;

/// A tensor in one slice.
#[derive(Clone)]
struct Tensor {
    /// Ascending, without the sliced ones.
    legs: Vec<Leg>,
    elements: f64,
    /// How many times it is computed in all slices.
    repeats: f64,
}

/// The quickest way found to make a tensor.
#[derive(Clone, Default)]
struct Choice {
    /// With all steps under it.
    seconds: f64,
    stem: usize,
    /// From the last that the plan multiplies to the first.
    branches: Vec<usize>,
}

/// A plan with the same slices, and with no larger result.
pub fn merge_branches(network: &Network, plan: &Plan, model: &Model) -> Plan {
    let (inputs, tensors) = (network.inputs().len(), tensors(network, plan));
    let largest = plan.report().largest.to_f64();
    let seconds = |left: &Tensor, right: &Tensor, result: &Tensor| {
        result.repeats * model.quickest(volumes(network, left, right, result))
    };
    let stem_and_branch = |tensor: usize| {
        let step = plan.steps()[tensor.checked_sub(inputs)?];
        let is_left_larger = tensors[step.left].elements >= tensors[step.right].elements;
        Some(if is_left_larger { (step.left, step.right) } else { (step.right, step.left) })
    };

    let mut choices = vec![Choice::default(); inputs];
    for number in inputs..tensors.len() {
        let result = &tensors[number];
        let (mut stem, branch) = stem_and_branch(number).expect("it is the result of a step");
        let (mut branches, mut product, mut before) = (vec![branch], tensors[branch].clone(), choices[branch].seconds);
        let choice = |stem: usize, branches: &[usize], product: &Tensor, before: f64| {
            let seconds = before + choices[stem].seconds + seconds(&tensors[stem], product, result);
            Choice { seconds, stem, branches: branches.to_vec() }
        };
        let mut best = choice(stem, &branches, &product, before);
        while let Some((earlier, branch)) = stem_and_branch(stem).filter(|_| branches.len() < MOST_BRANCHES) {
            let merged = merged(network, [&product, &tensors[branch]], [&tensors[earlier], result]);
            if merged.elements > largest.min(tensors[earlier].elements) {
                break;
            }
            before += choices[branch].seconds + seconds(&product, &tensors[branch], &merged);
            (stem, product) = (earlier, merged);
            branches.push(branch);
            best = std::cmp::min_by(best, choice(stem, &branches, &product, before), |a, b| {
                a.seconds.total_cmp(&b.seconds)
            });
        }
        choices.push(best);
    }
    Plan::from_pairs(network, &pairs(&choices, inputs), plan.sliced().to_vec())
}

fn tensors(network: &Network, plan: &Plan) -> Vec<Tensor> {
    // A tensor is computed again whenever the fastest sliced leg under it changes, or a slower one.
    let (mut changes, mut slices) = (vec![None; network.leg_count()], 1.0);
    for &leg in plan.sliced() {
        slices *= network.size(leg) as f64;
        changes[leg.index()] = Some(slices);
    }
    let of_input = |legs: &[Leg]| legs.iter().filter_map(|leg| changes[leg.index()]).fold(1.0, f64::max);
    let mut repeats: Vec<f64> = network.inputs().iter().map(|legs| of_input(legs)).collect();
    for step in plan.steps() {
        repeats.push(repeats[step.left].max(repeats[step.right]));
    }
    let whole = |tensor: usize| plan.legs(tensor).iter().copied().filter(|leg| changes[leg.index()].is_none());
    repeats
        .iter()
        .enumerate()
        .map(|(tensor, &repeats)| Tensor::new(network, whole(tensor).collect(), repeats))
        .collect()
}

impl Tensor {
    fn new(network: &Network, legs: Vec<Leg>, repeats: f64) -> Self {
        Self { elements: legs.iter().map(|&leg| network.size(leg) as f64).product(), legs, repeats }
    }

    fn has(&self, leg: &Leg) -> bool {
        self.legs.binary_search(leg).is_ok()
    }
}

/// The product of two branches, which keeps the legs that the stem has before or after them.
fn merged(network: &Network, [first, second]: [&Tensor; 2], stems: [&Tensor; 2]) -> Tensor {
    let mut legs = [&first.legs[..], &second.legs].concat();
    legs.sort();
    legs.dedup();
    legs.retain(|leg| stems.iter().any(|stem| stem.has(leg)));
    Tensor::new(network, legs, first.repeats.max(second.repeats))
}

fn volumes(network: &Network, left: &Tensor, right: &Tensor, result: &Tensor) -> Volumes {
    let shared = |is_kept: bool| -> f64 {
        let legs = left.legs.iter().filter(|leg| right.has(leg) && result.has(leg) == is_kept);
        legs.map(|&leg| network.size(leg) as f64).product()
    };
    let (blocks, terms) = (shared(true), shared(false));
    Volumes { rows: left.elements / blocks / terms, columns: right.elements / blocks / terms, terms, blocks }
}

/// The steps of the choices that lead to the last tensor.
fn pairs(choices: &[Choice], inputs: usize) -> Vec<[usize; 2]> {
    let operands = |tensor: usize| choices[tensor].branches.iter().chain([&choices[tensor].stem]);
    let mut is_needed = vec![false; choices.len()];
    is_needed[choices.len() - 1] = true;
    for tensor in (inputs..choices.len()).rev() {
        if is_needed[tensor] {
            operands(tensor).for_each(|&operand| is_needed[operand] = true);
        }
    }
    let (mut numbers, mut pairs) = (Vec::from_iter(0..choices.len()), Vec::new());
    for tensor in (inputs..choices.len()).filter(|&tensor| is_needed[tensor]) {
        let product = operands(tensor).map(|&operand| numbers[operand]).reduce(|product, operand| {
            pairs.push([operand, product]);
            inputs + pairs.len() - 1
        });
        numbers[tensor] = product.expect("a choice has a stem");
    }
    pairs
}
