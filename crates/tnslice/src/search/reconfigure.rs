//! Subtree reconfiguration: the best of all ways to contract the few operands under one node.

use super::layout::power;
use super::tree::{Problem, Tree};

/// Operands in a subtree. The work grows as 3 to this power.
const OPERANDS: usize = 8;

/// The best way found to contract one subset of the operands.
#[derive(Clone, Copy)]
struct BestSplit {
    work: f64,
    /// The subset that is one child; the rest is the other.
    half: usize,
}

/// Rebuilds the costliest steps under `top` in their cheapest order that keeps to the target size.
pub(super) fn reconfigure(problem: &Problem, tree: &mut Tree, top: usize) {
    let (mut steps, mut operands) = (vec![top], tree.children(top).to_vec());
    while operands.len() < OPERANDS {
        let inner = (0..operands.len()).filter(|&at| operands[at] >= tree.leaves);
        let Some(at) = inner.max_by_key(|&at| tree.nodes[operands[at]].cost) else { break };
        let step = operands.swap_remove(at);
        operands.extend(tree.children(step));
        steps.push(step);
    }
    let (all, words) = ((1usize << operands.len()) - 1, problem.layout.words);
    let mut unions = vec![0; words];
    for subset in 1..=all {
        let (rest, lowest) = (subset & (subset - 1), tree.set(operands[subset.trailing_zeros() as usize]));
        (0..words).for_each(|word| unions.push(unions[rest * words + word] | lowest[word]));
    }
    let edges = |subset: usize, word: usize| {
        unions[subset * words + word] & (unions[(all ^ subset) * words + word] | tree.set(top)[word])
    };
    let sets: Vec<_> = (0..=all).flat_map(|subset| (0..words).map(move |word| edges(subset, word))).collect();
    let set = |subset: usize| &sets[subset * words..][..words];

    let present: f64 = steps.iter().map(|&step| tree.nodes[step].work).sum();
    let mut splits = vec![BestSplit { work: 0.0, half: 0 }; all + 1];
    for subset in (1..=all).filter(|subset| !subset.is_power_of_two()) {
        let size = problem.layout.weigh([set(subset), &tree.whole], |[set, whole]| set & whole);
        // Only a way that beats the present one is of use, and by more than rounding.
        let mut best = BestSplit { work: present * (1.0 - 1e-9), half: 0 };
        let rest = subset & (subset - 1);
        let mut half = if size > problem.target { 0 } else { rest };
        while half != 0 {
            let below = splits[half].work + splits[subset ^ half].work;
            if below + power(size) < best.work {
                let sets = [set(half), set(subset ^ half), &tree.whole];
                let work = below + power(problem.layout.weigh(sets, |[a, b, whole]| (a | b) & whole));
                if work < best.work {
                    best = BestSplit { work, half };
                }
            }
            half = (half - 1) & rest;
        }
        splits[subset] = best;
    }
    if splits[all].half == 0 {
        return;
    }

    let mut subsets = vec![all];
    for at in 0..steps.len() {
        let (subset, half) = (subsets[at], splits[subsets[at]].half);
        let children = [half, subset ^ half].map(|child| {
            if child.is_power_of_two() {
                return operands[child.trailing_zeros() as usize];
            }
            subsets.push(child);
            steps[subsets.len() - 1]
        });
        tree.link(steps[at], children);
        tree.set_mut(steps[at]).copy_from_slice(set(subset));
    }
    steps.iter().for_each(|&step| tree.measure(problem, step));
    tree.add_up(problem);
}
