//! Tensors of any size of number: mantissas, and one exponent for all of them.

use std::f64::consts::LOG10_2;

use super::float::{self, digits, exponent_of, largest, leaves_range, log2_underflow, max_exponent, min_exponent};
use super::kernel::Permute;
use super::{Buffer, ExecError, Scalar};

/// What `LOG10_2` lacks of the true value. A large exponent would bring it into the digits.
const LOG10_2_REST: f64 = -2.803_728_127_785_170_4e-18;

/// What goes with a tensor's mantissas.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scale {
    /// Each element is its mantissa times 2 to this power.
    pub exponent: i64,
    /// The binary logarithm of the error that underflow may have left in an element; minus infinity for none.
    pub log2_lost: f64,
}

impl Scale {
    /// That of plain numbers.
    pub const ONE: Self = Self { exponent: 0, log2_lost: f64::NEG_INFINITY };

    /// Notes that mantissas of type `T` have underflowed, if they have.
    pub(super) fn note_underflow<T: Scalar>(&mut self, has_underflowed: bool) {
        if has_underflowed {
            self.log2_lost = self.log2_lost.max(log2_underflow::<T>(self.exponent));
        }
    }

    /// Changes the exponent, and the mantissas to match.
    pub(super) fn move_to<T: Scalar>(&mut self, exponent: i64, mantissas: &mut [T]) {
        let shift = std::mem::replace(&mut self.exponent, exponent) - exponent;
        self.note_underflow::<T>(float::scale(mantissas, shift));
    }
}

/// A row-major tensor whose elements may be far beyond the range of `T`.
#[derive(Debug)]
pub struct Scaled<T> {
    mantissas: Buffer<T>,
    scale: Scale,
    /// It is a sum of so many terms, none of which has a part with a greater exponent than `top`.
    terms: u64,
    top: Option<i64>,
}

/// The exponent for a tensor whose largest part has the exponent `top`: 0 for ordinary numbers, and otherwise one that
/// leaves most room for smaller elements. It moves in steps, so that a growing sum is seldom rescaled.
fn exponent_for<T: Scalar>(top: i64) -> i64 {
    let (highest, step) = (max_exponent::<T>() - 2, max_exponent::<T>() / 16);
    if (-step..=highest).contains(&top) { 0 } else { (top - highest + step - 1).div_euclid(step) * step }
}

impl<T: Scalar> Scaled<T> {
    /// Fails if a mantissa is not finite.
    pub fn new(mantissas: Buffer<T>, scale: Scale) -> Result<Self, ExecError> {
        let top = top_of(&mantissas, scale)?;
        Ok(Self { mantissas, scale, terms: 1, top })
    }

    pub(super) fn zeroed(elements: usize) -> Result<Self, ExecError> {
        Ok(Self { mantissas: Buffer::zeroed(elements)?, scale: Scale::ONE, terms: 0, top: None })
    }

    pub(super) fn clear(&mut self) {
        self.mantissas.fill(T::zeroed());
        (self.scale, self.terms, self.top) = (Scale::ONE, 0, None);
    }

    /// Rounds a whole sum to this type, in the memory that it had. Fails if underflow may have reached the digits of
    /// its largest element.
    pub fn rounded(mut sum: Scaled<T::Double>) -> Result<Self, ExecError> {
        let top = top_of(&sum.mantissas, sum.scale)?;
        if sum.scale.log2_lost > top.map_or(f64::NEG_INFINITY, |top| (top - digits::<T>()) as f64) {
            return Err(ExecError::Underflow);
        }
        sum.scale.move_to(top.map_or(0, exponent_for::<T>), &mut sum.mantissas);
        let (mut sums, mut mantissas, mut scale) = (Some(sum.mantissas), None, sum.scale);
        scale.note_underflow::<T>(leaves_range(|| mantissas = sums.take().map(Buffer::rounded)));
        Ok(Self { mantissas: mantissas.expect("the work has run"), scale, terms: 1, top })
    }

    /// As [`Scaled::rounded`], for a sum that will become plain numbers. An error below the least of those is no fault.
    pub fn rounded_for_plain(mut sum: Scaled<T::Double>) -> Result<Self, ExecError> {
        if sum.scale.log2_lost < log2_underflow::<T>(0) {
            sum.scale.log2_lost = f64::NEG_INFINITY;
        }
        Self::rounded(sum)
    }

    /// The elements, each divided by 2 to the [`Scale::exponent`].
    pub fn mantissas(&self) -> &[T] {
        &self.mantissas
    }

    /// For adding other sums to this one, after [`Scaled::make_room`].
    pub fn mantissas_mut(&mut self) -> &mut [T] {
        &mut self.mantissas
    }

