//! The types that one member of a collective gives to each partner, and takes from it.

use rankwire_diagnose::check::Shares;

use crate::base::{Blocks, Buffer, Collective, Neighbors, Operands, signature};
use crate::comm::Route;

/// The first `bytes` of a side, for each partner.
fn same(side: &Blocks, bytes: usize) -> Shares {
    Shares::Same(signature(side.iter().next().unwrap_or(&Buffer::default()), bytes))
}

fn each(side: &Blocks) -> Shares {
    Shares::Each(side.iter().map(|block| signature(block, block.len())).collect())
}

/// A side that is one block for all neighbours, or a block for each. With `swaps`, each two blocks change places.
fn neighborly(side: &Blocks, neighbors: &[Option<u32>], swaps: bool) -> Shares {
    let block = |index: usize| side.get(if let Blocks::One(_) = side { 0 } else { index as u32 });
    let order = (0..neighbors.len()).map(|index| index ^ usize::from(swaps));
    let blocks = order.filter_map(|index| neighbors.get(index)?.zip(block(index)));
    Shares::Neighbors(blocks.map(|(neighbor, block)| (neighbor, signature(block, block.len()))).collect())
}

pub(super) fn neighbors_of(shape: &Collective) -> Option<&Neighbors> {
    use Collective::*;
    match shape {
        NeighborAllgather { neighbors, .. }
        | NeighborAllgatherv { neighbors, .. }
        | NeighborAlltoall { neighbors, .. }
        | NeighborAlltoallv { neighbors, .. } => Some(neighbors),
        _ => None,
    }
}

/// What a member gives and takes. In a rooted collective it may be the root, one of the rest, both or neither.
pub(super) fn shares(
    shape: &Collective,
    operands: &Operands,
    route: &Route,
    (is_root, is_member): (bool, bool),
) -> (Shares, Shares) {
    use Collective::*;
    let Operands { send, receive, .. } = operands;
    let only = |plays: bool, shares: Shares| if plays { shares } else { Shares::None };
    let whole = |side: &Blocks| same(side, side.iter().map(Buffer::len).sum());
    let source = |in_place: bool| if in_place { receive } else { send };
    let rank = route.rank().0;
    match *shape {
        Barrier => (Shares::None, Shares::None),
        Broadcast { bytes, .. } => (only(is_root, same(receive, bytes)), only(is_member, same(receive, bytes))),
        Reduce { bytes, in_place, .. } => {
            (only(is_member, same(source(in_place && is_root), bytes)), only(is_root, same(receive, bytes)))
        }
        Allreduce { bytes, in_place, .. } | Scan { bytes, in_place, .. } | Exscan { bytes, in_place, .. } => {
            (same(source(in_place), bytes), same(source(in_place), bytes))
        }
        ReduceScatter { ref blocks, in_place, .. } if route.boundary().is_none() => {
            let typed = |&bytes: &usize| signature(source(in_place).get(0).unwrap_or(&Buffer::default()), bytes);
            (Shares::Each(blocks.iter().map(typed).collect()), Shares::Same(typed(&blocks[rank as usize])))
        }
        ReduceScatterBlock { bytes, in_place, .. } if route.boundary().is_none() => {
            (same(source(in_place), bytes), same(source(in_place), bytes))
        }
        ReduceScatter { .. } | ReduceScatterBlock { .. } => (whole(send), whole(send)),
        Gather { bytes, in_place, .. } => {
            (only(is_member && !(in_place && is_root), whole(send)), only(is_root, same(receive, bytes)))
        }
        Gatherv { in_place, .. } => {
            (only(is_member && !(in_place && is_root), whole(send)), only(is_root, each(receive)))
        }
        Scatter { bytes, in_place, .. } => {
            (only(is_root, same(send, bytes)), only(is_member && !(in_place && is_root), whole(receive)))
        }
        Scatterv { in_place, .. } => {
            (only(is_root, each(send)), only(is_member && !(in_place && is_root), whole(receive)))
        }
        Allgather { receive: bytes, in_place: true, .. } | Alltoall { receive: bytes, in_place: true, .. } => {
            (same(receive, bytes), same(receive, bytes))
        }
        Allgather { send: given, receive: taken, .. } | Alltoall { send: given, receive: taken, .. } => {
            (same(send, given), same(receive, taken))
        }
        Allgatherv { in_place: true, .. } => {
            (whole(&Blocks::One(receive.get(rank).cloned().unwrap_or_default())), each(receive))
        }
        Allgatherv { .. } => (whole(send), each(receive)),
        Alltoallv { in_place, .. } => (each(source(in_place)), each(receive)),
        NeighborAllgather { ref neighbors, .. }
        | NeighborAllgatherv { ref neighbors, .. }
        | NeighborAlltoall { ref neighbors, .. }
        | NeighborAlltoallv { ref neighbors, .. } => {
            // In a grid, the block that is sent downwards arrives as the one from above.
            let takes = neighborly(receive, &neighbors.sources, neighbors.cartesian);
            (neighborly(send, &neighbors.destinations, false), takes)
        }
    }
}
