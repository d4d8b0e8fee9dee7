//! Numbers that each have an exponent of their own, and so never overflow or underflow. They are slow.

use std::fmt::{self, Display};
use std::ops::{AddAssign, Mul};

use super::Scalar;
use super::float::{exponent_of, largest, power_of_two, times_power_of_two};
use super::scaled::decimal;

/// The exponent of 0: below any other, and safe to add to one.
const ZERO_EXPONENT: i64 = i64::MIN / 4;

/// `T` has double precision.
#[derive(Clone, Copy)]
pub struct Wide<T> {
    mantissa: T,
    exponent: i64,
}

impl<T: Scalar> Wide<T> {
    pub fn new(mantissa: T, exponent: i64) -> Self {
        match exponent_of(largest(&[mantissa])) {
            Some(own) => Self { mantissa: times_power_of_two(-own)(mantissa), exponent: exponent + own },
            None => Self { mantissa, exponent: ZERO_EXPONENT },
        }
    }

    /// With its mantissa from 1 to 2 again, which sums and products do not keep up.
    pub fn normalised(self) -> Self {
        Self::new(self.mantissa, self.exponent)
    }

    /// The binary logarithm of the absolute value.
    pub fn log2(self) -> f64 {
        self.mantissa.magnitude().log2() + self.exponent as f64
    }

    pub fn squared_magnitude(self) -> Wide<f64> {
        Wide::new(self.mantissa.magnitude().powi(2), 2 * self.exponent)
    }
}

impl<T: Scalar> Mul for Wide<T> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self { mantissa: self.mantissa * other.mantissa, exponent: self.exponent + other.exponent }
    }
}

impl<T: Scalar> AddAssign for Wide<T> {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        // Terms that have cancelled must not hide a smaller one.
        let is_less = self.exponent < other.exponent || self.mantissa == T::zeroed();
        let (small, large) = if is_less { (*self, other) } else { (other, *self) };
        let factor = power_of_two(small.exponent - large.exponent);
        let [real, imaginary] = small.mantissa.parts();
        *self = Self { mantissa: large.mantissa + T::from_parts(real * factor, imaginary * factor), ..large };
    }
}

impl<T: Scalar> Display for Wide<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mantissa, tens) = decimal(self.mantissa, self.exponent);
        if T::PARTS == 1 { write!(f, "{mantissa}e{tens}") } else { write!(f, "({mantissa})e{tens}") }
    }
}
