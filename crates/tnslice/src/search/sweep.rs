//! A sweep: start at both ends of the network, and move towards its narrowest waist.
//!
//! A flat network that is dissected has pieces with cuts on several sides. A sweep only ever holds one cut.

use std::collections::VecDeque;

use fastrand::Rng;

use super::bisect::Piece;
use super::graph::Graph;

/// The waist is the best of so many cuts.
const ATTEMPTS: usize = 4;

/// For each edge, how many tensors lie between it and the waist; the greatest number if there is no way.
pub(super) fn depths(graph: &Graph, random: &mut Rng) -> Vec<usize> {
    let count = graph.tensors.len();
    let piece = Piece::new(graph, &Vec::from_iter(0..count), |_| true);
    let cuts = (0..ATTEMPTS).map(|_| piece.bisect_by_levels(&(2 * count / 5..=3 * count / 5), random));
    let (_, is_near) = cuts.min().expect("there is at least one attempt");
    let is_cut = |pins: &[usize]| pins.iter().any(|&pin| is_near[pin] != is_near[pins[0]]);
    let mut depths: Vec<_> = graph.edges.iter().map(|edge| if is_cut(&edge.pins) { 0 } else { usize::MAX }).collect();
    let mut queue: VecDeque<_> = (0..depths.len()).filter(|&edge| depths[edge] == 0).collect();
    while let Some(edge) = queue.pop_front() {
        for &next in graph.edges[edge].pins.iter().flat_map(|&pin| &graph.tensors[pin]) {
            if depths[next] == usize::MAX {
                depths[next] = depths[edge] + 1;
                queue.push_back(next);
            }
        }
    }
    depths
}
