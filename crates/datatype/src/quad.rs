//! Between x87's 80-bit `long double` and IEEE quadruple precision.
//!
//! Sign and exponent are alike in both. x87 stores the leading bit of the significand and 63 bits of fraction; a quad
//! implies the leading bit and stores 112.

const LEADING_BIT: u128 = 1 << 63;
const EXTRA_BITS: u32 = 112 - 63;
const EXPONENT: u128 = 0x7fff;

/// Exact.
pub(crate) fn from_x87(x87: u128) -> u128 {
    (x87 >> 64) << 112 | (x87 % LEADING_BIT) << EXTRA_BITS
}

/// Rounds to nearest, ties to even.
pub(crate) fn to_x87(quad: u128) -> u128 {
    let (sign, magnitude) = (quad >> 127, quad & (u128::MAX >> 1));
    let truncated = magnitude >> EXTRA_BITS;
    let rounded = if magnitude > EXPONENT << 112 {
        // A NaN whose payload is all in the lost bits must not become infinite.
        truncated | 1 << 62
    } else {
        // A carry out of the fraction rightly raises the exponent.
        (magnitude + (1 << (EXTRA_BITS - 1)) - 1 + (truncated & 1)) >> EXTRA_BITS
    };
    let exponent = rounded >> 63;
    let leading = if exponent == 0 { 0 } else { LEADING_BIT };
    sign << 79 | exponent << 64 | leading | (rounded % LEADING_BIT)
}
