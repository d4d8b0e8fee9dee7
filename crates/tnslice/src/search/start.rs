//! The trees from which fresh runs start.

use fastrand::Rng;

use super::graph::{Graph, Sketch};
use super::{bisect, dissection, elimination, greedy, sweep};

/// A way to build a tree. None is best on all networks, and a tree's cost says little about what annealing will make
/// of it, so runs take them in turn.
#[derive(Clone, Copy)]
pub(super) enum Start {
    Greedy,
    /// Greedy within a rough cut into a few parts.
    Cut,
    Elimination,
    Dissection,
    Sweep,
}

impl Start {
    /// A large network has time for only the first few, which did best on such.
    pub const ALL: [Self; 5] = [Self::Sweep, Self::Elimination, Self::Dissection, Self::Cut, Self::Greedy];

    pub fn build(self, graph: &Graph, random: &mut Rng) -> Sketch {
        let merger = match self {
            Self::Greedy => greedy::trial(graph, &vec![0; graph.tensors.len()], random),
            Self::Cut => {
                let count = random.usize(2..=6).min(graph.tensors.len());
                greedy::trial(graph, &bisect::split(graph, count, 0.6 * random.f64(), 2, random), random)
            }
            Self::Elimination => elimination::trial(graph, &vec![0; graph.edges.len()], random),
            Self::Dissection => elimination::trial(graph, &dissection::depths(graph, random), random),
            Self::Sweep => elimination::trial(graph, &sweep::depths(graph, random), random),
        };
        Sketch { pairs: merger.pairs, sliced: Vec::new() }
    }
}
