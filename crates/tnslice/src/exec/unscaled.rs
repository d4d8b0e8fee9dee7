//! Runs slices on a device that does not rescale its intermediates.
//!
//! Inputs that are far from 1 are brought near it, and its sums are looked at when they come back: overflow leaves them not finite, and
//! underflow leaves them too small to trust.

use super::axis::Axis;
use super::executor::{Progress, Runner, ScaledRunner};
use super::float::{exponent_of, min_exponent};
use super::kernel::Permute;
use super::rescaler::{Input, Policy};
use super::{Buffer, ExecError, Scalar, Scale, Scaled};

#[derive(Debug)]
pub struct Unscaled<T: Scalar, R> {
    runner: R,
    /// Of every slice.
    scale: Scale,
    /// The slices since the last flush, as a whole output.
    pending: Buffer<T::Double>,
    has_pending: bool,
}

impl<T: Scalar, R: Runner<T>> Unscaled<T, R> {
    /// `start` must copy the inputs that it is given.
    pub fn new(
        inputs: &[(&[T], Scale)],
        output_length: usize,
        start: impl FnOnce(&[&[T]]) -> Result<R, ExecError>,
    ) -> Result<Self, ExecError> {
        let normalise = |&(input, scale)| Input::new(input, scale, Vec::new(), |most| Policy::WhenFar.shift::<T>(most));
        let inputs: Vec<Input<T>> = inputs.iter().map(normalise).collect();
        let mantissas: Vec<_> = inputs.iter().map(|input| &input.mantissas[..]).collect();
        let mut scale =
            Scale { exponent: inputs.iter().map(|input| input.sizes[0].scale.exponent).sum(), ..Scale::ONE };
        if inputs.iter().any(|input| input.sizes[0].scale.log2_lost.is_finite()) || may_underflow(&mantissas) {
            scale.log2_lost = (scale.exponent + min_exponent::<T>()) as f64;
        }
        Ok(Self { runner: start(&mantissas)?, scale, pending: Buffer::zeroed(output_length)?, has_pending: false })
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

impl<T: Scalar, R: Runner<T>> ScaledRunner<T> for Unscaled<T, R> {
    fn run(&mut self, first: usize, digits: &[u64]) -> Result<Option<Progress>, ExecError> {
        self.runner.run(first, digits).map(Some)
    }

    fn add_root(&mut self, _: &mut Scaled<T::Double>, start: usize) -> Result<f64, ExecError> {
        self.has_pending = true;
        self.runner.add_root(&mut self.pending, start)
    }

    fn wait(&mut self) -> Result<(), ExecError> {
        self.runner.wait()
    }

    fn flush(&mut self, sum: &mut Scaled<T::Double>) -> Result<(), ExecError> {
        if self.has_pending {
            self.runner.flush(&mut self.pending)?;
            let in_order = Permute::new(&[Axis { size: self.pending.len(), strides: [1, 0, 1], ..Axis::default() }]);
            sum.add::<T::Double>(&self.pending, self.scale, &in_order, 0)?;
            (self.pending, self.has_pending) = (Buffer::zeroed(self.pending.len())?, false);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A device for networks of scalars.
    #[derive(Debug)]
    struct Multiplier(Vec<f32>);

    impl Runner<f32> for Multiplier {
        fn run(&mut self, _: usize, _: &[u64]) -> Result<Progress, ExecError> {
            Ok(Progress { instructions: 1, looks: 0.0 })
        }

        fn add_root(&mut self, sum: &mut [f64], start: usize) -> Result<f64, ExecError> {
            sum[start] += f64::from(self.0.iter().product::<f32>());
            Ok(0.0)
        }
    }

    fn log2_product(factors: &[f32]) -> Result<f64, ExecError> {
        let inputs: Vec<_> = factors.chunks(1).map(|factor| (factor, Scale::ONE)).collect();
        let mut device = Unscaled::new(&inputs, 1, |inputs| Ok(Multiplier(inputs.concat())))?;
        let mut sum = Scaled::zeroed(1)?;
        device.add_root(&mut sum, 0)?;
        device.flush(&mut sum)?;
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
