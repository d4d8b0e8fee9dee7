//! A step as one strided batch of matrix products, for cuBLAS.
//!
//! An operand is used where it lies if its axes step as a batch of matrices does. Otherwise it is permuted first.

use std::cmp::Reverse;

use super::fused::roles;
use super::model::Volumes;
use crate::exec::axis::{Axis, LEFT, Nest, Offsets, RESULT, RIGHT, chained, pack, volume};

/// One call. The result is column-major, with no gaps.
#[derive(Clone, Copy, Debug)]
pub struct Gemm {
    pub rows: usize,
    pub columns: usize,
    pub terms: usize,
    pub blocks: usize,
    pub operands: [Matrix; 2],
    pub block_strides: Offsets,
}

/// An operand, in the words of BLAS.
#[derive(Clone, Copy, Debug)]
pub struct Matrix {
    pub is_transposed: bool,
    pub leading_dimension: usize,
}

/// A call, and what must come before it.
pub struct Arrangement {
    pub gemm: Gemm,
    /// For each operand that is permuted, its axes with their strides before as `LEFT` and after as `RESULT`.
    pub permutations: [Option<Vec<Axis>>; 2],
    /// The result's axes, fastest first.
    pub layout: Vec<Axis>,
}

impl Gemm {
    pub fn volumes(&self) -> Volumes {
        let [rows, columns, terms, blocks] = [self.rows, self.columns, self.terms, self.blocks].map(|size| size as f64);
        Volumes { rows, columns, terms, blocks }
    }
}

impl Matrix {
    /// From the axes of its rows and of its columns, if one side is adjacent and the other evenly spaced.
    fn new(rows: &[Axis], columns: &[Axis], operand: usize) -> Option<Self> {
        let stride = |axes: &[Axis]| axes.first().map(|axis| axis.strides[operand]);
        let with = |fast: &[Axis], slow: &[Axis], is_transposed: bool| {
            let leading_dimension = stride(slow).unwrap_or(volume(fast));
            let is_matrix = stride(fast).unwrap_or(1) == 1 && leading_dimension >= volume(fast);
            is_matrix.then_some(Self { is_transposed, leading_dimension })
        };
        let is_chained = [rows, columns].iter().all(|axes| chained(axes, operand) == axes.len());
        with(rows, columns, false).or_else(|| with(columns, rows, true)).filter(|_| is_chained)
    }
}

impl Arrangement {
    /// With the terms and the blocks in the order of the operand `leader`. `None` if an operand that is not to be
    /// permuted does not lie as it must.
    pub fn new(axes: &[Axis], leader: usize, is_permuted: [bool; 2]) -> Option<Self> {
        let [rows, columns, mut terms, mut blocks] = roles(axes);
        terms.sort_by_key(|axis| axis.strides[leader]);
        blocks.sort_by_key(|axis| axis.strides[leader]);
        let (mut open, mut permutations) = ([rows, columns], [None, None]);
        for operand in [LEFT, RIGHT].into_iter().filter(|&operand| is_permuted[operand]) {
            // The axes that are summed next then meet in the result's middle, where that step may find a matrix.
            match operand {
                LEFT => open[LEFT].sort_by_key(|axis| Reverse(axis.due)),
                _ => open[RIGHT].sort_by_key(|axis| axis.due),
            }
            let (mut moves, mut stride) = (Vec::new(), 1);
            for axis in open[operand].iter_mut().chain(&mut terms).chain(&mut blocks) {
                moves.push(Axis { strides: [axis.strides[operand], 0, stride], ..*axis });
                axis.strides[operand] = stride;
                stride *= axis.size;
            }
            permutations[operand] = Some(moves);
        }
        // Open axes that do not continue a matrix join the blocks, in which the other operand then stands still.
        for operand in [LEFT, RIGHT] {
            let matrix = chained(&open[operand], operand);
            blocks.splice(0..0, open[operand].split_off(matrix));
        }
        let [rows, columns] = open;
        let operands = [Matrix::new(&rows, &terms, LEFT)?, Matrix::new(&terms, &columns, RIGHT)?];
        let mut layout = [&rows[..], &columns, &blocks].concat();
        pack(&mut layout, RESULT, 1);
        let (blocks, block_strides) = match Nest::new(&layout[rows.len() + columns.len()..]).loops() {
            [] => (1, [0; 3]),
            &[only] => only,
            _ => return None,
        };
        let [rows, columns, terms] = [rows, columns, terms].map(|axes| volume(&axes));
        Some(Self { gemm: Gemm { rows, columns, terms, blocks, operands, block_strides }, permutations, layout })
    }
}
