//! A piece of a plan as a network of its own, so that pieces can be contracted apart.

use std::collections::{BTreeSet, HashMap};

use crate::network::{Leg, Network};
use crate::plan::Plan;

/// The steps between one tensor of a plan and some of those under it. Nothing in it is sliced.
///
/// Subtrees fit together: a tensor has the same layout as the result of one and as a leaf of another.
#[derive(Clone, Debug)]
pub struct Subtree {
    network: Network,
    plan: Plan,
    leaves: Vec<usize>,
}

impl Subtree {
    /// The steps that make the tensor numbered `root`, from the inputs and from the tensors that are `given`.
    ///
    /// # Panics
    /// If the plan has no such tensor.
    pub fn new(network: &Network, plan: &Plan, root: usize, given: &[usize]) -> Self {
        let inputs = network.inputs().len();
        let (mut leaves, mut steps, mut pending) = (Vec::new(), Vec::new(), vec![root]);
        while let Some(tensor) = pending.pop() {
            if tensor < inputs || given.contains(&tensor) {
                leaves.push(tensor);
            } else {
                let step = plan.steps()[tensor - inputs];
                pending.extend([step.left, step.right]);
                steps.push(step);
            }
        }
        steps.reverse();
        let tensors = leaves.iter().copied().chain(steps.iter().map(|step| step.result));
        let numbers: HashMap<usize, usize> = tensors.zip(0..).collect();
        let pairs: Vec<_> = steps.iter().map(|step| [numbers[&step.left], numbers[&step.right]]).collect();

        let handed_over = |tensor: usize| if tensor == 2 * inputs - 2 { network.output() } else { plan.legs(tensor) };
        let legs_of = |leaf: usize| if given.contains(&leaf) { handed_over(leaf) } else { &network.inputs()[leaf][..] };
        let labels = |legs: &[Leg]| legs.iter().map(|&leg| network.label(leg).clone()).collect::<Vec<_>>();
        let legs: BTreeSet<Leg> = leaves.iter().flat_map(|&leaf| legs_of(leaf)).copied().collect();
        let sizes = legs.into_iter().map(|leg| (network.label(leg).clone(), network.size(leg)));
        let network = Network::new(leaves.iter().map(|&leaf| labels(legs_of(leaf))), labels(handed_over(root)), sizes)
            .expect("a piece of a valid network is valid");
        Self { plan: Plan::from_pairs(&network, &pairs, Vec::new()), network, leaves }
    }

    /// The piece as a network.
    pub fn network(&self) -> &Network {
        &self.network
    }

    /// Its steps.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// For each of its inputs, the tensor's number in the whole plan.
    pub fn leaves(&self) -> &[usize] {
        &self.leaves
    }
}
