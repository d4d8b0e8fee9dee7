//! Moves a tensor to another layout through shared memory, with `kernels/permute.cu`.
//!
//! A *tile* has the fastest axes of both layouts. A block reads it in the order of one and writes it in the order of
//! the other, so both go to memory in runs.

use super::fused::{THREADS, tiles_per_block};
use super::model::Model;
use crate::exec::axis::{Axis, LEFT, RESULT, RIGHT, pack, volume};

pub const ELEMENTS_PER_THREAD: usize = 8;
const MOST_TILE: usize = THREADS * ELEMENTS_PER_THREAD;

/// One launch, from the `LEFT` strides to the `RESULT` strides. The `RIGHT` strides are those in shared memory.
#[derive(Debug)]
pub struct Permute {
    /// A tile's axes in the order of the source, and in that of the target.
    pub reads: Vec<Axis>,
    pub writes: Vec<Axis>,
    pub tiles: Vec<Axis>,
    pub tiles_per_block: usize,
}

impl Permute {
    /// `None` if a tile would leave threads idle, because the tensor is small or has an axis of a large prime size.
    pub fn new(axes: &[Axis], model: &Model) -> Option<Self> {
        let (mut reads, mut tiles) = (Vec::new(), axes.to_vec());
        loop {
            // The least stride outside the tile is the length of the runs on that side. The shorter runs grow.
            let next = [LEFT, RESULT].into_iter().filter_map(|array| {
                let (place, axis) = tiles.iter().enumerate().min_by_key(|(_, axis)| axis.strides[array])?;
                (volume(&reads) * axis.size <= MOST_TILE).then_some((axis.strides[array], place))
            });
            let Some((_, place)) = next.min() else { break };
            reads.push(tiles.remove(place));
        }
        reads.sort_by_key(|axis| axis.strides[LEFT]);
        pack(&mut reads, RIGHT, 1);
        let mut writes = reads.clone();
        writes.sort_by_key(|axis| axis.strides[RESULT]);
        tiles.sort_by_key(|axis| axis.strides[LEFT].min(axis.strides[RESULT]));
        let tiles_per_block = tiles_per_block(volume(&tiles), model);
        (volume(&reads) >= THREADS).then_some(Self { reads, writes, tiles, tiles_per_block })
    }

    /// How many blocks the launch has.
    pub fn grid(&self) -> usize {
        volume(&self.tiles).div_ceil(self.tiles_per_block)
    }
}
