//! Our own product, `kernels/fused.cu`, which reads its operands in any layout and so fuses their permutations.
//!
//! Threads take *rows*: open axes, in the order of the left operand, so that a warp reads and writes adjacent elements.
//! If the right operand is *staged*, the rows are the axes that it lacks. A block then copies some of its *columns* to
//! shared memory, and a thread sums several rows by several columns in registers. That suits a large tensor times a
//! small one. Otherwise a thread sums one result, which suits small steps and those that work element by element.

use std::cmp::Reverse;

use super::model::{Model, Volumes};
use crate::exec::axis::{Axis, LEFT, RESULT, RIGHT, pack, volume, within};

/// In a block of any of our kernels.
pub const THREADS: usize = 128;
/// Kernels count in 32 bits, so further rows are left to other blocks.
const MOST_ROWS: usize = 1 << 30;
/// A thread's sums take at most half of its 128 registers, and what it loads for them at most a quarter.
const SUM_BYTES: usize = 256;
const LOAD_BYTES: usize = 128;
/// A block takes up to so many tiles of rows with what it has staged...
const MOST_TILES_PER_BLOCK: usize = 8;
/// ...if that leaves each multiprocessor this many blocks.
const BLOCKS_PER_PROCESSOR: usize = 32;

/// A thread's work. The kernel is compiled for each shape that a program has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub rows: usize,
    pub columns: usize,
    /// How many terms it loads before it uses the first.
    pub terms: usize,
    pub is_staged: bool,
}

impl Shape {
    pub const UNSTAGED: Self = Self { rows: 1, columns: 1, terms: 4, is_staged: false };

    pub fn all(element_bytes: usize) -> impl Iterator<Item = Self> {
        let staged = move |columns: usize| {
            let rows = (SUM_BYTES / element_bytes / columns).min(4);
            let terms = (LOAD_BYTES / element_bytes / rows.max(1)).min(8);
            (rows > 1).then_some(Self { rows, columns, terms, is_staged: true })
        };
        [4, 8, 16].into_iter().filter_map(staged).chain([Self::UNSTAGED])
    }
}

/// One launch. Each axis has its strides in both operands and the result.
#[derive(Debug)]
pub struct Fused {
    pub shape: Shape,
    pub rows: Vec<Axis>,
    pub columns: Vec<Axis>,
    pub terms: Vec<Axis>,
    /// The other open axes, which have one value in a block.
    pub blocks: Vec<Axis>,
    pub tiles_per_block: usize,
}

/// A product's axes as those of matrices: rows, columns, terms and blocks, each in the order of an operand that has it.
pub fn roles(axes: &[Axis]) -> [Vec<Axis>; 4] {
    let mut roles: [Vec<Axis>; 4] = Default::default();
    for axis in axes {
        let role = match axis.strides {
            _ if axis.summed => 2,
            [_, 0, _] => 0,
            [0, _, _] => 1,
            _ => 3,
        };
        roles[role].push(*axis);
    }
    roles.iter_mut().for_each(|axes| axes.sort_by_key(|axis| (axis.strides[LEFT], axis.strides[RIGHT])));
    roles
}

pub fn volumes(roles: &[Vec<Axis>; 4]) -> Volumes {
    let [rows, columns, terms, blocks] = roles.each_ref().map(|axes| volume(axes) as f64);
    Volumes { rows, columns, terms, blocks }
}

impl Fused {
    /// Also returns the result's axes, fastest first.
    pub fn new(axes: &[Axis], shape: Shape, model: &Model) -> (Self, Vec<Axis>) {
        let [mut rows, mut columns, terms, mut blocks] = roles(axes);
        if !shape.is_staged {
            rows.append(&mut blocks);
            rows.sort_by_key(|axis| axis.strides[LEFT]);
            // Threads that read the same part of the left operand follow each other, while it is in the cache.
            let head = head(&rows);
            rows.splice(head..head, columns.drain(..));
        }

        // Above a block's adjacent results, the axes that are summed last come first. So they move down as others
        // leave, and later steps seldom sum over the fastest axes.
        let mut layout = [&rows[..], &columns, &blocks].concat();
        let head = head(&layout);
        layout[head..].sort_by_key(|axis| Reverse(axis.due));
        pack(&mut layout, RESULT, 1);
        let placed = |axes: &[Axis]| -> Vec<Axis> {
            axes.iter().filter_map(|axis| layout.iter().find(|placed| placed.name == axis.name)).copied().collect()
        };
        (Self::placed(shape, [placed(&rows), placed(&columns), terms, placed(&blocks)], model), layout)
    }

    /// A product with the number 1 that moves a tensor from its `LEFT` strides to its `RESULT` strides.
    pub fn copy(axes: &[Axis], model: &Model) -> Self {
        let mut rows = axes.to_vec();
        rows.sort_by_key(|axis| axis.strides[RESULT]);
        Self::placed(Shape::UNSTAGED, [rows, Vec::new(), Vec::new(), Vec::new()], model)
    }

    fn placed(shape: Shape, [mut rows, columns, terms, mut blocks]: [Vec<Axis>; 4], model: &Model) -> Self {
        blocks.extend(rows.split_off(within(&rows, MOST_ROWS).max(1).min(rows.len())));
        let mut this = Self { shape, rows, columns, terms, blocks, tiles_per_block: 1 };
        this.tiles_per_block = tiles_per_block(this.grid(), model);
        this
    }

    /// How many blocks the launch has.
    pub fn grid(&self) -> usize {
        let row_groups = volume(&self.rows).div_ceil(THREADS * self.shape.rows * self.tiles_per_block);
        (volume(&self.columns).div_ceil(self.shape.columns) * row_groups).saturating_mul(volume(&self.blocks))
    }
}

/// Enough that a block repays its setting up, and few enough that the GPU stays full.
pub fn tiles_per_block(tiles: usize, model: &Model) -> usize {
    (tiles / (model.hardware.processors * BLOCKS_PER_PROCESSOR)).clamp(1, MOST_TILES_PER_BLOCK)
}

/// How many of the first axes it takes to give each thread of a block a value of its own.
fn head(axes: &[Axis]) -> usize {
    (within(axes, THREADS - 1) + 1).min(axes.len())
}
