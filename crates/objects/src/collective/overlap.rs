//! Send and receive buffers that share memory. The standard forbids that, but MPICH lets some of it pass and Open MPI
//! nearly all, and programs rely on them.

use rankwire_engine::{Blocks, Buffer, Collective, Operands};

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

/// The error for sides that start at different places, and so may be different variables.
#[cold]
pub fn overrun<T>(sides: &Operands) -> Result<T> {
    let [sent, received] = [&sides.send, &sides.receive].map(|side| side.iter().map(Buffer::len).sum::<usize>());
    refuse!(
        Buffer,
        "a count or a datatype is too large, or else the buffers overlap and need MPI_IN_PLACE: {sent} bytes to send and \
         {received} to receive run into each other"
    )
}

/// Whether the block that `rank` sends lies just where it receives its own.
pub fn means_in_place(rank: usize, collective: &Collective, sides: &Operands) -> bool {
    let (sent_at, received_at) = match *collective {
        Collective::Gather { bytes, .. } | Collective::Allgather { receive: bytes, .. } => (0, rank * bytes),
        Collective::Scatter { bytes, .. } => (rank * bytes, 0),
        _ => (0, 0),
    };
    let own_block = |side: &Blocks, offset| match side {
        Blocks::One(whole) => Some(whole.address()?.wrapping_add(offset)),
        Blocks::Many(blocks) => blocks.get(rank)?.address(),
    };
    own_block(&sides.send, sent_at) == own_block(&sides.receive, received_at)
}

/// Whether the sides start at the same address.
pub fn start_together(sides: &Operands) -> bool {
    let [sent, received] = [&sides.send, &sides.receive].map(|side| side.iter().filter_map(Buffer::address).min());
    sent == received
}
