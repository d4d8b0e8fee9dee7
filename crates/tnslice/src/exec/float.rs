//! The range of floating-point numbers: measuring it, moving within it by powers of two, and seeing it left.

use std::ffi::c_int;
use std::hint::black_box;

use super::Scalar;

/// `FE_OVERFLOW | FE_UNDERFLOW` of C's `fenv.h`.
#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
const RANGE_FLAGS: c_int = 0x08 | 0x10;
#[cfg(any(target_arch = "arm", target_arch = "aarch64"))]
const RANGE_FLAGS: c_int = 0x04 | 0x08;
#[cfg(target_arch = "riscv64")]
const RANGE_FLAGS: c_int = 0x04 | 0x02;
#[cfg(target_arch = "powerpc64")]
const RANGE_FLAGS: c_int = 1 << 28 | 1 << 27;

#[allow(unsafe_code)]
// SAFETY: these are C99's signatures. Both take any value, and touch only this thread's status flags.
unsafe extern "C" {
    safe fn fetestexcept(flags: c_int) -> c_int;
    safe fn feclearexcept(flags: c_int) -> c_int;
}

/// Runs `work`, and tells whether any of its arithmetic on this thread overflowed or lost digits by underflow. The
/// processor notes that as it goes, so no number is looked at.
pub fn leaves_range(mut work: impl FnMut()) -> bool {
    if fetestexcept(RANGE_FLAGS) != 0 {
        feclearexcept(RANGE_FLAGS);
    }
    // The compiler knows nothing of the flags. It cannot move arithmetic out of a call that it cannot see into.
    black_box::<&mut dyn FnMut()>(&mut work)();
    fetestexcept(RANGE_FLAGS) != 0
}

/// Finite numbers are under 2 to this power.
pub const fn max_exponent<T: Scalar>() -> i64 {
    (if T::IS_SINGLE { f32::MAX_EXP } else { f64::MAX_EXP }) as i64
}

/// Numbers under 2 to this power have fewer than all their digits.
pub const fn min_exponent<T: Scalar>() -> i64 {
    2 - max_exponent::<T>()
}

/// The binary digits of a number.
pub const fn digits<T: Scalar>() -> i64 {
    (if T::IS_SINGLE { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS }) as i64
}

/// The binary logarithm of what one underflow can lose, in a tensor with this exponent.
pub fn log2_underflow<T: Scalar>(exponent: i64) -> f64 {
    (exponent + min_exponent::<T>() - digits::<T>()) as f64
}

/// The greatest absolute value of any real or imaginary part; NaN if any is.
pub fn largest<T: Scalar>(numbers: &[T]) -> f64 {
    // Without their signs, floats are in the order of their bits, with NaN last.
    if T::IS_SINGLE {
        let parts = bytemuck::cast_slice::<T, f32>(numbers).iter();
        f32::from_bits(parts.fold(0, |most, part| part.abs().to_bits().max(most))).into()
    } else {
        let parts = bytemuck::cast_slice::<T, f64>(numbers).iter();
        f64::from_bits(parts.fold(0, |most, part| part.abs().to_bits().max(most)))
    }
}

/// The binary logarithm of a finite magnitude, rounded down; `None` for 0.
pub fn exponent_of(magnitude: f64) -> Option<i64> {
    let bits = magnitude.to_bits();
    match bits >> 52 {
        0 => bits.checked_ilog2().map(|highest| i64::from(highest) - 1074),
        biased => Some(biased as i64 - 1023),
    }
}

/// 2 to a power, which is 0 below the normal numbers.
#[inline(always)]
pub fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((exponent.clamp(-1023, 1023) + 1023) as u64) << 52)
}

/// Multiplies by 2 to any power, which is exact unless the product is out of range.
#[inline(always)]
pub fn times_power_of_two<T: Scalar>(exponent: i64) -> impl Fn(T) -> T + Copy {
    // From the least `f64` to the greatest is further than two factors reach.
    let exponent = exponent.clamp(-3000, 3000);
    let (third, rest) = (power_of_two(exponent / 3), power_of_two(exponent - exponent / 3 * 2));
    move |number| {
        let [real, imaginary] = number.parts().map(|part| part * third * third * rest);
        T::from_parts(real, imaginary)
    }
}

/// Multiplies all numbers by 2 to a power, and tells whether any left the range.
pub fn scale<T: Scalar>(numbers: &mut [T], exponent: i64) -> bool {
    if exponent == 0 {
        return false;
    }
    leaves_range(|| {
        // One factor in the numbers' own precision is several times quicker than three in double.
        if exponent.abs() > -min_exponent::<T>() {
            let times = times_power_of_two(exponent);
            numbers.iter_mut().for_each(|number| *number = times(*number));
        } else if T::IS_SINGLE {
            let factor = power_of_two(exponent) as f32;
            bytemuck::cast_slice_mut::<T, f32>(numbers).iter_mut().for_each(|part| *part *= factor);
        } else {
            let factor = power_of_two(exponent);
            bytemuck::cast_slice_mut::<T, f64>(numbers).iter_mut().for_each(|part| *part *= factor);
        }
    })
}
