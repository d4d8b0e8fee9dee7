//! Numbers that may not fit any integer.

use std::f64::consts::LOG10_2;
use std::fmt;

/// A number of elements, slices or multiplications: exact up to 64 bits, and known by its logarithm past them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Count {
    exact: Option<u64>,
    log2: f64,
}

impl Count {
    /// The number, if it fits 64 bits.
    pub fn exact(self) -> Option<u64> {
        self.exact
    }

    /// The logarithm to base 2; minus infinity for zero.
    pub fn log2(self) -> f64 {
        self.exact.map_or(self.log2, |exact| (exact as f64).log2())
    }

    /// The logarithm to base 10; minus infinity for zero.
    pub fn log10(self) -> f64 {
        self.log2() * LOG10_2
    }

    /// The nearest float; infinite past 10^308.
    pub fn to_f64(self) -> f64 {
        self.exact.map_or(self.log2.exp2(), |exact| exact as f64)
    }

    pub(crate) fn times(self, other: Self) -> Self {
        let exact = match (self.exact, other.exact) {
            (Some(0), _) | (_, Some(0)) => Some(0),
            (a, b) => a.zip(b).and_then(|(a, b)| a.checked_mul(b)),
        };
        Self { exact, log2: self.log2 + other.log2 }
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        match self.exact.zip(other.exact).and_then(|(a, b)| a.checked_add(b)) {
            Some(sum) => sum.into(),
            None => {
                let (low, high) = (self.log2.min(other.log2), self.log2.max(other.log2));
                Self { exact: None, log2: high + (1.0 + (low - high).exp2()).log2() }
            }
        }
    }

    pub(crate) fn larger(self, other: Self) -> Self {
        let is_larger = match (self.exact, other.exact) {
            (Some(a), Some(b)) => a >= b,
            (None, None) => self.log2 >= other.log2,
            (a, _) => a.is_none(),
        };
        if is_larger { self } else { other }
    }
}

impl From<u64> for Count {
    fn from(exact: u64) -> Self {
        Self { exact: Some(exact), log2: (exact as f64).log2() }
    }
}

/// All the digits if exact, else a power of ten such as `10^22.93`.
impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.exact {
            Some(exact) => write!(f, "{exact}"),
            None => write!(f, "10^{:.2}", self.log10()),
        }
    }
}
