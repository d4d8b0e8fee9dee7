//! An order of pairwise contractions, the legs to slice, and what they cost.
//!
//! A [`Plan`] has been checked against the network that it was made for, and means nothing with another.
//!
//! Tensors are numbered once and for all: the `n` inputs from 0, then the result of step `s` as `n + s`. There are
//! `n - 1` steps, and the last tensor is the result.

mod count;
mod json;
mod omeinsum;
mod path;

pub use count::Count;

use crate::network::{Label, Leg, Legs, Network};

/// Why a plan was refused.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PlanError {
    /// The text is not JSON, or a value has the wrong type.
    #[error("malformed plan: {0}")]
    Malformed(String),
    /// The file is of a version that this release does not know.
    #[error("the plan has version {0}; this release reads version 1")]
    Version(u64),
    /// A step names no tensor.
    #[error("step {0} of the path is empty")]
    EmptyStep(usize),
    /// A step names a position past the end of the list.
    #[error("step {step} of the path names position {position}, but only {left} tensors are left")]
    OutOfRange {
        /// The step, from 0.
        step: usize,
        /// The position that it names.
        position: usize,
        /// The length of the list before the step.
        left: usize,
    },
    /// A step names a position twice.
    #[error("step {step} of the path names position {position} twice")]
    RepeatedPosition {
        /// The step, from 0.
        step: usize,
        /// The position that it names.
        position: usize,
    },
    /// The path ends before all tensors are contracted.
    #[error("the path leaves {0} tensors, not one")]
    Incomplete(usize),
    /// A sliced leg is not in the network.
    #[error("sliced leg {0} is not in the network")]
    UnknownLeg(Label),
    /// A leg is sliced twice.
    #[error("leg {0} is sliced twice")]
    RepeatedLeg(Label),
    /// The work cannot be counted in 64 bits, let alone done.
    #[error("the plan costs {0} multiplications, which is past 64 bits")]
    CostOverflow(Count),
}

/// One pairwise contraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// The number of one operand.
    pub left: usize,
    /// The number of the other.
    pub right: usize,
    /// The number of the result.
    pub result: usize,
}

/// What a plan costs, counted as cotengra does.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// Multiplications in all steps of all slices.
    pub cost: Count,
    /// Multiplications that the same path would take with nothing sliced.
    pub unsliced_cost: Count,
    /// Elements of the largest pairwise result in a slice; for a single tensor, of a slice's output.
    pub largest: Count,
    /// The product of the sliced legs' sizes.
    pub slices: Count,
}

impl Report {
    /// How many times more work slicing makes; at least 1.
    pub fn overhead(&self) -> f64 {
        if self.cost.exact() == Some(0) { 1.0 } else { (self.cost.log2() - self.unsliced_cost.log2()).exp2().max(1.0) }
    }

    /// The cost, if it fits 64 bits.
    pub fn exact_cost(&self) -> Result<u64, PlanError> {
        self.cost.exact().ok_or(PlanError::CostOverflow(self.cost))
    }

    /// What searches minimise: log10 of the cost, and 0 for no cost. It is always finite.
    pub fn objective(&self) -> f64 {
        self.cost.log10().max(0.0)
    }
}

/// How to contract one network.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    steps: Vec<Step>,
    legs: Vec<Legs>,
    sliced: Vec<Leg>,
    report: Report,
}

impl Plan {
    /// Checks a path in opt_einsum's convention: a step takes the tensors at its positions out of the list and appends
    /// their product. A step of one tensor only moves it; one of three or more is done in pairs, from the left.
    pub fn new(network: &Network, path: &[impl AsRef<[usize]>], sliced: &[Leg]) -> Result<Self, PlanError> {
        Self::checked(network, &path::to_pairs(network.inputs().len(), path)?, sliced)
    }

