//! Products that are too small, too skinny or too finely batched for a matrix product to repay its packing.
//!
//! The result's fastest axes, its *lanes*, are adjacent in the left operand too. In the right operand they are either
//! adjacent or absent. So a run of the result is summed in vector registers and stored once.

use std::cmp::Reverse;
use std::ops::Range;

use super::Arrays;
use super::carry::Carry;
use crate::exec::Scalar;
use crate::exec::axis::{
    Axis, LEFT, Nest, Offsets, RESULT, RIGHT, adjacent, larger_operand, pack, table, volume, within,
};

/// The most elements in a run, entries in the table of runs, and entries in the table of terms. What a block reads
/// should stay in the first cache.
const MOST_LANES: usize = 64;
const MOST_RUNS: usize = 64;
const MOST_TERMS: usize = 64;
/// A run is cut into pieces of these lengths: four AVX2 registers, one, half of one, and single numbers.
const PIECES: [usize; 4] = [16, 4, 2, 1];

#[derive(Debug)]
pub struct Direct {
    lanes: usize,
    right_has_lanes: bool,
    runs: Vec<Offsets>,
    blocks: Nest,
    terms: Vec<Offsets>,
    /// The summed axes that do not fit the table of terms.
    passes: Nest,
}

/// The axes of the result with the left operand's first, in its order, and how many of them are lanes.
fn open_axes(axes: &[Axis]) -> (Vec<Axis>, usize) {
    let mut open: Vec<_> = axes.iter().filter(|axis| !axis.summed).copied().collect();
    open.sort_by_key(|axis| (axis.strides[LEFT] == 0, axis.strides[LEFT]));
    let in_right = adjacent(&open, RIGHT).max(open.iter().take_while(|axis| axis.strides[RIGHT] == 0).count());
    let lanes = adjacent(&open, LEFT).min(in_right).min(within(&open, MOST_LANES).max(1));
    (open, lanes)
}

impl Direct {
    /// `width` is the real numbers in an element.
    pub fn estimate(axes: &[Axis], width: f64) -> f64 {
        let (open, lanes) = open_axes(axes);
        let terms: f64 = axes.iter().filter(|axis| axis.summed).map(|axis| axis.size as f64).product();
        let (mut rest, mut per_run) = (volume(&open[..lanes]), 4.0);
        for piece in PIECES {
            let per_term = (0.22 * piece as f64 * width * width).max(1.5 * width);
            per_run += (rest / piece) as f64 * (3.0 + 0.3 * piece as f64 * width + terms * per_term);
            rest %= piece;
        }
        per_run * volume(&open[lanes..]) as f64
    }

    pub fn layout(axes: &[Axis]) -> Vec<Axis> {
        let (mut open, lanes) = open_axes(axes);
        let head = within(&open, MOST_LANES).min(open.iter().filter(|axis| axis.strides[LEFT] > 0).count()).max(lanes);
        // Axes that the larger operand lacks come next, so that each part of it is fetched once.
        let larger = larger_operand(axes);
        open[head..].sort_by_key(|axis| (axis.strides[larger], Reverse(axis.due)));
        pack(&mut open, RESULT, 1);
        open
    }

    pub fn new(axes: &[Axis]) -> Self {
        let layout = Self::layout(axes);
        let (lanes, rest) = layout.split_at(open_axes(axes).1);
        let (runs, blocks) = rest.split_at(within(rest, MOST_RUNS));
        let mut summed: Vec<_> = axes.iter().filter(|axis| axis.summed).copied().collect();
        let larger = larger_operand(axes);
        summed.sort_by_key(|axis| axis.strides[larger]);
        let (terms, passes) = summed.split_at(within(&summed, MOST_TERMS));
        Self {
            lanes: volume(lanes),
            right_has_lanes: lanes.iter().any(|axis| axis.strides[RIGHT] > 0),
            runs: table(runs),
            blocks: Nest::new(blocks),
            terms: table(terms),
            passes: Nest::new(passes),
        }
    }

    pub fn blocks(&self) -> usize {
        self.blocks.turns()
    }

    /// # Safety
    /// The arrays must cover the extents of the axes, and nothing else may use these blocks of the result.
    pub unsafe fn run<T: Scalar>(&self, arrays: Arrays<T>, blocks: Range<usize>) {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") {
            // SAFETY: the caller's promise, on a processor that has the feature.
            return unsafe { self.run_with_avx2(arrays, blocks) };
        }
        // SAFETY: the caller's promise.
        unsafe { self.run_blocks(arrays, blocks) }
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    unsafe fn run_with_avx2<T: Scalar>(&self, arrays: Arrays<T>, blocks: Range<usize>) {
        // SAFETY: the promise made to `run`.
        unsafe { self.run_blocks(arrays, blocks) }
    }

