//! The collectives that move data without combining it.

use rankwire_objects::collective::Lengths;

use crate::collective::pattern::{Collective, Pattern};
use crate::request::operation::{Form, Read, ReadBlocks, Written, WrittenBlocks};
use crate::{Blocks, BlocksMut, Data, Input, Operation, Output, Root, packed_size};

#[inline(always)]
pub(super) fn collective<T: Data>(pattern: Pattern, in_place: bool) -> Form {
    Form::Collective(Collective { pattern, in_place, lengths: Lengths::Exact(packed_size::<T>()) })
}

/// Completes once every rank has begun it.
#[inline]
pub fn barrier() -> Operation<()> {
    Operation::without_buffers(collective::<u8>(Pattern::Barrier, false))
}

/// Copies the root's buffer to every rank's.
#[inline]
pub fn broadcast<B: Output>(buffer: B, root: impl Into<Root>) -> Operation<B> {
    Operation::receiving::<Written>(buffer, collective::<B::Item>(Pattern::Broadcast(root.into()), false))
}

/// The root gets every rank's `data`, in rank order.
#[inline]
pub fn gather<S: Input, R: Output<Item = S::Item>>(data: S, into: R, root: impl Into<Root>) -> Operation<(S, R)> {
    Operation::both::<Read, Written>(data, into, collective::<S::Item>(Pattern::Gather(root.into()), false))
}

/// A [`gather`] where the root's buffer holds its own block already. Another rank's buffer is its block alone.
#[inline]
pub fn gather_in_place<B: Output>(buffer: B, root: impl Into<Root>) -> Operation<B> {
    Operation::receiving::<Written>(buffer, collective::<B::Item>(Pattern::Gather(root.into()), true))
}

/// A [`gather`] of blocks that differ in length.
#[inline]
pub fn gather_varying<S: Input, R: BlocksMut<Item = S::Item>>(
    data: S,
    into: R,
    root: impl Into<Root>,
) -> Operation<(S, R)> {
    Operation::both::<Read, WrittenBlocks>(data, into, collective::<S::Item>(Pattern::Gather(root.into()), false))
}

/// A [`gather_varying`] where the root's own block is filled already. Another rank has just one block.
#[inline]
pub fn gather_varying_in_place<B: BlocksMut>(blocks: B, root: impl Into<Root>) -> Operation<B> {
    Operation::receiving::<WrittenBlocks>(blocks, collective::<B::Item>(Pattern::Gather(root.into()), true))
}

/// Each rank gets its equal share of the root's `data`.
#[inline]
pub fn scatter<S: Input, R: Output<Item = S::Item>>(data: S, into: R, root: impl Into<Root>) -> Operation<(S, R)> {
    Operation::both::<Read, Written>(data, into, collective::<S::Item>(Pattern::Scatter(root.into()), false))
}

/// A [`scatter`] where the root's share stays where it is. Another rank's buffer is its share alone.
#[inline]
pub fn scatter_in_place<B: Output>(buffer: B, root: impl Into<Root>) -> Operation<B> {
    Operation::receiving::<Written>(buffer, collective::<B::Item>(Pattern::Scatter(root.into()), true))
}

/// Each rank gets its block of the root's `data`.
#[inline]
pub fn scatter_varying<S: Blocks, R: Output<Item = S::Item>>(
    data: S,
    into: R,
    root: impl Into<Root>,
) -> Operation<(S, R)> {
    Operation::both::<ReadBlocks, Written>(data, into, collective::<S::Item>(Pattern::Scatter(root.into()), false))
}

/// A [`scatter_varying`] where the root's block stays where it is. Another rank has just one block.
#[inline]
pub fn scatter_varying_in_place<B: BlocksMut>(blocks: B, root: impl Into<Root>) -> Operation<B> {
    Operation::receiving::<WrittenBlocks>(blocks, collective::<B::Item>(Pattern::Scatter(root.into()), true))
}

