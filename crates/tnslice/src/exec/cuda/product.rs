//! Chooses the launches of one step: of all ways to do it, the one with the least estimate.

use std::cmp::Reverse;

use super::fused::{Fused, Shape, roles, volumes};
use super::gemm::{Arrangement, Gemm};
use super::model::Model;
use super::permute::Permute;
use crate::exec::axis::{Axis, LEFT, RESULT, RIGHT, larger_operand, volume};

/// Parts of the scratch space start at multiples of this many elements, which keeps the arena's alignment.
const ALIGNMENT: usize = 64;

/// When a step with few results is done as partial sums, which a second step adds up.
struct Splitting {
    least_terms: usize,
    most_partial_sums: usize,
}

/// Enough partial sums to fill a GPU with threads.
const FUSED_SPLITTING: Splitting = Splitting { least_terms: 16, most_partial_sums: 1 << 18 };
/// Short enough sums that single precision stays accurate, in scratch space that stays small beside the operands.
const GEMM_SPLITTING: Splitting = Splitting { least_terms: 1 << 13, most_partial_sums: 1 << 24 };

/// One pairwise contraction, ready to record.
#[derive(Debug)]
pub struct Product {
    pub launches: Vec<Launch>,
    /// The result's axes, fastest first, with strides that leave no gaps.
    pub layout: Vec<Axis>,
    /// The elements of scratch space.
    pub scratch: usize,
    pub seconds: f64,
}

#[derive(Debug)]
pub struct Launch {
    pub kernel: Kernel,
    /// What the kernel's `LEFT`, `RIGHT` and `RESULT` strides step through.
    pub arrays: [Array; 3],
}

#[derive(Debug)]
pub enum Kernel {
    Fused(Fused),
    Permute(Permute),
    Gemm(Gemm),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Array {
    /// `LEFT` or `RIGHT` of the step.
    Operand(usize),
    One,
    /// From this element on.
    Scratch(usize),
    Result,
}

impl Product {
    /// `is_shifted` tells which operands start elsewhere in each slice. A recorded call of cuBLAS cannot follow those.
    pub fn new(axes: &[Axis], is_shifted: [bool; 2], model: &Model) -> Self {
        let (left, right) = if larger_operand(axes) == LEFT { (LEFT, RIGHT) } else { (RIGHT, LEFT) };
        let axes: Vec<_> = axes.iter().map(|axis| if left == LEFT { *axis } else { axis.swapped() }).collect();
        let operands = [left, right].map(Array::Operand);
        let fused = Self::fused(&axes, operands, 0, model);
        // Only a product with the number 1 sums over what one operand lacks, and that is no product of matrices.
        if axes.iter().any(|axis| axis.summed && axis.strides[RIGHT] == 0) {
            return fused;
        }
        let split = GEMM_SPLITTING.apply(&axes, |axis| Reverse(axis.strides[LEFT]));
        let permutings = [[false, false], [false, true], [true, false], [true, true]];
        let is_allowed = |is_permuted: &[bool; 2]| {
            (is_permuted[LEFT] || !is_shifted[left]) && (is_permuted[RIGHT] || !is_shifted[right])
        };
        let arrangements = permutings.into_iter().filter(is_allowed).flat_map(|is_permuted| {
            [LEFT, RIGHT].map(|leader| Arrangement::new(split.as_ref().unwrap_or(&axes), leader, is_permuted))
        });
        let gemms =
            arrangements.flatten().map(|arrangement| Self::gemm(arrangement, operands, model).summed(&axes, model));
        gemms.fold(fused, Self::quicker)
    }

    /// The quickest way with our kernel alone. The first `scratch` elements of the scratch space are in use.
    fn fused(axes: &[Axis], [left, right]: [Array; 2], scratch: usize, model: &Model) -> Self {
        let with = |axes: &[Axis], shape: Shape| {
            let (fused, layout) = Fused::new(axes, shape, model);
            let launches = vec![Launch { kernel: Kernel::Fused(fused), arrays: [left, right, Array::Result] }];
            Self { launches, layout, scratch, seconds: model.fused(volumes(&roles(axes)), shape) }
        };
        // Threads then differ in the axes that are fastest in either operand.
        let least_stride = |axis: &Axis| axis.strides[..RESULT].iter().copied().filter(|&stride| stride > 0).min();
        let split =
            FUSED_SPLITTING.apply(axes, least_stride).map(|split| with(&split, Shape::UNSTAGED).summed(axes, model));
        let whole = Shape::all(model.element_bytes).map(|shape| with(axes, shape));
        whole.chain(split).reduce(Self::quicker).expect("there is a shape")
    }

    fn gemm(Arrangement { gemm, permutations, layout }: Arrangement, mut operands: [Array; 2], model: &Model) -> Self {
        let mut this = Self { launches: Vec::new(), layout, scratch: 0, seconds: model.gemm(gemm.volumes()) };
        for (operand, moves) in operands.iter_mut().zip(permutations) {
            let Some(moves) = moves else { continue };
            let copy = this.take_scratch(volume(&moves));
            let kernel =
                Permute::new(&moves, model).map_or_else(|| Kernel::Fused(Fused::copy(&moves, model)), Kernel::Permute);
            this.launches.push(Launch { kernel, arrays: [std::mem::replace(operand, copy), Array::One, copy] });
            this.seconds += model.permute(volume(&moves) as f64);
        }
        this.launches
            .push(Launch { kernel: Kernel::Gemm(gemm), arrays: [operands[LEFT], operands[RIGHT], Array::Result] });
        this
    }

    /// Goes on to sum over those of the result's axes that are summed in `axes`, if it has any.
    fn summed(mut self, axes: &[Axis], model: &Model) -> Self {
        let summed = |name: usize| axes.iter().any(|axis| axis.name == name && axis.summed);
        let as_operand =
            |axis: &Axis| Axis { strides: [axis.strides[RESULT], 0, 0], summed: summed(axis.name), ..*axis };
        let partial: Vec<_> = self.layout.iter().map(as_operand).collect();
        if !partial.iter().any(|axis| axis.summed) {
            return self;
        }
        let sums = self.take_scratch(volume(&partial));
        self.launches.last_mut().expect("a product has a launch").arrays[RESULT] = sums;
        let mut rest = Self::fused(&partial, [sums, Array::One], self.scratch, model);
        self.launches.append(&mut rest.launches);
        Self { launches: self.launches, seconds: self.seconds + rest.seconds, ..rest }
    }

    fn take_scratch(&mut self, elements: usize) -> Array {
        let start = self.scratch;
        self.scratch += elements.next_multiple_of(ALIGNMENT);
        Array::Scratch(start)
    }

    fn quicker(self, other: Self) -> Self {
        if other.seconds < self.seconds { other } else { self }
    }
}

impl Splitting {
    /// The axes with some that were summed left open, taken in the order of `key`. `None` if the limits allow none.
    fn apply<K: Ord>(&self, axes: &[Axis], key: impl Fn(&Axis) -> K) -> Option<Vec<Axis>> {
        let (mut summed, open): (Vec<Axis>, Vec<Axis>) = axes.iter().partition(|axis| axis.summed);
        summed.sort_by_key(key);
        let (mut terms, mut sums) = (volume(&summed), volume(&open));
        for axis in &mut summed {
            if terms / axis.size >= self.least_terms && sums.saturating_mul(axis.size) <= self.most_partial_sums {
                (terms, sums, axis.summed) = (terms / axis.size, sums * axis.size, false);
            }
        }
        (sums > volume(&open)).then(|| [open, summed].concat())
    }
}
