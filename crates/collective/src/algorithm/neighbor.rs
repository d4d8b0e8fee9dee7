//! Neighbourhood collectives.

use crate::planner::Planner;
use crate::{Buffer, Neighbors, Peer, Span};

/// Sends `outgoing(index)` to each destination, and fills a block of `incoming_bytes(index)` from each source.
pub(crate) fn exchange(
    plan: &mut Planner,
    neighbors: &Neighbors,
    outgoing: impl Fn(usize) -> Span,
    incoming_bytes: impl Fn(usize) -> usize,
) {
    let destinations = neighbors.destinations.iter().enumerate();
    let sends = destinations.filter_map(|(index, rank)| rank.map(|rank| (Peer::Local(rank), outgoing(index))));
    plan.exchange(sends, |plan| {
        // In a ring of one or two, the first message of a dimension was sent downwards and so comes from above.
        for index in (0..neighbors.sources.len()).map(|index| index ^ usize::from(neighbors.cartesian)) {
            if let Some(rank) = neighbors.sources[index] {
                plan.receive(Peer::Local(rank), Buffer::Receive.block(index, incoming_bytes(index)));
            }
        }
    });
    plan.wait();
}