    /// The exponent, and what underflow has lost.
    pub fn scale(&self) -> Scale {
        self.scale
    }

    /// The binary logarithm of the largest real or imaginary part; minus infinity if all are 0.
    pub fn log2_largest(&self) -> f64 {
        largest(&self.mantissas).log2() + self.scale.exponent as f64
    }

    /// Takes an exponent that can hold parts of up to 2 to the power `log2_largest`, and notes an error of 2 to the
    /// power `log2_lost`. Sums that are given the same values get the same exponent, so their mantissas can be added.
    pub fn make_room(&mut self, log2_largest: f64, log2_lost: f64) {
        (self.top, self.terms) = (log2_largest.is_finite().then(|| log2_largest.ceil() as i64), 1);
        self.scale.log2_lost = self.scale.log2_lost.max(log2_lost);
        self.scale.move_to(self.top.map_or(0, exponent_for::<T>), &mut self.mantissas);
    }

    /// The elements as plain numbers. Fails if the largest is over the range of `T`, or too small to keep its digits.
    pub fn into_plain(mut self) -> Result<Buffer<T>, ExecError> {
        let range = min_exponent::<T>()..max_exponent::<T>();
        if top_of(&self.mantissas, self.scale)?.is_some_and(|top| !range.contains(&top)) {
            let precision = if T::IS_SINGLE { "single" } else { "double" };
            return Err(ExecError::OutOfRange { log10: self.log2_largest() * LOG10_2, precision });
        }
        float::scale(&mut self.mantissas, self.scale.exponent);
        Ok(self.mantissas)
    }

    /// An element in double precision, if that can hold it with all its digits.
    pub fn get(&self, element: usize) -> Option<T::Double> {
        let mantissa: T::Double = self.mantissas[element].cast();
        let range = min_exponent::<f64>()..max_exponent::<f64>();
        let fits = exponent_of(largest(&[mantissa])).is_none_or(|own| range.contains(&(own + self.scale.exponent)));
        fits.then(|| float::times_power_of_two(self.scale.exponent)(mantissa))
    }

    /// An element as a number and a power of ten to multiply it by. Its larger part is from 1 to 10, unless it is 0.
    pub fn decimal(&self, element: usize) -> (T::Double, i64) {
        decimal(self.mantissas[element].cast(), self.scale.exponent)
    }

    /// Adds a tensor with a scale of its own to the elements from `start` on.
    pub(super) fn add<U>(&mut self, term: &[U], scale: Scale, places: &Permute, start: usize) -> Result<(), ExecError>
    where
        U: Scalar<Double = T>,
    {
        self.scale.log2_lost = self.scale.log2_lost.max(scale.log2_lost);
        let Some(top) = top_of(term, scale)? else { return Ok(()) };
        let highest = self.top.map_or(top, |before| before.max(top));
        self.terms += 1;
        let exponent = exponent_for::<T>(highest + i64::from(self.terms.ilog2()) + 1);
        // Zeros need no pass, which would make the system provide all their pages.
        self.scale.move_to(exponent, if self.top.is_some() { &mut self.mantissas } else { &mut [] });
        self.top = Some(highest);
        let sum = &mut self.mantissas[start..];
        match scale.exponent - exponent {
            0 => places.add(term, sum),
            shift => {
                let times = float::times_power_of_two(shift);
                self.scale.note_underflow::<T>(leaves_range(|| places.add_mapped(term, sum, times)));
            }
        }
        Ok(())
    }
}

/// The exponent of the largest part; `None` if all are 0.
fn top_of<T: Scalar>(mantissas: &[T], scale: Scale) -> Result<Option<i64>, ExecError> {
    let largest = Some(largest(mantissas)).filter(|largest| largest.is_finite()).ok_or(ExecError::Overflow)?;
    Ok(exponent_of(largest).map(|top| top + scale.exponent))
}

/// A mantissa with a binary exponent, as one with a decimal exponent.
pub(super) fn decimal<T: Scalar>(mantissa: T, exponent: i64) -> (T, i64) {
    let Some(own) = exponent_of(largest(&[mantissa])) else { return (mantissa, 0) };
    let (mantissa, exponent) = (float::times_power_of_two(-own)(mantissa), (exponent + own) as f64);
    let tens = exponent.mul_add(LOG10_2, largest(&[mantissa]).log10()).floor();
    let factor = 10f64.powf(exponent.mul_add(LOG10_2, -tens) + exponent * LOG10_2_REST);
    let [real, imaginary] = mantissa.parts();
    (T::from_parts(real * factor, imaginary * factor), tens as i64)
}