    #[inline(always)]
    unsafe fn run_blocks<T: Scalar>(&self, arrays: Arrays<T>, blocks: Range<usize>) {
        let mut carry = Carry::new(self.lanes * self.runs.len(), self.passes.turns());
        for block in self.blocks.part(blocks) {
            for (pass, base) in self.passes.all(block).enumerate() {
                // SAFETY: the promise made to `run`; all offsets come from the axes, and a block's runs are adjacent.
                unsafe {
                    match self.right_has_lanes {
                        true => self.run_pass::<T, 1>(arrays.at(base), pass > 0),
                        false => self.run_pass::<T, 0>(arrays.at(base), pass > 0),
                    }
                    carry.after_pass(pass, arrays.at(block).result);
                }
            }
        }
    }

    /// `STEP` is the lanes' stride in the right operand.
    #[inline(always)]
    unsafe fn run_pass<T: Scalar, const STEP: usize>(&self, arrays: Arrays<T>, add: bool) {
        for &offsets in &self.runs {
            let (mut arrays, mut lanes) = (arrays.at(offsets), self.lanes);
            // SAFETY: the promise made to `run`; the pieces add up to the lanes.
            unsafe {
                // Two sums of so many in double precision would not fit the registers.
                if size_of::<T>() < 16 {
                    self.run_pieces::<T, STEP, { PIECES[0] }>(&mut arrays, &mut lanes, add);
                }
                if T::PARTS == 2 {
                    self.run_pieces::<T, STEP, { PIECES[0] / 2 }>(&mut arrays, &mut lanes, add);
                }
                self.run_pieces::<T, STEP, { PIECES[1] }>(&mut arrays, &mut lanes, add);
                self.run_pieces::<T, STEP, { PIECES[2] }>(&mut arrays, &mut lanes, add);
                self.run_pieces::<T, STEP, { PIECES[3] }>(&mut arrays, &mut lanes, add);
            }
        }
    }

    /// Computes as many pieces of `N` lanes as are left, and steps past them.
    ///
    /// Complex lanes are multiplied by the right operand's real and imaginary parts in two sums, which meet at the end.
    /// So a term is plain arithmetic on vectors of real numbers.
    #[inline(always)]
    unsafe fn run_pieces<T: Scalar, const STEP: usize, const N: usize>(
        &self,
        arrays: &mut Arrays<T>,
        lanes: &mut usize,
        add: bool,
    ) {
        while *lanes >= N {
            // SAFETY: the promise made to `run`; `N` lanes are left in each array that has lanes.
            unsafe {
                let result = arrays.result.cast::<[T; N]>();
                let (mut sums, mut by_imaginary) = (if add { *result } else { [T::zeroed(); N] }, [T::zeroed(); N]);
                for term in &self.terms {
                    let (left, right) = (arrays.left.add(term[LEFT]), arrays.right.add(term[RIGHT]));
                    add_products::<T, STEP, N>(&mut sums, left.cast(), right.cast());
                    if T::PARTS == 2 {
                        add_products::<T, STEP, N>(&mut by_imaginary, left.cast(), right.cast::<T::Real>().add(1));
                    }
                }
                if T::PARTS == 2 {
                    let (sums, others) = (sums.as_mut_ptr().cast::<T::Real>(), by_imaginary.as_ptr().cast::<T::Real>());
                    for real in (0..N).map(|lane| 2 * lane) {
                        *sums.add(real) = *sums.add(real) - *others.add(real + 1);
                        *sums.add(real + 1) += *others.add(real);
                    }
                }
                *result = sums;
            }
            (*arrays, *lanes) = (arrays.at([N, N * STEP, N]), *lanes - N);
        }
    }
}

/// Adds each part of `N` lanes of `left`, times one part of the lane of `right`.
///
/// # Safety
/// `left` must start `N` lanes, and `right` must be a part of the first of `N` lanes that are `STEP` apart.
#[inline(always)]
unsafe fn add_products<T: Scalar, const STEP: usize, const N: usize>(
    sums: &mut [T; N],
    left: *const T::Real,
    right: *const T::Real,
) {
    let sums = sums.as_mut_ptr().cast::<T::Real>();
    for at in 0..N * T::PARTS {
        // SAFETY: the caller's promise; a number is an array of its parts.
        unsafe { *sums.add(at) += *left.add(at) * *right.add(at / T::PARTS * T::PARTS * STEP) };
    }
}
