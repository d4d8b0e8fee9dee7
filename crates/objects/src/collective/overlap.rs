//! Send and receive buffers that share memory. The standard forbids that, but MPICH lets some of it pass and Open MPI
//! nearly all, and programs rely on them.

use rankwire_engine::{Blocks, Buffer, Collective, Operands, accepts_overlap};

use crate::failure::{Result, refuse};

/// The error for buffers that overlap.
#[cold]
pub fn refusal<T>() -> Result<T> {
    refuse!(Buffer, "the send and receive buffers overlap: use separate memory, or MPI_IN_PLACE")
}

/// Scattered buffers never count as overlapping, since they may interleave.
#[inline(always)]
fn overlap(one: &Buffer, other: &Buffer) -> bool {
    let (Some(first), Some(second)) = (one.address(), other.address()) else { return false };
    first.max(second) < first.wrapping_add(one.len()).min(second.wrapping_add(other.len()))
}

/// Whether the sides overlap. Two lists are compared only block by block, which takes linear time.
#[inline(always)]
pub fn is_among(sides: &Operands) -> bool {
    match (&sides.send, &sides.receive) {
        (Blocks::One(one), Blocks::One(other)) => overlap(one, other),
        (Blocks::One(one), Blocks::Many(many)) | (Blocks::Many(many), Blocks::One(one)) => {
            many.iter().any(|other| overlap(one, other))
        }
        (Blocks::Many(many), Blocks::Many(others)) => many.iter().zip(others).any(|(one, other)| overlap(one, other)),
    }
}

/// Refuses the overlapping sides of `rank`, unless it may send from a copy.
pub fn check(rank: usize, collective: &Collective, sides: &Operands) -> Result<()> {
    let (sent_at, received_at) = match *collective {
        Collective::Gather { bytes, .. } | Collective::Allgather { receive: bytes, .. } => (0, rank * bytes),
        Collective::Scatter { bytes, .. } => (rank * bytes, 0),
        _ => (0, 0),
    };
    let own_block = |side: &Blocks, offset| match side {
        Blocks::One(whole) => Some(whole.address()?.wrapping_add(offset)),
        Blocks::Many(blocks) => blocks.get(rank)?.address(),
    };
    let means_in_place = own_block(&sides.send, sent_at) == own_block(&sides.receive, received_at);
    if accepts_overlap(means_in_place) { Ok(()) } else { refusal() }
}
