//! Keeps the exponent for a device that does not rescale its intermediates.
//!
//! Inputs that are far from 1 are brought near it, and its sums are looked at when they come back: overflow leaves them not finite, and
//! underflow leaves them too small to trust.

use std::borrow::Cow;

use super::axis::Axis;
use super::float::{exponent_of, min_exponent};
use super::kernel::Permute;
use super::rescaler::{Input, Policy};
use super::{Buffer, ExecError, Scalar, Scale, Scaled};

/// Of each input.
type Mantissas<'a, T> = Vec<Cow<'a, [T]>>;

pub struct Unscaled<T: Scalar> {
    /// Of every slice.
    scale: Scale,
    /// The slices since the last flush, as a whole output.
    pending: Buffer<T::Double>,
    has_pending: bool,
}

impl<T: Scalar> Unscaled<T> {
    /// Also returns the inputs that the device must be given.
    pub fn new<'a>(inputs: &[(&'a [T], Scale)], output_length: usize) -> Result<(Self, Mantissas<'a, T>), ExecError> {
        let normalise = |&(input, scale)| Input::new(input, scale, Vec::new(), |most| Policy::WhenFar.shift::<T>(most));
        let inputs: Vec<Input<T>> = inputs.iter().map(normalise).collect();
        let mantissas: Vec<_> = inputs.iter().map(|input| &input.mantissas[..]).collect();
        let mut scale =
            Scale { exponent: inputs.iter().map(|input| input.sizes[0].scale.exponent).sum(), ..Scale::ONE };
        if inputs.iter().any(|input| input.sizes[0].scale.log2_lost.is_finite()) || may_underflow(&mantissas) {
            scale.log2_lost = (scale.exponent + min_exponent::<T>()) as f64;
        }
        let this = Self { scale, pending: Buffer::zeroed(output_length)?, has_pending: false };
        Ok((this, inputs.into_iter().map(|input| input.mantissas).collect()))
    }

    /// Where the device adds its slices.
    pub fn pending(&mut self) -> &mut [T::Double] {
        self.has_pending = true;
        &mut self.pending
    }

    /// Moves those slices to `sum`.
    pub fn flush(&mut self, sum: &mut Scaled<T::Double>) -> Result<(), ExecError> {
        if self.has_pending {
            let in_order = Permute::new(&[Axis { size: self.pending.len(), strides: [1, 0, 1], ..Axis::default() }]);
            sum.add::<T::Double>(&self.pending, self.scale, &in_order, 0)?;
            (self.pending, self.has_pending) = (Buffer::zeroed(self.pending.len())?, false);
        }
        Ok(())
    }
}

/// Every intermediate is a multiple of the product of its inputs' lowest digits. If that is in range, a 0 is a true 0.
fn may_underflow<T: Scalar>(inputs: &[&[T]]) -> bool {
    let lowest_digit = |part: f64| {
        let fraction_digits = 52 - i64::from(part.to_bits().trailing_zeros().min(52));
        exponent_of(part.abs()).map(|exponent| exponent - fraction_digits)
    };
    let lowest =
        |input: &&[T]| input.iter().flat_map(|element| element.parts()).filter_map(lowest_digit).fold(0, i64::min);
    inputs.iter().map(lowest).sum::<i64>() < min_exponent::<T>()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays a device for networks of scalars.
    fn log2_product(factors: &[f32]) -> Result<f64, ExecError> {
        let inputs: Vec<_> = factors.chunks(1).map(|factor| (factor, Scale::ONE)).collect();
        let (mut unscaled, mantissas) = Unscaled::new(&inputs, 1)?;
        let mut sum = Scaled::zeroed(1)?;
        unscaled.pending()[0] += f64::from(mantissas.concat().iter().product::<f32>());
        unscaled.flush(&mut sum)?;
        Ok(Scaled::<f32>::rounded(sum)?.log2_largest())
    }

    #[test]
    fn a_device_that_does_not_rescale_is_right_or_fails() {
        assert_eq!(log2_product(&[2f32.powi(100); 50]).unwrap(), 5000.0);
        assert_eq!(log2_product(&[2f32.powi(-100); 50]).unwrap(), -5000.0);
        assert_eq!(log2_product(&[3.0, 0.0, 0.5]).unwrap(), f64::NEG_INFINITY);
        assert!(matches!(log2_product(&[3.0; 100]), Err(ExecError::Overflow)));
        for factors in [80, 200] {
            assert!(matches!(log2_product(&vec![0.3; factors]), Err(ExecError::Underflow)));
        }
    }
}