/// Every rank gets every rank's `data`, in rank order.
#[inline]
pub fn all_gather<S: Input, R: Output<Item = S::Item>>(data: S, into: R) -> Operation<(S, R)> {
    Operation::both::<Read, Written>(data, into, collective::<S::Item>(Pattern::AllGather, false))
}

/// An [`all_gather`] where each rank's buffer holds its own block already.
#[inline]
pub fn all_gather_in_place<B: Output>(buffer: B) -> Operation<B> {
    Operation::receiving::<Written>(buffer, collective::<B::Item>(Pattern::AllGather, true))
}

/// An [`all_gather`] of blocks that differ in length.
#[inline]
pub fn all_gather_varying<S: Input, R: BlocksMut<Item = S::Item>>(data: S, into: R) -> Operation<(S, R)> {
    Operation::both::<Read, WrittenBlocks>(data, into, collective::<S::Item>(Pattern::AllGather, false))
}

/// An [`all_gather_varying`] where each rank's own block is filled already.
#[inline]
pub fn all_gather_varying_in_place<B: BlocksMut>(blocks: B) -> Operation<B> {
    Operation::receiving::<WrittenBlocks>(blocks, collective::<B::Item>(Pattern::AllGather, true))
}

/// Each rank gets its equal share of every rank's `data`, in rank order.
#[inline]
pub fn all_to_all<S: Input, R: Output<Item = S::Item>>(data: S, into: R) -> Operation<(S, R)> {
    Operation::both::<Read, Written>(data, into, collective::<S::Item>(Pattern::AllToAll, false))
}

/// An [`all_to_all`] that replaces what it sends.
#[inline]
pub fn all_to_all_in_place<B: Output>(buffer: B) -> Operation<B> {
    Operation::receiving::<Written>(buffer, collective::<B::Item>(Pattern::AllToAll, true))
}

/// An [`all_to_all`] of blocks that differ in length or layout: `MPI_Alltoallv` and `MPI_Alltoallw`.
#[inline]
pub fn all_to_all_varying<S: Blocks, R: BlocksMut<Item = S::Item>>(data: S, into: R) -> Operation<(S, R)> {
    Operation::both::<ReadBlocks, WrittenBlocks>(data, into, collective::<S::Item>(Pattern::AllToAll, false))
}

/// An [`all_to_all_varying`] that replaces what it sends.
#[inline]
pub fn all_to_all_varying_in_place<B: BlocksMut>(blocks: B) -> Operation<B> {
    Operation::receiving::<WrittenBlocks>(blocks, collective::<B::Item>(Pattern::AllToAll, true))
}

/// Gets the `data` of each neighbour in the topology. The block of a missing neighbour is left alone.
#[inline]
pub fn neighbor_all_gather<S: Input, R: Output<Item = S::Item>>(data: S, into: R) -> Operation<(S, R)> {
    Operation::both::<Read, Written>(data, into, collective::<S::Item>(Pattern::NeighborAllGather, false))
}

/// A [`neighbor_all_gather`] of blocks that differ in length.
#[inline]
pub fn neighbor_all_gather_varying<S: Input, R: BlocksMut<Item = S::Item>>(data: S, into: R) -> Operation<(S, R)> {
    Operation::both::<Read, WrittenBlocks>(data, into, collective::<S::Item>(Pattern::NeighborAllGather, false))
}

/// Gives each neighbour in the topology its equal share of `data`, and gets a block from each.
#[inline]
pub fn neighbor_all_to_all<S: Input, R: Output<Item = S::Item>>(data: S, into: R) -> Operation<(S, R)> {
    Operation::both::<Read, Written>(data, into, collective::<S::Item>(Pattern::NeighborAllToAll, false))
}

/// A [`neighbor_all_to_all`] of blocks that differ in length or layout.
#[inline]
pub fn neighbor_all_to_all_varying<S: Blocks, R: BlocksMut<Item = S::Item>>(data: S, into: R) -> Operation<(S, R)> {
    Operation::both::<ReadBlocks, WrittenBlocks>(data, into, collective::<S::Item>(Pattern::NeighborAllToAll, false))
}
