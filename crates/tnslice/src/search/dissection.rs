//! Nested dissection: cut the network in two, then each half, and sum the legs of the first cuts last.

use fastrand::Rng;

use super::bisect::Piece;
use super::graph::Graph;

/// Pieces of fewer tensors are left to the elimination order.
const SMALLEST_PIECE: usize = 12;

/// Each cut is the best of so many.
const ATTEMPTS: usize = 2;

/// For each edge, how many cuts were made on the way to the one that crosses it; the greatest number if none does.
pub(super) fn depths(graph: &Graph, random: &mut Rng) -> Vec<usize> {
    let mut depths = vec![usize::MAX; graph.edges.len()];
    let (least_share, boundary_share) = (0.15 + 0.33 * random.f64(), 2.0 * random.f64());
    let smallest = SMALLEST_PIECE.max(graph.tensors.len() >> random.u32(2..=6));
    let mut pending = vec![((0..graph.tensors.len()).collect::<Vec<_>>(), 0)];
    let mut is_far = vec![false; graph.tensors.len()];
    while let Some((members, depth)) = pending.pop() {
        if members.len() < smallest {
            continue;
        }
        // A half's size is that of the cut plus its share of the piece's boundary, so that is shared out too.
        let is_boundary = |edge: &&usize| depths[**edge] < depth || graph.edges[**edge].open;
        let bits = |&member: &usize| {
            graph.tensors[member].iter().filter(is_boundary).map(|&edge| graph.edges[edge].bits).sum()
        };
        let boundaries: Vec<f64> = members.iter().map(bits).collect();
        let per_bit = boundary_share * members.len() as f64 / boundaries.iter().sum::<f64>().max(1.0);
        let mut piece = Piece::new(graph, &members, |edge| depths[edge] >= depth && !graph.edges[edge].open);
        piece.weights = boundaries.iter().map(|bits| 1 + (per_bit * bits).round() as usize).collect();
        let total: usize = piece.weights.iter().sum();
        let least = (least_share * total as f64) as usize;
        let cuts = (0..ATTEMPTS).map(|_| piece.bisect_by_levels(&(least..=total - least), random));
        let (_, is_near) = cuts.min().expect("there is at least one attempt");
        let [near, far] = [true, false]
            .map(|side| (0..members.len()).filter(|&at| is_near[at] == side).map(|at| members[at]).collect::<Vec<_>>());
        if near.is_empty() || far.is_empty() {
            continue;
        }
        far.iter().for_each(|&member| is_far[member] = true);
        for &edge in near.iter().flat_map(|&member| &graph.tensors[member]) {
            if depths[edge] > depth && graph.edges[edge].pins.iter().any(|&pin| is_far[pin]) {
                depths[edge] = depth;
            }
        }
        far.iter().for_each(|&member| is_far[member] = false);
        pending.extend([(near, depth + 1), (far, depth + 1)]);
    }
    depths
}