    /// From pairs that are known to form a tree.
    fn checked(network: &Network, pairs: &[[usize; 2]], sliced: &[Leg]) -> Result<Self, PlanError> {
        let mut seen = vec![false; network.leg_count()];
        for &leg in sliced {
            let seen = seen.get_mut(leg.index()).ok_or(PlanError::UnknownLeg(Label::Integer(leg.index() as i64)))?;
            if std::mem::replace(seen, true) {
                return Err(PlanError::RepeatedLeg(network.label(leg).clone()));
            }
        }
        Ok(Self::from_pairs(network, pairs, sliced.to_vec()))
    }

    /// From pairs of tensor numbers that are known to form a tree, and distinct legs.
    pub(crate) fn from_pairs(network: &Network, pairs: &[[usize; 2]], sliced: Vec<Leg>) -> Self {
        let inputs = network.inputs().len();
        let steps: Vec<_> =
            pairs.iter().zip(inputs..).map(|(&[left, right], result)| Step { left, right, result }).collect();
        let legs = open_legs(network, &steps);
        let report = report(network, &steps, &legs, &sliced);
        Self { steps, legs, sliced, report }
    }

    /// The steps, each after those that make its operands.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// The legs that a tensor shares with the rest of the network or the output: ascending, each once, sliced ones
    /// included. An input is reduced to these, by diagonals and sums, before its step.
    pub fn legs(&self, tensor: usize) -> &[Leg] {
        &self.legs[tensor]
    }

    /// The legs that each slice fixes to one value.
    pub fn sliced(&self) -> &[Leg] {
        &self.sliced
    }

    /// The steps in opt_einsum's convention.
    pub fn path(&self) -> Vec<[usize; 2]> {
        path::from_steps(&self.steps)
    }

    /// What the plan costs.
    pub fn report(&self) -> Report {
        self.report
    }
}

/// Each tensor's legs. A leg is summed as soon as one tensor has gathered every use of it.
fn open_legs(network: &Network, steps: &[Step]) -> Vec<Legs> {
    let mut uses = vec![0usize; network.leg_count()];
    for leg in network.inputs().iter().flatten().chain(network.output()) {
        uses[leg.index()] += 1;
    }
    let gather = |mut held: Vec<(Leg, usize)>| {
        held.sort();
        held.dedup_by(|next, kept| {
            kept.1 += if next.0 == kept.0 { next.1 } else { 0 };
            next.0 == kept.0
        });
        held.retain(|&(leg, count)| count < uses[leg.index()]);
        held
    };
    let names = |held: &Vec<(Leg, usize)>| held.iter().map(|&(leg, _)| leg).collect::<Legs>();
    let mut held: Vec<_> =
        network.inputs().iter().map(|legs| gather(legs.iter().map(|&leg| (leg, 1)).collect())).collect();
    let mut legs: Vec<_> = held.iter().map(names).collect();
    for step in steps {
        let mut both = std::mem::take(&mut held[step.left]);
        both.extend(std::mem::take(&mut held[step.right]));
        held.push(gather(both));
        legs.push(names(&held[step.result]));
    }
    legs
}

fn report(network: &Network, steps: &[Step], legs: &[Legs], sliced: &[Leg]) -> Report {
    let whole: Vec<_> = network.legs().map(|leg| Count::from(network.size(leg))).collect();
    let mut in_slice = whole.clone();
    for leg in sliced {
        in_slice[leg.index()] = Count::from(1);
    }
    let cost = |sizes: &[Count]| -> Count {
        let of_step = |step: &Step| {
            let (left, right) = (&legs[step.left], &legs[step.right]);
            product(sizes, left.iter().chain(right.iter().filter(|leg| left.binary_search(leg).is_err())))
        };
        steps.iter().map(of_step).fold(Count::from(0), Count::plus)
    };
    let slices = product(&whole, sliced);
    let results = &legs[legs.len() - steps.len().max(1)..];
    let largest = results.iter().map(|legs| product(&in_slice, legs)).fold(Count::from(1), Count::larger);
    Report { cost: cost(&in_slice).times(slices), unsliced_cost: cost(&whole), largest, slices }
}

fn product<'a>(sizes: &[Count], legs: impl IntoIterator<Item = &'a Leg>) -> Count {
    legs.into_iter().fold(Count::from(1), |product, leg| product.times(sizes[leg.index()]))
}
