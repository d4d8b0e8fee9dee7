//! Refuses shapes that do not fit their team, so that the algorithms can index and multiply freely.

use crate::{Collective, Neighbors, Root, Team};

/// Why a collective cannot be planned.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message explains its fields")]
pub enum ShapeError {
    /// The root or a neighbour does not exist.
    #[error("rank {rank} is not in a group of {size}")]
    Rank { rank: u32, size: u32 },
    /// A list is too short or too long.
    #[error("a list has {given} entries where {expected} are needed")]
    ListLength { given: usize, expected: usize },
    /// A reduction's vector ends inside an element.
    #[error("{bytes} bytes are not a whole number of elements of {element} bytes")]
    PartialElement { bytes: usize, element: usize },
    /// The block that a rank sends to itself is longer than its place.
    #[error("a block of {send} bytes does not fit a buffer of {receive}")]
    Truncated { send: usize, receive: usize },
    /// The two sides of a regular all-to-all inside one group differ, or an allgather sends nothing where data is due.
    #[error("blocks of {send} bytes are sent, but blocks of {receive} are expected")]
    UnequalBlocks { send: usize, receive: usize },
    /// A buffer would be larger than any that can exist.
    #[error("a buffer of {bytes} bytes is larger than the address space allows")]
    TooLarge { bytes: u128 },
    /// The standard does not define this on this kind of communicator.
    #[error("{what} is not defined on an {communicator}")]
    Undefined { what: &'static str, communicator: &'static str },
}

type Checked = Result<(), ShapeError>;

/// A schedule's scratch holds a few vectors, and its size must not overflow either.
const LARGEST_BUFFER: u128 = usize::MAX as u128 / 4;

pub(crate) fn shape(collective: &Collective, team: &Team) -> Checked {
    let peers = team.remote_size.unwrap_or(team.size());
    rank(0, peers)?;
    let is_inter = team.remote_size.is_some();
    let is_root = |root: &Root| if is_inter { *root == Root::Here } else { *root == Root::Rank(team.rank()) };
    let own = team.rank() as usize;
    let own_block = |in_place: bool, send: usize, receive: usize| {
        if is_inter || in_place || send <= receive { Ok(()) } else { Err(ShapeError::Truncated { send, receive }) }
    };
    let widest = peers.max(team.size());
    match collective {
        Collective::Barrier => Ok(()),
        Collective::Broadcast { bytes, .. } => repeated(*bytes, 1),
        Collective::Reduce { root: Root::Bystander, .. } => Ok(()),
        Collective::Reduce { bytes, element, .. }
        | Collective::Allreduce { bytes, element, .. }
        | Collective::Scan { bytes, element, .. }
        | Collective::Exscan { bytes, element, .. } => elements(*bytes, *element).and(repeated(*bytes, 1)),
        Collective::Gather { bytes, .. } | Collective::Scatter { bytes, .. } => repeated(*bytes, widest),
        Collective::Gatherv { root, .. } | Collective::Scatterv { root, .. } if !is_root(root) => Ok(()),
        Collective::Gatherv { send, receive, in_place, .. } | Collective::Allgatherv { send, receive, in_place } => {
            list(receive, peers as usize)?;
            if is_inter { Ok(()) } else { own_block(*in_place, *send, receive[own]) }
        }
        Collective::Scatterv { send, receive, in_place, .. } => {
            list(send, peers as usize)?;
            if is_inter { Ok(()) } else { own_block(*in_place, send[own], *receive) }
        }
        Collective::Alltoall { send, receive, in_place: false } if !is_inter && send != receive => {
            Err(ShapeError::UnequalBlocks { send: *send, receive: *receive })
        }
        Collective::Allgather { send, receive, in_place } | Collective::Alltoall { send, receive, in_place } => {
            repeated(*receive, peers)?;
            if *in_place { Ok(()) } else { repeated(*send, widest).and(own_block(false, *send, *receive)) }
        }
        Collective::Alltoallv { receive, in_place: true, .. } => list(receive, peers as usize),
        Collective::Alltoallv { send, receive, .. } => {
            list(send, peers as usize).and(list(receive, peers as usize))?;
            if is_inter { Ok(()) } else { own_block(false, send[own], receive[own]) }
        }
        Collective::ReduceScatter { blocks, element, .. } => {
            list(blocks, team.size() as usize)?;
            blocks.iter().try_for_each(|&bytes| elements(bytes, *element))
        }
        Collective::ReduceScatterBlock { bytes, element, .. } => {
            elements(*bytes, *element).and(repeated(*bytes, team.size()))
        }
        Collective::NeighborAllgather { neighbors, .. } | Collective::NeighborAlltoall { neighbors, .. } => {
            topology(neighbors, team)
        }
        Collective::NeighborAllgatherv { neighbors, receive, .. } => {
            topology(neighbors, team).and(list(receive, neighbors.sources.len()))
        }
        Collective::NeighborAlltoallv { neighbors, send, receive } => {
            topology(neighbors, team)?;
            list(send, neighbors.destinations.len()).and(list(receive, neighbors.sources.len()))
        }
    }
}

pub(crate) fn rank(rank: u32, size: u32) -> Checked {
    if rank < size { Ok(()) } else { Err(ShapeError::Rank { rank, size }) }
}

fn length(given: usize, expected: usize) -> Checked {
    if given == expected { Ok(()) } else { Err(ShapeError::ListLength { given, expected }) }
}

fn total(bytes: u128) -> Checked {
    if bytes <= LARGEST_BUFFER { Ok(()) } else { Err(ShapeError::TooLarge { bytes }) }
}

fn repeated(bytes: usize, times: u32) -> Checked {
    total(bytes as u128 * u128::from(times))
}

fn list(blocks: &[usize], expected: usize) -> Checked {
    length(blocks.len(), expected).and(total(blocks.iter().map(|&bytes| bytes as u128).sum()))
}

fn elements(bytes: usize, element: usize) -> Checked {
    if bytes.is_multiple_of(element) { Ok(()) } else { Err(ShapeError::PartialElement { bytes, element }) }
}

fn topology(neighbors: &Neighbors, team: &Team) -> Checked {
    if neighbors.cartesian {
        length(neighbors.sources.len(), neighbors.destinations.len().next_multiple_of(2))?;
    }
    neighbors.sources.iter().chain(&neighbors.destinations).flatten().try_for_each(|&other| rank(other, team.size()))
}
