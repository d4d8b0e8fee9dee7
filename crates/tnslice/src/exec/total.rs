//! A sum whose bits do not depend on the order of its terms.
//!
//! The binary places of all numbers are cut into bins of 64, at fixed positions. Each real number of the sum keeps the
//! highest bin that any term has reached and the one below, as integers with room for carries. What a term has in lower
//! bins is dropped, whenever it comes. So the error is under 2^-64 of the largest term, for each term. The idea is
//! Demmel and Nguyen's reproducible summation.

mod block;

use std::marker::PhantomData;

pub use block::Block;

use super::float::{exponent_of, leaves_range, times_power_of_two};
use super::{ExecError, Scalar, Scaled};

/// Added to a bin's number, so that all zeros can stand for a sum with no terms.
const BIAS: i64 = 1 << 60;

/// One real number of a [`Total`]: the number of its highest bin, then that bin and the next, each low word first.
pub type Bins = [i64; 5];

/// The sum of some tensors in double precision, with the same bits however they were ordered and grouped.
#[derive(Debug)]
pub struct Total<T> {
    /// A complex element has two, the real part first.
    pub bins: Vec<Bins>,
    /// See [`Scale::log2_lost`](super::Scale::log2_lost).
    pub log2_lost: f64,
    element: PhantomData<T>,
}

impl<T: Scalar<Double = T>> Total<T> {
    /// A sum of no terms.
    pub fn zeroed(elements: usize) -> Self {
        Self { bins: vec![Bins::default(); elements * T::PARTS], log2_lost: f64::NEG_INFINITY, element: PhantomData }
    }

    /// Adds a tensor of as many elements, and leaves zeros in its place.
    pub fn take(&mut self, term: &mut Scaled<T>) {
        let (scale, parts) = (term.scale(), bytemuck::cast_slice::<T, f64>(term.mantissas()));
        assert_eq!(parts.len(), self.bins.len(), "the term has another length");
        for (bins, &part) in self.bins.iter_mut().zip(parts).filter(|(_, part)| **part != 0.0) {
            *bins = add_bins(*bins, bins_of(part, scale.exponent));
        }
        self.log2_lost = self.log2_lost.max(scale.log2_lost);
        term.clear();
    }

    /// Rounds the sum.
    pub fn to_scaled(&self) -> Result<Scaled<T>, ExecError> {
        let values = || self.bins.iter().map(|&bins| value_of(bins));
        let top = values().filter_map(|(mantissa, exponent)| Some(exponent_of(mantissa.abs())? + exponent)).max();
        let mut sum = Scaled::zeroed(self.bins.len() / T::PARTS)?;
        sum.make_room(top.map_or(f64::NEG_INFINITY, |top| top as f64 + 1.0), self.log2_lost);
        let mut scale = sum.scale();
        scale.note_underflow::<T>(leaves_range(|| {
            let parts = bytemuck::cast_slice_mut::<T, f64>(sum.mantissas_mut());
            for (part, (mantissa, exponent)) in parts.iter_mut().zip(values()) {
                *part = times_power_of_two(exponent - scale.exponent)(mantissa);
            }
        }));
        sum.make_room(top.map_or(f64::NEG_INFINITY, |top| top as f64 + 1.0), scale.log2_lost);
        Ok(sum)
    }
}

/// Adds the same real number of two totals. This is associative and commutative, to the bit.
pub fn add_bins(a: Bins, b: Bins) -> Bins {
    let ((top, high, low), other) = if a[0] >= b[0] { (unpack(a), unpack(b)) } else { (unpack(b), unpack(a)) };
    match top - other.0 {
        0 => pack(top, high + other.1, low + other.2),
        1 => pack(top, high, low + other.1),
        _ => pack(top, high, low),
    }
}

fn pack(top: i64, high: i128, low: i128) -> Bins {
    [top, high as i64, (high >> 64) as i64, low as i64, (low >> 64) as i64]
}

fn unpack(bins: Bins) -> (i64, i128, i128) {
    let join = |at: usize| i128::from(bins[at + 1]) << 64 | i128::from(bins[at] as u64);
    (bins[0], join(1), join(3))
}

/// Of `part` times 2 to the power `exponent`. The part is finite and not 0.
fn bins_of(part: f64, exponent: i64) -> Bins {
    let (biased, fraction) = (part.abs().to_bits() >> 52, part.to_bits() & ((1 << 52) - 1));
    let digits = fraction | u64::from(biased > 0) << 52;
    let lowest_place = biased.max(1) as i64 - 1075 + exponent;
    let top = (lowest_place + i64::from(digits.ilog2())).div_euclid(64);
    let both = u128::from(digits) << (lowest_place - 64 * (top - 1));
    let sign = if part < 0.0 { -1 } else { 1 };
    pack(top + BIAS, sign * (both >> 64) as i128, sign * i128::from(both as u64))
}

/// A number, and the power of two to multiply it by.
fn value_of(bins: Bins) -> (f64, i64) {
    let (top, high, low) = unpack(bins);
    let (high, low) = (high + (low >> 64), i128::from(low as u64));
    let place = if top == 0 { 0 } else { 64 * (top - BIAS) };
    if i64::try_from(high).is_ok() { ((high << 64 | low) as f64, place - 64) } else { (high as f64, place) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(terms: &[f64]) -> Bins {
        terms.iter().fold(Bins::default(), |sum, &term| add_bins(sum, bins_of(term, 0)))
    }

    fn plain(bins: Bins) -> f64 {
        let (mantissa, exponent) = value_of(bins);
        times_power_of_two(exponent)(mantissa)
    }

    #[test]
    fn one_term_comes_back_as_it_was() {
        for term in [1.0, -0.1, f64::MAX, -f64::MIN_POSITIVE, 5e-324, 2f64.powi(63), -(2f64.powi(64)), 1e19, 0.75] {
            assert_eq!(plain(sum(&[term])), term);
        }
        assert_eq!(plain(sum(&[])), 0.0);
    }

    #[test]
    fn any_order_and_grouping_gives_the_same_bins_and_the_sum_of_integers() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut term = || i128::from(random.i64(1..1 << 53) * [1, -1][random.usize(..2)]) << random.u32(..60);
            let integers: Vec<_> = (0..50).map(|_| term()).collect();
            let unit = 2f64.powi(random.i32(-300..300));
            let mut terms: Vec<_> = integers.iter().map(|&integer| integer as f64 * unit).collect();
            let (first, exact) = (sum(&terms), integers.iter().sum::<i128>() as f64 * unit);
            assert!((plain(first) - exact).abs() <= exact.abs() * f64::EPSILON + 50.0 * 2f64.powi(113 - 64) * unit);
            random.shuffle(&mut terms);
            let (some, others) = terms.split_at(random.usize(..50));
            assert_eq!(add_bins(sum(some), sum(others)), first);
        }
    }
}
